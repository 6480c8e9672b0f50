// Buffered writing of one file or of stdout, on this thread unless a method ends in `Soon`.
// Invariant: a file gets its name only once it is whole and synced, and replaces nothing unless asked.
import { randomBytes } from "node:crypto";
import {
  closeSync,
  existsSync,
  fsync,
  fsyncSync,
  linkSync,
  lstatSync,
  openSync,
  renameSync,
  rmSync,
  statSync,
  writeSync,
  writev,
} from "node:fs";
import { dirname, join } from "node:path";
import { promisify } from "node:util";
import { errorCode, PackfsError } from "../../base/errors";
import { libcFunction } from "../../base/libc";
import { MiB } from "../../base/units";
import { blocking } from "./blocking";
import { totalBytes } from "./builder";

const BUFFER_BYTES = MiB;
const WRITEBACK_BYTES = 4 * MiB;
const STDOUT = 1;
const SYNC_FILE_RANGE_WRITE = 2;
const syncFileRange = libcFunction<[fd: number, offset: number, lengthBytes: number, flags: number]>(
  "int sync_file_range(int, int64_t, int64_t, unsigned int)",
);

/** The leading dot hides an unfinished file from Hadoop and Spark. */
const UNFINISHED_PREFIX = ".packfs-unfinished-";

export class Output {
  /** All that has been written, buffered bytes included. */
  sizeBytes = 0;
  private fd: number | undefined;
  private readonly unfinishedPath: string | undefined;
  private buffer = Buffer.allocUnsafe(0);
  private bufferedBytes = 0;
  /** Those that are under way or have failed. */
  private readonly writes = new Set<Promise<void>>();
  /** Given to the kernel since it was last told to start writing. */
  private unflushedBytes = 0;

  /** `-` is stdout. Given `openFd`, it writes there, and closes that in the end. */
  constructor(
    readonly path: string,
    private readonly overwrite = false,
    openFd?: number,
  ) {
    if (openFd !== undefined) this.fd = openFd;
    else if (path === "-") this.fd = STDOUT;
    else if (isStream(path)) this.fd = openSync(path, "w");
    else {
      if (statSync(path, { throwIfNoEntry: false })?.isDirectory() || path.endsWith("/")) {
        throw new PackfsError(`${path} names a directory, and this export is one file. Give the file's name.`);
      }
      if (!existsSync(dirname(path))) throw new PackfsError(`There is no directory ${dirname(path)}. Make it first.`);
      if (!overwrite && lstatSync(path, { throwIfNoEntry: false })) throw alreadyExists(path);
      this.unfinishedPath = join(dirname(path), UNFINISHED_PREFIX + randomBytes(8).toString("hex"));
      this.fd = openSync(this.unfinishedPath, "wx");
    }
  }

  /** The caller may reuse `bytes` at once. */
  write(bytes: Uint8Array): void {
    if (this.bufferedBytes + bytes.length > this.buffer.length) {
      this.flush();
      if (bytes.length >= BUFFER_BYTES) {
        this.writeThrough(this.sizeBytes, bytes);
        this.sizeBytes += bytes.length;
        return;
      }
      if (this.buffer.length === 0) this.buffer = Buffer.allocUnsafe(BUFFER_BYTES);
    }
    this.buffer.set(bytes, this.bufferedBytes);
    this.bufferedBytes += bytes.length;
    this.sizeBytes += bytes.length;
  }

  /** `pieces` must not change until this settles. Later writes need not wait. Only `closeSoon` may follow. */
  async writeSoon(pieces: Buffer[]): Promise<void> {
    if (this.unfinishedPath === undefined) {
      for (const piece of pieces) this.write(piece);
      return;
    }
    this.flush();
    const lengthBytes = totalBytes(pieces);
    const writing = this.writeOffThread(this.sizeBytes, pieces, lengthBytes);
    this.sizeBytes += lengthBytes;
    this.writes.add(writing);
    await writing;
    this.writes.delete(writing);
  }

  close(): void {
    this.flush();
    if (this.unfinishedPath !== undefined) fsyncSync(this.fd as number);
    this.closeSynced();
  }

  /** Like `close`, but leaves this thread free while the disk catches up. */
  async closeSoon(): Promise<void> {
    await Promise.all(this.writes);
    this.flush();
    if (this.unfinishedPath !== undefined) await promisify(fsync)(this.fd as number);
    this.closeSynced();
  }

  /** Removes the file unless `close` has named it. */
  abandon(): void {
    if (this.fd === undefined) return;
    if (this.fd !== STDOUT) closeSync(this.fd);
    this.fd = undefined;
    this.buffer = Buffer.allocUnsafe(0);
    if (this.unfinishedPath !== undefined) rmSync(this.unfinishedPath, { force: true });
  }

  private closeSynced(): void {
    if (this.unfinishedPath !== undefined) {
      this.takeName(this.unfinishedPath);
      syncDirectory(dirname(this.path));
    }
    this.abandon();
  }

  private takeName(unfinishedPath: string): void {
    if (!this.overwrite) {
      try {
        // Unlike a rename, a link fails if the name has been taken meanwhile.
        linkSync(unfinishedPath, this.path);
        return;
      } catch (error) {
        // Any other failure may only mean a filesystem without hard links.
        if (errorCode(error) === "EEXIST" || lstatSync(this.path, { throwIfNoEntry: false })) {
          throw alreadyExists(this.path);
        }
      }
    }
    renameSync(unfinishedPath, this.path);
  }

  flush(): void {
    this.writeThrough(this.sizeBytes - this.bufferedBytes, this.buffer.subarray(0, this.bufferedBytes));
    this.bufferedBytes = 0;
  }

  /** A stream takes no notice of `position`. */
  private writeThrough(position: number, bytes: Uint8Array): void {
    for (let done = 0; done < bytes.length;) {
      const lengthBytes = Math.min(bytes.length - done, 1024 * MiB);
      const at = this.unfinishedPath === undefined ? null : position + done;
      done += blocking(() => writeSync(this.fd as number, bytes, done, lengthBytes, at));
    }
    this.startWriteback(bytes.length);
  }

  private async writeOffThread(position: number, pieces: Buffer[], lengthBytes: number): Promise<void> {
    const { bytesWritten } = await promisify(writev)(this.fd as number, pieces, position);
    this.startWriteback(bytesWritten);
    if (bytesWritten === lengthBytes) return;
    // After a short write, only the next one says why.
    this.writeThrough(position + bytesWritten, Buffer.concat(pieces).subarray(bytesWritten));
  }

  private startWriteback(writtenBytes: number): void {
    this.unflushedBytes += writtenBytes;
    if (this.unfinishedPath === undefined || this.unflushedBytes < WRITEBACK_BYTES) return;
    // Only a hint, so that the disk works while we do. A failure shows at the final sync.
    syncFileRange()(this.fd as number, 0, 0, SYNC_FILE_RANGE_WRITE);
    this.unflushedBytes = 0;
  }
}

export class AlreadyExistsError extends PackfsError {}

function alreadyExists(path: string): PackfsError {
  return new AlreadyExistsError(`${path} already exists. Choose another name, or pass --overwrite to replace it.`);
}

/** A pipe or a device, such as /dev/null or a shell's `>(...)`, is written to and never replaced. */
export function isStream(path: string): boolean {
  if (path === "-") return true;
  const stats = statSync(path, { throwIfNoEntry: false });
  return stats !== undefined && (stats.isFIFO() || stats.isCharacterDevice());
}

export function syncDirectory(path: string): void {
  const fd = openSync(path, "r");
  try {
    fsyncSync(fd);
  } finally {
    closeSync(fd);
  }
}
