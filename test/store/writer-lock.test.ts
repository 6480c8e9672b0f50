import { spawn } from "node:child_process";
import { once } from "node:events";
import fs from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import t from "tap";
import { acquireWriterLock, liveWriter, waitForClosingWriter } from "#packfs/store/writer-lock";
import { inPrivateNamespace } from "../mount/namespace";
import { isRoot } from "../support/places";
import { withoutTap } from "../support/run";
import { scratch } from "../support/scratch";

const MODULE = join(__dirname, "../../dist/store/writer-lock.js");

async function lockInAnotherProcess(store: string) {
  const script = `require(process.argv[1]).acquireWriterLock(process.argv[2])
    .then(() => { console.log("won"); process.stdin.resume(); }, () => console.log("lost"))`;
  const child = spawn(...withoutTap(process.execPath, ["-e", script, MODULE, store]));
  return { child, won: String(await once(child.stdout, "data")) === "won\n" };
}

t.test("of writers started together one wins, and its death frees the store", async (t) => {
  const store = scratch();
  const winners = (await Promise.all(Array.from({ length: 6 }, () => lockInAnotherProcess(store)))).filter(
    ({ won }) => won,
  );
  t.equal(winners.length, 1);
  const [{ child }] = winners;
  t.match(liveWriter(store), { pid: child.pid, onThisHost: true });
  await t.rejects(acquireWriterLock(store, { takeOver: true }), new RegExp(`process ${child.pid} is writing`));
  child.kill("SIGKILL");
  await once(child, "exit");
  t.equal(liveWriter(store), undefined);
  (await acquireWriterLock(store)).release();
  t.same(fs.readdirSync(store), ["lock"]);
});

t.test("a dead writer never passes for live while the next takes its place", async (t) => {
  const store = scratch();
  const { child } = await lockInAnotherProcess(store);
  child.kill("SIGKILL");
  await once(child, "exit");
  const { writeSync } = fs;
  const seen = [];
  const noRoomForRecord = t.capture(fs, "writeSync", (fd, bytes, ...rest) => {
    if (!String(bytes).includes('"token"')) return writeSync(fd, bytes, ...rest);
    seen.push(liveWriter(store));
    throw Object.assign(new Error("full"), { code: "ENOSPC" });
  });
  const lock = await acquireWriterLock(store);
  noRoomForRecord.restore();
  t.strictSame([...seen, liveWriter(store)], [undefined, undefined]);
  await t.rejects(acquireWriterLock(store), /in use/);
  lock.release();
});

t.test("another host's writer is refused by name until taken over", async (t) => {
  const store = scratch();
  fs.writeFileSync(join(store, "lock"), JSON.stringify({ host: "node17", pid: 1, mountPoint: "/data" }));
  t.match(liveWriter(store), { host: "node17", onThisHost: false });
  await t.rejects(acquireWriterLock(store), /host node17, mounted at \/data.*--take-over/);
  (await acquireWriterLock(store, { takeOver: true })).release();
  fs.symlinkSync("node18", join(store, "lock.claim"));
  await t.rejects(acquireWriterLock(store), /host node18/);
  (await acquireWriterLock(store, { takeOver: true })).release();
  t.same([liveWriter(store), fs.readdirSync(store)], [undefined, ["lock"]]);
});

t.test("junk in the file blocks nobody, and readers create nothing", async (t) => {
  const store = scratch();
  await waitForClosingWriter(store);
  t.same([liveWriter(store), liveWriter(join(store, "missing")), fs.readdirSync(store)], [undefined, undefined, []]);
  for (const junk of ["null", "[", '{"host":1}', "\0".repeat(9000)]) {
    fs.writeFileSync(join(store, "lock"), junk);
    const lock = await acquireWriterLock(store);
    t.equal(liveWriter(store)?.pid, process.pid);
    lock.release();
  }
});

t.test("writers and readers wait for a server whose mount is gone", async (t) => {
  const store = scratch();
  const closing = await acquireWriterLock(store, { mountPoint: scratch() });
  const waiting = [acquireWriterLock(store).then((lock) => lock.release()), waitForClosingWriter(store)];
  t.equal(await Promise.race([...waiting, sleep(600, "still waiting")]), "still waiting");
  closing.release();
  await t.resolves(Promise.all(waiting));
});

t.test("the lock works on a disk with no block or inode to spare", { skip: !isRoot && "needs root" }, async (t) => {
  const lock = `node -e 'const lock = require("./private/checkout/dist/store/writer-lock");
    lock.acquireWriterLock("mnt").then(() => console.log(lock.liveWriter("mnt").pid === process.pid))'`;
  const output = inPrivateNamespace(`
    mount -t tmpfs -o size=64k,nr_inodes=3 small mnt
    ${lock}
    cat /dev/zero > mnt/filler 2> /dev/null || true
    ${lock}`);
  t.equal(output, "true\ntrue\n");
});
