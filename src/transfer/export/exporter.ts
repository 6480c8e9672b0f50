// Turns items of a store's tree into the batches of entries that a format writes.
import { errorMessage, PackfsError } from "../../base/errors";
import { whenAvailable } from "../../base/pending";
import type { Filesystem } from "../../fs/filesystem";
import { deviceParts, type Inode, PERMISSION_BITS, timestampToNs } from "../../fs/inode";
import type { Entry, Report } from "../entry";
import { BATCH_BYTES, BATCH_ENTRIES } from "../formats/format";
import type { KnownFormat } from "../formats/table";
import { type InodeKind, KIND_OF_TYPE } from "../inode-kinds";
import { bytesOf } from "../store-path";
import type { Item } from "./selection";

interface SmallFile {
  entry: Entry;
  ino: number;
  sizeBytes: number;
  address: number;
}

export class Exporter {
  files = 0;
  bytes = 0;
  /** Of files with several names, until the last of those has been seen. */
  private readonly firstNames = new Map<number, { path: Buffer; linksLeft: number }>();
  /** For a batch's small files, of which the last may end almost a batch past the bound. */
  private readonly memory = Buffer.allocUnsafe(2 * BATCH_BYTES);

  constructor(
    private readonly fs: Filesystem,
    private readonly format: KnownFormat,
    private readonly report: Report,
    /** For a file that is left out although it was asked for. */
    private readonly fail: Report,
    private readonly onProgress: (files: number, bytes: number) => void,
  ) {}

  async *batches(items: Iterable<Item>): AsyncGenerator<Entry[]> {
    let batch: Entry[] = [];
    let smallFiles: SmallFile[] = [];
    let smallBytes = 0;
    for (const { path, ino } of items) {
      const inode = this.fs.inodes.get(ino);
      if (this.fs.chunks.isPartlyLost(inode)) {
        this.fail(bytesOf(path), "not exported, since some of its bytes were lost to damage");
        continue;
      }
      const entry = this.entryOf(bytesOf(path), inode);
      batch.push(entry);
      if (entry.kind === "file") {
        const { sizeBytes } = inode;
        this.files++;
        entry.sizeBytes = sizeBytes;
        if (sizeBytes > BATCH_BYTES) entry.content = this.stream(entry, ino);
        else {
          smallFiles.push({ entry, ino, sizeBytes, address: inode.extents[2] ?? 0 });
          smallBytes += sizeBytes;
        }
      }
      if (batch.length < BATCH_ENTRIES && smallBytes < BATCH_BYTES) continue;
      await this.fill(smallFiles, smallBytes);
      yield batch;
      [batch, smallFiles, smallBytes] = [[], [], 0];
    }
    await this.fill(smallFiles, smallBytes);
    yield batch;
  }

  private entryOf(path: Buffer, inode: Inode): Entry {
    const { holds, name: formatName } = this.format;
    const entry: Entry = { path, kind: KIND_OF_TYPE.get(inode.type) as InodeKind };
    if (holds !== "records") {
      entry.mode = inode.mode & PERMISSION_BITS;
      entry.uid = inode.uid;
      entry.gid = inode.gid;
      entry.mtimeNs = timestampToNs(inode.mtime);
    }
    const firstName = inode.nlink > 1 && !inode.isDirectory && entry.kind !== "socket" && this.firstNameOf(path, inode);
    if (firstName && holds === "a tree") return { ...entry, kind: "hardlink", linkTarget: firstName };
    if (firstName) this.report(path, `${formatName} has no hard links, so this is a copy of another name`, firstName);
    if (inode.hasXattrs && holds !== "a tree") this.report(path, `${formatName} cannot hold extended attributes`);
    else if (inode.hasXattrs)
      entry.xattrs = [...this.fs.xattrs.all(inode)].map(([key, value]) => [bytesOf(key), value]);
    if (entry.kind === "symlink") entry.linkTarget = bytesOf(inode.target);
    else if (entry.kind.endsWith("device")) entry.device = deviceParts(inode.rdev);
    else if (inode.isFile && inode.storedBytes < inode.sizeBytes) this.report(path, "its holes are written as zeros");
    return entry;
  }

  /** Gives nothing for the first name itself. */
  private firstNameOf(path: Buffer, { ino, nlink }: Inode): Buffer | undefined {
    const first = this.firstNames.get(ino);
    // The copy has memory of its own. A small buffer would keep alive the pool that it was cut from.
    if (!first) this.firstNames.set(ino, { path: Buffer.alloc(path.length, path), linksLeft: nlink - 1 });
    else if (--first.linksLeft === 0) this.firstNames.delete(ino);
    return first?.path;
  }

  /** Reads in the order of the containers, whatever that of the names. */
  private async fill(files: SmallFile[], totalBytes: number): Promise<void> {
    const { fs, memory } = this;
    files.sort((a, b) => a.address - b.address);
    let [next, offset] = [0, 0];
    await whenAvailable(() => {
      for (; next < files.length; next++) {
        const { entry, ino, sizeBytes } = files[next] as SmallFile;
        const content = memory.subarray(offset, offset + sizeBytes);
        fs.files.read(fs.inodes.get(ino), 0, content);
        entry.content = [content];
        offset += sizeBytes;
      }
    }).catch((error) => {
      throw unreadable((files[next] as SmallFile).entry, error);
    });
    await this.advance(totalBytes);
  }

  private async *stream(entry: Entry, ino: number): AsyncGenerator<Buffer> {
    try {
      for await (const piece of this.fs.contentOf(ino)) {
        // The taker may free it.
        const { length } = piece;
        yield piece;
        await this.advance(length);
      }
    } catch (error) {
      throw unreadable(entry, error);
    }
  }

  private advance(sizeBytes: number): Promise<unknown> | undefined {
    this.bytes += sizeBytes;
    this.onProgress(this.files, this.bytes);
    return this.fs.pace();
  }
}

function unreadable({ path }: Entry, error: unknown): unknown {
  return error instanceof PackfsError ? new PackfsError(`Cannot read ${path}: ${errorMessage(error)}`) : error;
}
