// What an import does with bad, hostile or clashing input.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, readFileSync } from "node:fs";
import t from "tap";
import { free } from "#packfs/base/memory";
import { openWritable } from "#packfs/fs/open";
import { Filter } from "#packfs/transfer/filter";
import { formatNamed } from "#packfs/transfer/formats/table";
import { ExpansionLimit } from "#packfs/transfer/import/expansion";
import { Importer } from "#packfs/transfer/import/importer";
import { noise } from "../support/hadoop";
import { CLI, withoutTap } from "../support/run";
import { addFiles, openToRead, textsIn, Workspace } from "../support/transfer";
import { file, writeArchive } from "./formats/archive-support";

const work = new Workspace();
const other = (kind, path, target = "", more = {}) => ({
  kind,
  path: Buffer.from(path),
  linkTarget: target ? Buffer.from(target) : undefined,
  ...more,
});
const archiveOf = async (entries, format = "tar") => (await writeArchive(format, entries)).path;
/** Everything that a user can see of a store's tree, and its counts. */
const stateOf = (store) =>
  work.do(`packfs ls -R --json "$1"; packfs stats "$1" | grep -E '^(files|directories|logical_bytes):'`, store).stdout;

t.test("a cut or damaged archive names the place, and leaves the store as it was", async (t) => {
  await addFiles(work.at("store"), [["kept/0", "old"]]);
  const before = stateOf("store");
  const entries = Array.from({ length: 200 }, (_, n) => file(`kept/${n}`, noise(20_000, n)));
  work.do(
    `cp "$1" good.tar; cp "$2" good.zip; gzip -k good.tar; packfs import good.tar source
    packfs export source - --format sequencefile > good.seq
    for name in good.*; do head -c 3000001 "$name" > "cut.\${name#*.}"; done
    cp good.zip bad.zip; printf XXXX | dd of=bad.zip bs=1 seek=3000000 conv=notrunc status=none`,
    await archiveOf(entries),
    await archiveOf(entries, "zip"),
  );
  const failures = {
    "packfs import cut.tar": /cut.tar is truncated.*kept\/142 that starts at byte \d+/,
    "cat cut.tar.gz | packfs import -": /stdin is truncated/,
    "packfs import cut.zip": /ends at byte 3000001/,
    "packfs import bad.zip": /damaged at byte \d+: kept\/149/,
    "packfs import cut.seq": /cut.seq is truncated.*byte \d+/,
    "packfs import good.tar cut.tar": /cut.tar is truncated/,
  };
  for (const [command, stderr] of Object.entries(failures)) {
    t.match(work.try(`${command} store --overwrite`), { status: 1, stderr }, command);
    t.equal(stateOf("store"), before);
  }
  t.strictSame(await textsIn(work.at("store")), { "kept/0": "old" });
});

t.test("an import that is killed leaves the tree as it was, and can be run again", async (t) => {
  const before = stateOf("store");
  const child = spawn(...withoutTap(process.execPath, [CLI, "import", "-", work.at("store"), "--into", "new"]));
  // A pipe holds little, so once this is written most of it has been imported.
  await new Promise((resolve) => child.stdin.write(readFileSync(work.at("cut.tar")), resolve));
  child.kill("SIGKILL");
  await once(child, "exit");
  t.equal(stateOf("store"), before);
  t.match(work.do("packfs import good.tar store --into new; packfs stats store").stdout, /^files: 201\b/m);
});

t.test("content that was freed too soon is never taken for an empty file", async (t) => {
  const fs = await openWritable(work.at("freed"), { create: true, observer: { warn: t.fail } });
  const freed = noise(100);
  free(freed);
  const origin = { format: formatNamed("sequencefile"), directory: "" };
  for (const content of [[freed], [freed].values()]) {
    const options = { into: [], overwrite: false, report: t.fail, onProgress() {} };
    const importer = new Importer(fs, { ...options, filter: new Filter({}), limit: new ExpansionLimit() });
    const entry = other("file", "a", "", { sizeBytes: 100, content });
    await t.rejects(importer.add([[entry]], origin), /a gave 0 of its 100 bytes/);
    importer.release();
  }
  await fs.close();
});

t.test("what is no archive is refused before a store is made", async (t) => {
  work.do("echo text > notes; : > blank; mkdir vacant");
  const refusals = { notes: /use packfs pack/, blank: /is empty/, vacant: /no data files/, absent: /does not exist/ };
  for (const [name, stderr] of Object.entries(refusals)) {
    t.match(work.try(`packfs import ${name} unmade`), { status: 1, stderr });
  }
  t.notOk(existsSync(work.at("unmade")));
  t.match(work.try("packfs import good.tar"), { status: 2, stderr: /then the store/ });
  t.match(work.try("packfs import good.tar good.zip"), { status: 1, stderr: /good.zip.*is a file/ });
});

t.test("no name or symlink leads outside the target", async (t) => {
  const entries = [
    file("../secret", "up"),
    file("/secret", "absolute"),
    file("a/../../secret", "around"),
    other("symlink", "door", ".."),
    file("door/secret", "through"),
    other("symlink", "host", work.path),
    file("host/escaped", "host"),
  ];
  for (const format of ["tar", "zip"]) {
    const store = work.at(`confined-${format}`);
    await addFiles(store, [["secret", "mine"]]);
    const { stderr } = work.do(
      'packfs import "$1" "$2" --into in --overwrite',
      await archiveOf(entries, format),
      store,
    );
    t.strictSame(await textsIn(store), {
      secret: "mine",
      "in/%2E%2E/secret": "up",
      "in/secret": "absolute",
      "in/a/%2E%2E/%2E%2E/secret": "around",
      "in/door~dir/secret": "through",
      "in/host~dir/escaped": "host",
    });
    t.equal(stderr.match(/^packfs: /gm).length, 5, "each is reported");
  }
  t.notOk(existsSync(work.at("escaped")));

  const importing = async (entry, options) =>
    work.try(`packfs import "$1" confined-tar ${options}`, await archiveOf([entry]));
  for (const target of ["../secret", "/secret", "secret"]) {
    t.match(await importing(other("hardlink", "grab", target), "--into in2"), { status: 1, stderr: /not among/ });
  }
  t.match(await importing(file("secret", "x"), "--into in/door"), { status: 1, stderr: /already has in\/door/ });
  t.match(await importing(file("secret", "x"), "--into in/.."), { status: 2 });
  await importing(file("door/secret", "later"), "--into in --overwrite");
  t.match(await textsIn(work.at("confined-tar")), { secret: /^mine$/, "in/door/secret": "later" });
});

t.test("the store's files are replaced only when asked, and its directories never", async (t) => {
  await addFiles(work.at("merged"), [
    ["d/a", "old"],
    ["d/b", "old"],
  ]);
  const update = await archiveOf([file("d/new", "new"), file("d/a", "new")]);
  t.match(work.try('packfs import "$1" merged', update), { status: 1, stderr: /already has d\/a.*--overwrite/ });
  t.strictSame(await textsIn(work.at("merged")), { "d/a": "old", "d/b": "old" });
  work.do('packfs import "$1" merged --overwrite', update);
  t.equal(work.try('packfs import "$1" merged --overwrite', await archiveOf([file("d", "")])).status, 1);
  t.strictSame(await textsIn(work.at("merged")), { "d/a": "new", "d/b": "old", "d/new": "new" });
});

t.test("in an archive that was appended to, the last version keeps the name", async (t) => {
  const archive = await archiveOf([file("a.txt", "first"), other("hardlink", "b", "a.txt"), file("a.txt", "second")]);
  t.match(work.do('packfs import "$1" appended', archive).stderr, /a.txt: comes again.*a~2.txt/);
  t.strictSame(await textsIn(work.at("appended")), { "a~2.txt": "first", b: "first", "a.txt": "second" });
});

t.test("expansion past the limit is refused, and the limit can be raised", async (t) => {
  work.do("truncate -s 1100M zeros; tar -c zeros | zstd -q1 > bomb.tar.zst; rm zeros");
  const refusal = { status: 1, stderr: /over 500 times its size.*--max-expansion/ };
  t.match(work.try("packfs import bomb.tar.zst bombed"), refusal);
  t.match(work.try("packfs import - bombed --exclude zeros < bomb.tar.zst"), refusal);
  t.strictSame(await textsIn(work.at("bombed")), {});
  t.equal(work.try("packfs import bomb.tar.zst bombed --exclude zeros --max-expansion 1000000").status, 0);
});

t.test("without root, the files belong to the user", async (t) => {
  const isRoot = process.getuid() === 0;
  const archive = await archiveOf([
    file("tool", "", { mode: 0o6777, uid: 0, gid: 0, xattrs: [[Buffer.from("security.capability"), Buffer.of(1)]] }),
    other("character-device", "null", "", { device: { major: 1, minor: 3 } }),
    other("hardlink", "null-again", "null"),
  ]);
  // The capability only lets the user reach a checkout in root's home.
  const asUser =
    "setpriv --reuid 4321 --regid 4321 --clear-groups --inh-caps +dac_override --ambient-caps +dac_override";
  const { stderr } = work.do(`umask 027; ${isRoot ? asUser : ""} "$NODE" "$CLI" import "$1" owned`, archive);
  t.match(stderr, /tool: an extended attribute that only root.*null: left out.*null-again: left out/s);
  const fs = await openToRead(work.at("owned"));
  t.teardown(() => fs.close());
  const [uid, gid] = isRoot ? [4321, 4321] : [process.getuid(), process.getgid()];
  t.has(fs.names.resolve("tool"), { uid, gid, mode: 0o100750, hasXattrs: false });
  t.equal(fs.root.entryCount, 1);
});
