// One writer per store, decided by STORE/lock.
// On one host a kernel lock on that file decides, so a dead process never blocks. It is an open file description
// lock, because readers can test for one without taking it. Such locks can be local to a node on a cluster, so the
// file also names its owner, and a record from another host is believed until someone takes over.
// The first byte's lock keeps other writers out. The second's follows once the record is its holder's, and is the one
// that readers test: until then the record may be a dead writer's.
// The record is always overwritten in place at one size, which needs no free space.
import * as fs from "node:fs";
import { hostname } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { errorCode, isOutOfSpace, PackfsError, unlessMissing } from "../base/errors";
import { lastError, libcFunction } from "../base/libc";
import { FILESYSTEM_TYPE, readMountTable } from "../base/mount-table";
import { randomHex } from "../base/random";

export const LOCK_FILE = "lock";
/** A symlink to a host's name. It exists for the moment in which that host reads and replaces the record. */
export const CLAIM_FILE = "lock.claim";

const RECORD_BYTES = 4096;
const POLL_MS = 10;
/** Time for a killed process to finish dying, or for a new owner to write its record. */
const SETTLE_MS = 300;
/** A lazily unmounted server looks like a closing one for as long as its files stay open, so waiting has an end. */
const CLOSING_WAIT_MS = 30_000;

interface OwnerRecord {
  host: string;
  pid: number;
  /** Differs each time the lock is taken. A pid may not: a restarted container gives out the same ones. */
  token: string;
  mountPoint?: string;
  mountNamespace?: string;
}

export interface Owner extends OwnerRecord {
  onThisHost: boolean;
}

export interface WriterLock {
  release(): void;
}

const fcntl = libcFunction<[number, number, Buffer]>("int fcntl(int fd, int command, void *lock)");
const F_OFD_GETLK = 36;
const F_OFD_SETLK = 37;
const F_WRLCK = 1;
const F_UNLCK = 2;
const WRITER_BYTE = 0n;
const RECORDED_BYTE = 1n;

/** A `struct flock` for a write lock on one byte. */
function lockOn(byte: bigint): Buffer {
  const lock = Buffer.alloc(32);
  lock.writeInt16LE(F_WRLCK);
  lock.writeBigInt64LE(byte, 8);
  lock.writeBigInt64LE(1n, 16);
  return lock;
}

function tryLock(fd: number, byte: bigint, storePath: string): boolean {
  if (fcntl()(fd, F_OFD_SETLK, lockOn(byte)) === 0) return true;
  const { code } = lastError("fcntl");
  if (code === "EAGAIN" || code === "EACCES") return false;
  throw new PackfsError(
    `Cannot write to ${storePath}: its filesystem gives no file locks (${code}). Keep the store on one that does; on Lustre that is the flock or localflock mount option.`,
  );
}

function isRecordVouchedFor(fd: number): boolean {
  const lock = lockOn(RECORDED_BYTE);
  return fcntl()(fd, F_OFD_GETLK, lock) === 0 && lock.readInt16LE() !== F_UNLCK;
}

function readOwner(lockPath: string): Owner | undefined {
  // A network filesystem refreshes its cache at open, so each look opens the file anew.
  const fd = fs.openSync(lockPath, "r");
  const bytes = Buffer.alloc(RECORD_BYTES);
  try {
    const record: OwnerRecord = JSON.parse(bytes.toString("utf8", 0, fs.readSync(fd, bytes)));
    if (typeof record?.host !== "string" || !Number.isInteger(record.pid)) return undefined;
    return { ...record, onThisHost: record.host === hostname() };
  } catch (error) {
    if (error instanceof SyntaxError) return undefined;
    throw error;
  } finally {
    fs.closeSync(fd);
  }
}

function writeRecord(fd: number, record: OwnerRecord | undefined): void {
  const text = record ? JSON.stringify(record) : "";
  if (record && Buffer.byteLength(text) >= RECORD_BYTES) {
    writeRecord(fd, { ...record, mountPoint: undefined, mountNamespace: undefined });
    return;
  }
  const bytes = Buffer.alloc(RECORD_BYTES, " ");
  bytes.write(`${text}\n`);
  try {
    fs.writeSync(fd, bytes, 0, RECORD_BYTES, 0);
    fs.fdatasyncSync(fd);
  } catch (error) {
    // A full copy-on-write filesystem refuses even an overwrite, and the store must still open so that files can go.
    if (!isOutOfSpace(error)) throw error;
  }
}

const mountNamespaceOf = (pid: number | "self") => fs.readlinkSync(`/proc/${pid}/ns/mnt`);

/** Whether the owner is a server whose mount is not there: it is closing, or about to mount. */
function isBetweenMounts(owner: Owner, storePath: string): boolean {
  if (!owner.onThisHost || owner.mountPoint === undefined) return false;
  try {
    const viewer = owner.mountNamespace === mountNamespaceOf("self") ? "self" : owner.pid;
    if (mountNamespaceOf(viewer) !== owner.mountNamespace) return false;
    const source = fs.realpathSync(storePath);
    return !readMountTable(viewer).some(
      (mount) =>
        mount.type === FILESYSTEM_TYPE &&
        (mount.mountPoint === owner.mountPoint || (mount.source === source && mount.superOptions.includes("rw"))),
    );
  } catch {
    return false; // Its mounts are hidden from us.
  }
}

function inUse(storePath: string, owner: Owner | undefined): PackfsError {
  const who = owner ? `process ${owner.pid}${owner.onThisHost ? "" : ` on host ${owner.host}`}` : "another process";
  if (owner && isBetweenMounts(owner, storePath)) {
    return new PackfsError(
      `The store ${storePath} is in use: ${who} serves it although ${owner.mountPoint} is not mounted. Retry once it has finished, or what is still open there is closed.`,
    );
  }
  return new PackfsError(
    owner?.mountPoint === undefined
      ? `The store ${storePath} is in use: ${who} is writing to it. Retry when that has finished.`
      : `The store ${storePath} is in use: ${who} has it mounted at ${owner.mountPoint}. Unmount it there, then retry.`,
  );
}

function heldElsewhere(storePath: string, host: string, mountPoint?: string): PackfsError {
  const where = mountPoint === undefined ? "" : `, mounted at ${mountPoint}`;
  return new PackfsError(
    `The store ${storePath} is in use by a writer on host ${host}${where}. Stop it there or, if you are sure that it is gone, retry with --take-over.`,
  );
}

/** Keeps two hosts from both finding the record blank: making a symlink is atomic on network filesystems too. */
function claim(storePath: string, takeOver: boolean): () => void {
  const claimPath = join(storePath, CLAIM_FILE);
  const drop = () => unlessMissing(() => fs.unlinkSync(claimPath));
  for (;;) {
    try {
      fs.symlinkSync(hostname(), claimPath);
      return drop;
    } catch (error) {
      // Without room or without symlinks, the record alone has to do.
      if (errorCode(error) !== "EEXIST") return () => {};
    }
    const host = unlessMissing(() => fs.readlinkSync(claimPath));
    if (host === undefined) continue;
    if (host !== hostname() && !takeOver) throw heldElsewhere(storePath, host);
    drop();
  }
}

async function waitForLock(fd: number, storePath: string): Promise<void> {
  const started = performance.now();
  let lastExcused = started;
  while (!tryLock(fd, WRITER_BYTE, storePath)) {
    const owner = readOwner(join(storePath, LOCK_FILE));
    const now = performance.now();
    if (owner && now - started < CLOSING_WAIT_MS && isBetweenMounts(owner, storePath)) lastExcused = now;
    if (now - lastExcused > SETTLE_MS) throw inUse(storePath, owner);
    await sleep(POLL_MS);
  }
}

/** Makes this process the store's only writer. The directory must exist, and `mountPoint` must be a real path. */
export async function acquireWriterLock(
  storePath: string,
  { mountPoint, takeOver = false }: { mountPoint?: string; takeOver?: boolean } = {},
): Promise<WriterLock> {
  const lockPath = join(storePath, LOCK_FILE);
  const fd = fs.openSync(lockPath, fs.constants.O_RDWR | fs.constants.O_CREAT, fs.statSync(storePath).mode & 0o644);
  try {
    await waitForLock(fd, storePath);
    const dropClaim = claim(storePath, takeOver);
    try {
      const previous = readOwner(lockPath);
      if (previous && !previous.onThisHost && !takeOver) {
        throw heldElsewhere(storePath, previous.host, previous.mountPoint);
      }
      const identity = { host: hostname(), pid: process.pid, token: randomHex(8) };
      writeRecord(fd, { ...identity, mountPoint, mountNamespace: mountNamespaceOf("self") });
      if (readOwner(lockPath)?.token === identity.token) tryLock(fd, RECORDED_BYTE, storePath);
    } finally {
      dropClaim();
    }
  } catch (error) {
    fs.closeSync(fd);
    throw error;
  }

  let held = true;
  const release = () => {
    if (!held) return;
    held = false;
    process.off("exit", release);
    try {
      // After a take-over the record is no longer ours to clear.
      if (readOwner(lockPath)?.onThisHost) writeRecord(fd, undefined);
    } catch {
      // A record left behind is what a crash leaves too, and is no reason to fail a command whose data is safe.
    }
    fs.closeSync(fd);
  };
  // An interrupted command must not leave other hosts locked out.
  process.on("exit", release);
  return { release };
}

/** The store's writer, if it has one. One on another host cannot be checked, so it counts as live. */
export function liveWriter(storePath: string): Owner | undefined {
  const lockPath = join(storePath, LOCK_FILE);
  let fd: number | undefined;
  try {
    const owner = readOwner(lockPath);
    if (!owner?.onThisHost) return owner;
    fd = fs.openSync(lockPath, "r");
    // Read again, since the lock may have changed hands after the first look.
    return isRecordVouchedFor(fd) ? readOwner(lockPath) : undefined;
  } catch (error) {
    // Opening the store reports these better than we could.
    if (["ENOENT", "ENOTDIR", "EACCES"].includes(errorCode(error) ?? "")) return undefined;
    throw error;
  } finally {
    if (fd !== undefined) fs.closeSync(fd);
  }
}

/** Waits for a server that has been unmounted to store the last of what it accepted. */
export async function waitForClosingWriter(storePath: string): Promise<void> {
  const deadline = performance.now() + CLOSING_WAIT_MS;
  while (performance.now() < deadline) {
    const owner = liveWriter(storePath);
    if (!owner || !isBetweenMounts(owner, storePath)) return;
    await sleep(POLL_MS);
  }
}
