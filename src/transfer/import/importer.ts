// Puts a reader's entries into a store: all of them, each under a safe name, or none.
import { PackfsError } from "../../base/errors";
import type { Filesystem } from "../../fs/filesystem";
import { type ByteString, deviceNumber, S_IFDIR } from "../../fs/inode";
import { MAX_TARGET_BYTES } from "../../fs/names";
import type { Entry, Report } from "../entry";
import type { Filter } from "../filter";
import { BATCH_BYTES, type Batches } from "../formats/format";
import type { KnownFormat } from "../formats/table";
import { isHole } from "../holes";
import { type InodeKind, TYPE_OF_KIND } from "../inode-kinds";
import { bytesOf, childPath } from "../store-path";
import type { ExpansionLimit } from "./expansion";
import { Ownership } from "./ownership";
import { EMPTY_NAME, safePath } from "./safe-names";
import { type StagedDirectory, Staging } from "./staging";

/** `pace` reads the clock, which is worth sparing the tiniest files. */
const ENTRIES_BETWEEN_PAUSES = 32;

export interface ImporterOptions {
  into: ByteString[];
  overwrite: boolean;
  filter: Filter;
  limit: ExpansionLimit;
  report: Report;
  /** Called every so often. It stops the import by throwing. */
  onProgress(files: number, bytes: number): void;
}

export interface Origin {
  format: KnownFormat;
  /** Goes before every path. */
  directory: ByteString;
}

export class Importer {
  files = 0;
  bytes = 0;
  private readonly staging: Staging;
  private readonly ownership: Ownership;
  /** The entry, such as tar's `./`, that stands for the target directory. */
  private topEntry: Entry | undefined;
  private readonly leftOutDevices = new Set<ByteString>();
  private bytesAtLastPause = 0;

  constructor(
    private readonly fs: Filesystem,
    private readonly options: ImporterOptions,
  ) {
    this.ownership = new Ownership(fs, options.report);
    const { uid, gid } = this.ownership;
    const newDirectory = { mode: S_IFDIR | this.ownership.defaultMode("directory"), uid, gid };
    this.staging = new Staging(fs, { ...options, newDirectory });
  }

  async add(batches: Batches, origin: Origin): Promise<void> {
    let count = 0;
    for await (const batch of batches) {
      for (const entry of batch) {
        const writing = this.addEntry(entry, origin);
        if (writing) await writing;
        if (++count % ENTRIES_BETWEEN_PAUSES === 0 || this.bytes - this.bytesAtLastPause >= BATCH_BYTES) {
          const pause = this.pause();
          if (pause) await pause;
        }
      }
    }
  }

  /** Resolves once the import is in the tree, and durable. */
  async commit(): Promise<void> {
    const { fs, staging } = this;
    // A full disk shows here, while the tree is still as it was.
    await fs.sync();
    this.options.onProgress(this.files, this.bytes);
    const { ino, existingIno } = staging.base;
    const isFresh = existingIno === undefined || fs.inodes.get(existingIno).entryCount === 0;
    await staging.linkIn();
    if (this.topEntry && isFresh) this.ownership.apply(this.topEntry, fs.inodes.get(existingIno ?? ino));
    await fs.sync();
  }

  release(): void {
    this.staging.release();
  }

  private pause(): Promise<unknown> | undefined {
    this.bytesAtLastPause = this.bytes;
    this.options.onProgress(this.files, this.bytes);
    return this.fs.pace();
  }

  private addEntry(entry: Entry, { format, directory }: Origin): Promise<void> | undefined {
    const { filter, limit, report } = this.options;
    const isDirectory = entry.kind === "directory";
    const key = entry.path.toString("latin1", format.name === "har" ? 1 : 0);
    let { path, change } = safePath(childPath(directory, key), format.holds === "records");
    if (path === "" && !isDirectory) [path, change] = [EMPTY_NAME, "renamed, since it has no name"];
    limit.addEntry();
    if (entry.sizeBytes !== undefined) limit.expect(entry.sizeBytes, entry.holeBytes);
    if (path === "") {
      this.topEntry = entry;
      return undefined;
    }
    if (!filter.takesAll && !filter.takes(bytesOf(path), isDirectory)) return this.skipContent(entry);
    if (entry.device ? !this.ownership.isRoot : this.linksToLeftOutDevice(entry)) {
      this.leftOutDevices.add(key);
      report(entry.path, "left out, since only root may make a device");
      return undefined;
    }
    if (isDirectory) {
      const staged = this.staging.directoryAt(path);
      if (change) report(entry.path, change, bytesOf(staged.path));
      this.ownership.apply(entry, this.fs.inodes.get(staged.ino));
      return undefined;
    }

    const slash = path.lastIndexOf("/");
    const parent = this.staging.directoryAt(path.slice(0, Math.max(0, slash)));
    let name = path.slice(slash + 1);
    const linkedIno = entry.kind === "hardlink" ? this.linkedIno(entry) : undefined;
    const holder = this.staging.find(parent, name);
    if (holder && holder.ino === linkedIno) return undefined;
    if (holder) {
      const numbered = this.staging.numbered(parent, name);
      // An archive is updated by appending, so there the last of a name is the current one.
      if (format.holds !== "records" && !holder.isDirectory) {
        this.staging.rename(parent, name, numbered);
        report(entry.path, "comes again, so the earlier one is renamed", bytesOf(childPath(parent.path, numbered)));
      } else {
        name = numbered;
        change ??= "renamed, since that name is taken";
      }
    }
    if (change) report(entry.path, change, bytesOf(childPath(parent.path, name)));
    if (linkedIno === undefined) return this.create(entry, parent, name);
    this.staging.link(linkedIno, parent, name);
    return undefined;
  }

  private linksToLeftOutDevice({ kind, linkTarget }: Entry): boolean {
    return kind === "hardlink" && this.leftOutDevices.has(linkTarget?.toString("latin1") ?? "");
  }

  private linkedIno({ path, linkTarget = Buffer.alloc(0) }: Entry): number {
    const target = safePath(linkTarget.toString("latin1"), false).path || EMPTY_NAME;
    const slash = target.lastIndexOf("/");
    const inode = this.staging.find(
      this.staging.directoryAt(target.slice(0, Math.max(0, slash))),
      target.slice(slash + 1),
    );
    if (inode && !inode.isDirectory) return inode.ino;
    throw new PackfsError(
      `${path} is a hard link to ${linkTarget}, which is not among the files imported before it. ` +
        "Include that file too, or --exclude the link.",
    );
  }

  private create(entry: Entry, parent: StagedDirectory, name: ByteString): Promise<void> | undefined {
    const { fs, ownership } = this;
    const target = entry.linkTarget?.toString("latin1");
    if (target !== undefined && (target === "" || target.length > MAX_TARGET_BYTES || target.includes("\0"))) {
      this.options.report(entry.path, "no symlink can have such a target, so it is a file that holds the target");
      const asFile: Entry = { path: entry.path, kind: "file", mtimeNs: entry.mtimeNs, content: [bytesOf(target)] };
      return this.create(asFile, parent, name);
    }
    const inode = this.staging.create(parent, name, {
      mode: TYPE_OF_KIND[entry.kind as InodeKind] | ownership.defaultMode(entry.kind),
      uid: ownership.uid,
      gid: ownership.gid,
      rdev: entry.device && deviceNumber(entry.device.major, entry.device.minor),
      target,
    });
    if (entry.kind === "file") {
      this.files++;
      const whole: Buffer | undefined =
        Array.isArray(entry.content) && entry.content.length === 1 ? entry.content[0] : undefined;
      if (!whole || whole.length > BATCH_BYTES) return this.stream(entry, inode.ino);
      assertWhole(entry, whole.length);
      this.options.limit.addData(whole.length);
      fs.files.write(inode, 0, whole, { isLast: true });
      this.bytes += whole.length;
    }
    ownership.apply(entry, inode);
    return undefined;
  }

  private async stream(entry: Entry, ino: number): Promise<void> {
    const { fs } = this;
    let offset = 0;
    for await (const piece of entry.content ?? []) {
      this.charge(piece);
      for (let done = 0; done < piece.length && !isHole(piece); done += BATCH_BYTES) {
        const part = piece.subarray(done, done + BATCH_BYTES);
        const isLast = offset + done + part.length === entry.sizeBytes;
        fs.files.write(fs.inodes.get(ino), offset + done, part, { isLast });
        this.bytes += part.length;
        await this.pause();
      }
      offset += piece.length;
    }
    assertWhole(entry, offset);
    // It may end in a hole.
    fs.files.truncate(fs.inodes.get(ino), offset);
    this.ownership.apply(entry, fs.inodes.get(ino));
  }

  /** Content that is not wanted is still read, and so it still counts. */
  private skipContent({ content }: Entry): Promise<void> | undefined {
    if (!content || Array.isArray(content)) {
      for (const piece of content ?? []) this.charge(piece);
      return undefined;
    }
    return (async () => {
      for await (const piece of content) {
        this.charge(piece);
        await this.pause();
      }
    })();
  }

  private charge(piece: Buffer): void {
    if (isHole(piece)) this.options.limit.addHole(piece.length);
    else this.options.limit.addData(piece.length);
  }
}

/** A buffer that a reader has freed too soon is empty, and must not pass for an empty file. */
function assertWhole({ path, sizeBytes }: Entry, readBytes: number): void {
  if ((sizeBytes ?? readBytes) !== readBytes) throw new Error(`${path} gave ${readBytes} of its ${sizeBytes} bytes`);
}
