// Frees buffers at once. Left to the collector they go by the dozens of megabytes, which the allocator hands back to the
// kernel, and the next ones cost a page fault for every 4 KiB. See native-notes/codecs.md.
import { libcFunction } from "./libc";
import { MiB } from "./units";

const M_TRIM_THRESHOLD = -1;
const M_MMAP_THRESHOLD = -3;
/** The most that glibc allows. */
const MAX_HEAP_BUFFER_BYTES = 32 * MiB;
const mallopt = libcFunction<[parameter: number, value: number]>("int mallopt(int, int)");

/** Has malloc keep what is freed for the next buffer. */
export function keepFreedMemory(): void {
  mallopt()(M_MMAP_THRESHOLD, MAX_HEAP_BUFFER_BYTES);
  mallopt()(M_TRIM_THRESHOLD, 4 * MAX_HEAP_BUFFER_BYTES);
}

/** Only for its owner: `bytes` and every view of it become empty. A part of something larger is left to the collector. */
export function free(bytes: Buffer): void {
  if (bytes.length === bytes.buffer.byteLength) (bytes.buffer as ArrayBuffer).transfer(0);
}

/** Buffers that are needed for as long as one another. */
export class Temporaries {
  private readonly buffers: Buffer[] = [];

  add(bytes: Buffer): Buffer {
    this.buffers.push(bytes);
    return bytes;
  }

  free(): void {
    for (const bytes of this.buffers.splice(0)) free(bytes);
  }
}
