// Writes files as the records of blocks, in the layout that a format gives.
import { PackfsError, UsageError } from "../../../base/errors";
import { free, type Temporaries } from "../../../base/memory";
import { MiB } from "../../../base/units";
import type { Report } from "../../entry";
import type { Builder } from "../builder";
import type { Destination } from "../destination";
import type { Batches, WriteOptions } from "../format";
import { FilesOnly } from "./files-only";
import { quoted } from "./messages";
import { Parts } from "./parts";
import { Pipeline } from "./pipeline";

/** Hadoop's `io.seqfile.compress.blocksize`. */
export const BLOCK_BYTES = 1_000_000;
/** A record is one Java array of under 2 GiB, and must still be one if it grows when compressed. */
const MAX_FILE_BYTES = 2000 * MiB;

export interface Block {
  /** Before compression. */
  readonly sizeBytes: number;
  /** Gives the place to append the content to, which is then never whole anywhere else. */
  beginRecord(path: Buffer, contentBytes: number): Builder;
  endRecord?(): void;
  /** `temporaries` last until the block has been written. */
  encode(temporaries: Temporaries): Promise<Buffer[]>;
}

export interface Layout {
  formatName: string;
  extension?: string;
  blockBytes: number;
  header(marker: Buffer): Buffer;
  /** `room` is empty, and the block's to fill until it has been written. */
  newBlock(room: Builder): Block;
  /** The block with its sync mark. */
  mark(block: Buffer[], marker: Buffer): Buffer[];
}

export function refuseMode({ mode }: WriteOptions): void {
  if (mode) throw new UsageError("Only a SequenceFile has a --mode. Leave it out.");
}

export async function writeBlocks(batches: Batches, destination: Destination, layout: Layout, report: Report) {
  const filesOnly = new FilesOnly(layout.formatName, report);
  const blockBytes = Math.min(layout.blockBytes, destination.partSizeBytes);
  const parts = new Parts(destination, layout);
  const pipeline = new Pipeline(parts, layout);
  try {
    for await (const batch of batches) {
      for (const entry of batch) {
        if (!filesOnly.accepts(entry)) continue;
        const { path, sizeBytes = 0, content = [] } = entry;
        if (sizeBytes > MAX_FILE_BYTES) throw tooLarge(path, layout);
        const { block } = pipeline;
        const target = block.beginRecord(path, sizeBytes).reserve(sizeBytes);
        const end = target.sizeBytes + sizeBytes;
        if (Array.isArray(content)) target.pieces(content);
        else {
          for await (const piece of content) {
            target.bytes(piece);
            free(piece);
          }
        }
        if (target.sizeBytes !== end) throw new Error(`${quoted(path.toString())} is not the size that it declared`);
        block.endRecord?.();
        if (block.sizeBytes >= blockBytes) await pipeline.submit();
      }
    }
    await pipeline.submit(0);
    await parts.close();
  } finally {
    // The caller may close the files next, and a write still under way could land in whatever is opened after them.
    await pipeline.settled();
    await parts.settled();
  }
  filesOnly.finish();
}

function tooLarge(path: Buffer, { formatName }: Layout): PackfsError {
  return new PackfsError(
    `${quoted(path.toString())} is larger than the ${MAX_FILE_BYTES / MiB} MiB that a record of ` +
      `${formatName} can hold. Leave it out with --exclude, or export as har or tar.`,
  );
}
