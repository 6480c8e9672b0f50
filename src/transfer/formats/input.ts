// Buffered, synchronous reading of a file or of stdin.
// Invariant: a buffer is never reused, so the caller may keep whatever it is given, unless it sets `onSpent`.
import { closeSync, fstatSync, openSync, readSync } from "node:fs";
import { PackfsError } from "../../base/errors";
import { MiB } from "../../base/units";
import { blocking } from "./blocking";

const READ_BYTES = MiB;
const STDIN = 0;

export class Input {
  /** Unknown for a pipe. Only an input with a size can `seek`. */
  readonly sizeBytes: number | undefined;
  readonly mtimeNs: bigint;
  /** Takes over each buffer that nothing more will be read from. What has been given out are parts of those. */
  onSpent: ((buffer: Buffer) => void) | undefined;
  private readonly fd: number;
  private buffer: Buffer = Buffer.alloc(0);
  private bufferOffset = 0;
  private cursor = 0;

  /** `-` is stdin. The name is for messages. */
  constructor(
    readonly path: string,
    readonly name = path === "-" ? "stdin" : path,
  ) {
    this.fd = path === "-" ? STDIN : openSync(path, "r");
    const stats = fstatSync(this.fd, { bigint: true });
    // Stdin may be a file that something else has read part of, so it is always read as a stream.
    this.sizeBytes = stats.isFile() && path !== "-" ? Number(stats.size) : undefined;
    this.mtimeNs = stats.mtimeNs;
  }

  /** Of the next byte. */
  get offset(): number {
    return this.bufferOffset + this.cursor;
  }

  atEnd(): boolean {
    return !this.fill(1);
  }

  /** The next bytes, left unread. Fewer only at the end. */
  peek(lengthBytes: number): Buffer {
    this.fill(lengthBytes);
    return this.buffer.subarray(this.cursor, this.cursor + lengthBytes);
  }

  /** Exactly `lengthBytes`. The length may be untrusted: memory is spent only on bytes that exist. */
  read(lengthBytes: number, what = "data"): Buffer {
    const start = this.take(lengthBytes, what);
    return this.buffer.subarray(start, start + lengthBytes);
  }

  readByte(what = "data"): number {
    const start = this.take(1, what);
    return this.buffer[start] as number;
  }

  readInt32BE(what = "data"): number {
    const start = this.take(4, what);
    return this.buffer.readInt32BE(start);
  }

  /** Up to `maxBytes`, as they come. Empty only at the end. */
  readSome(maxBytes = READ_BYTES): Buffer {
    this.fill(1);
    return this.read(Math.min(maxBytes, this.buffer.length - this.cursor));
  }

  /** Exactly `lengthBytes`, in pieces of bounded size, each read when it is asked for. */
  *pieces(lengthBytes: number, what = "data"): Generator<Buffer> {
    const start = this.offset;
    for (let left = lengthBytes; left > 0;) {
      const piece = this.readSome(left);
      if (piece.length === 0) throw this.truncated(what, start);
      left -= piece.length;
      yield piece;
    }
  }

  /** Everything up to the end, in pieces of bounded size. */
  *rest(): Generator<Buffer> {
    while (!this.atEnd()) yield this.readSome();
  }

  seek(offset: number): void {
    if (this.sizeBytes === undefined) throw new Error(`cannot seek in ${this.name}`);
    if (offset < this.bufferOffset || offset > this.bufferOffset + this.buffer.length) {
      this.buffer = Buffer.alloc(0);
      this.bufferOffset = offset;
    }
    this.cursor = offset - this.bufferOffset;
  }

  damaged(problem: string, offset = this.offset): PackfsError {
    return new PackfsError(`${this.name} is damaged at byte ${offset}: ${problem}. Get a good copy and try again.`);
  }

  truncated(what: string, offset = this.offset): PackfsError {
    return new PackfsError(
      `${this.name} is truncated: it ends inside ${what} that starts at byte ${offset}. Get a whole copy and try again.`,
    );
  }

  close(): void {
    if (this.fd !== STDIN) closeSync(this.fd);
  }

  /** Steps over `lengthBytes` and gives their place in the buffer, which it may replace. */
  private take(lengthBytes: number, what: string): number {
    if (!(lengthBytes >= 0)) throw this.damaged(`${what} has the length ${lengthBytes}`);
    const pastEnd = this.sizeBytes !== undefined && this.offset + lengthBytes > this.sizeBytes;
    if (pastEnd || !this.fill(lengthBytes)) throw this.truncated(what);
    this.cursor += lengthBytes;
    return this.cursor - lengthBytes;
  }

  private fill(lengthBytes: number): boolean {
    for (let held = this.buffer.length - this.cursor; held < lengthBytes;) {
      const start = this.offset;
      // A pipe's buffer doubles as bytes arrive, so that a false length cannot claim memory.
      const room =
        this.sizeBytes === undefined
          ? Math.max(held + READ_BYTES, Math.min(lengthBytes, 2 * held))
          : Math.min(Math.max(lengthBytes, READ_BYTES), this.sizeBytes - start);
      if (room <= held) return false;
      const grown = Buffer.allocUnsafe(room);
      this.buffer.copy(grown, 0, this.cursor);
      let got: number;
      do {
        const position = this.sizeBytes === undefined ? null : start + held;
        got = blocking(() => readSync(this.fd, grown, held, Math.min(room - held, 1024 * MiB), position));
        held += got;
      } while (got > 0 && held < room);
      this.onSpent?.(this.buffer);
      this.buffer = grown.subarray(0, held);
      this.bufferOffset = start;
      this.cursor = 0;
      if (got === 0) return held >= lengthBytes;
    }
    return true;
  }
}
