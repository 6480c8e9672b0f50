// Writes files as the records of blocks, compressing a few blocks at once, into parts that each stand alone.
import { randomBytes } from "node:crypto";
import { PackfsError, UsageError } from "../../../base/errors";
import { free, Temporaries } from "../../../base/memory";
import { MiB } from "../../../base/units";
import type { Report } from "../../entry";
import { Builder } from "../builder";
import type { Destination } from "../destination";
import type { Batches, WriteOptions } from "../format";
import { FilesOnly } from "./files-only";
import { quoted } from "./messages";

export const MARKER_BYTES = 16;
/** Hadoop's `io.seqfile.compress.blocksize`. */
export const BLOCK_BYTES = 1_000_000;
/** The record that fills a block overshoots it. With this much room the block seldom has to be moved. */
const BLOCK_ROOM_BYTES = BLOCK_BYTES + MiB / 4;
/** A record is one Java array of under 2 GiB, and must still be one if it grows when compressed. */
const MAX_FILE_BYTES = 2000 * MiB;
const MAX_SPARE_ROOM_BYTES = 4 * MiB;
const MAX_BLOCKS_IN_FLIGHT = 12;
/** Lets a file of tens of megabytes be compressed while the next is read. */
const MAX_BYTES_IN_FLIGHT = 48 * MiB;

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
        if (block.sizeBytes >= blockBytes) await pipeline.submit(MAX_BLOCKS_IN_FLIGHT);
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

/** Compresses and writes full blocks while the next is filled. */
class Pipeline {
  block: Block;
  private room = new Builder(BLOCK_ROOM_BYTES);
  /** Fresh memory for each block would cost a page fault for every 4 KiB written. */
  private readonly spareRooms: Builder[] = [];
  private readonly inFlight: { sizeBytes: number; written: Promise<void> }[] = [];
  /** Resolves once the last block submitted has its place in a part. */
  private placed: Promise<unknown> = Promise.resolve();

  constructor(
    private readonly parts: Parts,
    private readonly layout: Layout,
  ) {
    this.block = layout.newBlock(this.room);
  }

  /** Starts a new block, and waits until no more than `maxInFlight` are yet to be written. */
  async submit(maxInFlight: number): Promise<void> {
    const { inFlight } = this;
    if (this.block.sizeBytes > 0) {
      const written = this.write(this.block, this.room);
      // The failure is raised when this block's turn comes.
      written.catch(() => {});
      inFlight.push({ sizeBytes: this.block.sizeBytes, written });
      this.room = this.spareRooms.pop()?.clear() ?? new Builder(BLOCK_ROOM_BYTES);
      this.block = this.layout.newBlock(this.room);
    }
    const bytesInFlight = () => inFlight.reduce((sum, { sizeBytes }) => sum + sizeBytes, 0);
    while (inFlight.length > maxInFlight || bytesInFlight() > MAX_BYTES_IN_FLIGHT) await inFlight.shift()?.written;
  }

  settled(): Promise<unknown> {
    return Promise.allSettled(this.inFlight.map(({ written }) => written));
  }

  private async write(block: Block, room: Builder): Promise<void> {
    const temporaries = new Temporaries();
    const placed = Promise.all([block.encode(temporaries), this.placed]).then(([pieces]) => this.parts.place(pieces));
    this.placed = placed;
    await (await placed).written;
    temporaries.free();
    if (room.sizeBytes <= MAX_SPARE_ROOM_BYTES) this.spareRooms.push(room);
    else room.free();
  }
}

class Parts {
  private part: ReturnType<Parts["open"]>;
  /** Of the part before, which reaches the disk while this one is filled. */
  private closing: Promise<void> | undefined;

  constructor(
    private readonly destination: Destination,
    private readonly layout: Layout,
  ) {
    this.part = this.open();
  }

  /** Resolves once the block's write has begun, when the next may be placed. */
  async place(block: Buffer[]): Promise<{ written: Promise<void> }> {
    if (this.part.hasBlocks && this.part.output.sizeBytes >= this.destination.partSizeBytes) {
      await this.closing;
      this.closing = this.part.output.closeSoon();
      // The failure is raised when the next part ends.
      this.closing.catch(() => {});
      this.part = this.open();
    }
    this.part.hasBlocks = true;
    return { written: this.part.output.writeSoon(this.layout.mark(block, this.part.marker)) };
  }

  async close(): Promise<void> {
    await this.closing;
    await this.part.output.closeSoon();
  }

  settled(): Promise<unknown> {
    return Promise.allSettled([this.closing]);
  }

  /** A reader finds its split by the marker alone, and a stored file may be an earlier export, so each is fresh. */
  private open() {
    const output = this.destination.nextPart(this.layout.extension);
    const marker = randomBytes(MARKER_BYTES);
    output.write(this.layout.header(marker));
    return { output, marker, hasBlocks: false };
  }
}
