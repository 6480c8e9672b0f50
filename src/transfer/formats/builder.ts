import { free } from "../../base/memory";

const DEFAULT_ROOM_BYTES = 1024;

/** A buffer that grows as it is appended to. */
export class Builder {
  sizeBytes = 0;
  private buffer: Buffer;

  constructor(roomBytes = DEFAULT_ROOM_BYTES) {
    this.buffer = Buffer.allocUnsafe(roomBytes);
  }

  byte(value: number): this {
    this.reserve(1);
    this.buffer[this.sizeBytes++] = value;
    return this;
  }

  int32(value: number): this {
    this.reserve(4);
    this.sizeBytes = this.buffer.writeInt32BE(value, this.sizeBytes);
    return this;
  }

  bytes(bytes: Uint8Array): this {
    this.reserve(bytes.length);
    this.buffer.set(bytes, this.sizeBytes);
    this.sizeBytes += bytes.length;
    return this;
  }

  pieces(pieces: readonly Buffer[]): this {
    this.reserve(totalBytes(pieces));
    for (const piece of pieces) this.bytes(piece);
    return this;
  }

  /** Starts again in the same memory, overwriting what `finish` gave. */
  clear(): this {
    this.sizeBytes = 0;
    return this;
  }

  finish(): Buffer {
    return this.buffer.subarray(0, this.sizeBytes);
  }

  /** Gives up the memory, and with it what `finish` gave. */
  free(): void {
    free(this.buffer);
  }

  reserve(moreBytes: number): this {
    if (this.sizeBytes + moreBytes <= this.buffer.length) return this;
    const grown = Buffer.allocUnsafe(Math.max(this.sizeBytes + moreBytes, Math.ceil(this.buffer.length * 1.5)));
    this.buffer.copy(grown, 0, 0, this.sizeBytes);
    this.buffer = grown;
    return this;
  }
}

export function totalBytes(pieces: readonly Buffer[]): number {
  let sum = 0;
  for (const piece of pieces) sum += piece.length;
  return sum;
}
