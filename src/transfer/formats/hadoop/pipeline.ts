// Compresses and writes full blocks while the next is filled.
import { Temporaries } from "../../../base/memory";
import { MiB } from "../../../base/units";
import { Builder } from "../builder";
import type { Block, Layout } from "./block-writer";
import type { Parts } from "./parts";

/** A block is about a megabyte, and the record that fills it overshoots. With this much room it seldom has to be moved. */
const BLOCK_ROOM_BYTES = 1.25 * MiB;
const MAX_SPARE_ROOM_BYTES = 4 * MiB;
const MAX_BLOCKS_IN_FLIGHT = 12;
/** Lets a file of tens of megabytes be compressed while the next is read. */
const MAX_BYTES_IN_FLIGHT = 48 * MiB;

export class Pipeline {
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
  async submit(maxInFlight = MAX_BLOCKS_IN_FLIGHT): Promise<void> {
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
