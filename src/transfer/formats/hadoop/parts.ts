// Puts blocks into parts that each stand alone, with a header and a sync marker of their own.
import { randomBytes } from "node:crypto";
import type { Destination } from "../destination";
import type { Layout } from "./block-writer";

export const MARKER_BYTES = 16;

export class Parts {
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
