// Hadoop's formats through the commands. test/interop asks Hadoop's own readers.
import { readdirSync } from "node:fs";
import { join } from "node:path";
import t from "tap";
import { inPrivateNamespace } from "../mount/namespace";
import { expectedRows, FIXTURES, rowsOf, sampleFiles } from "../support/hadoop";
import { addFiles, filesIn, textsIn, Workspace } from "../support/transfer";

const work = new Workspace();
const rowsIn = async (store) => rowsOf(await filesIn(work.at(store))).sort();

t.test("each format takes a tree out and back", async (t) => {
  const files = sampleFiles();
  await addFiles(
    work.at("store"),
    files.map(({ path, content }) => [path, content]),
  );
  for (const format of ["sequencefile", "avro", "rcfile", "har"]) {
    const script = 'packfs export store "out.$1" --format "$1" --split-size 200K; packfs import "out.$1" "$1"';
    t.match(work.do(script, format).stderr, /Exported (1,021 files, 2.2 MiB).*Imported \1/s);
    t.same(await rowsIn(format), rowsOf(files).sort(), format);
    const names = readdirSync(work.at(`out.${format}`));
    t.ok(names.includes("_SUCCESS") && names.filter((name) => name.startsWith("part-")).length > 1, String(names));
  }
  work.do("packfs export store - --format sequencefile --mode record --codec zstd | packfs import - piped");
  t.same(await rowsIn("piped"), rowsOf(files).sort());
  work.do(`packfs export store named --format avro --name-field id --content-field body; grep -q '"body"' named/part-*
    packfs import named fields --name-field id --content-field body`);
  t.same(await rowsIn("fields"), rowsOf(files).sort());
});

t.test("an export that fills the disk says so, wherever that happens, and leaves nothing", async (t) => {
  const output = inPrivateNamespace(`
    mkdir source small; for n in {10..39}; do head -c 700K /dev/urandom > source/$n; done
    packfs pack source store 2> /dev/null; mount -t tmpfs -o size=30M small small
    packfs export store small/whole --format sequencefile 2> /dev/null
    almost=$(($(stat -c %s small/whole/part-00000) - 8192)); rm -r small/whole
    for size in 1M 7M "$almost"; do
      mount -o "remount,size=$size" small
      for split in 3M 1G; do refused packfs export store small/out --format sequencefile --split-size $split; ls -A small; done
    done`);
  t.match(output, /^(packfs: .*no space left on device.*\nstatus 1\n){6}$/);
});

t.test("each name of a hard link is a record", async (t) => {
  const { stderr } = work.do(`mkdir -p links/vacant; echo both > links/a; ln links/a links/b; ln -s a links/c
    tar -C links -c . | packfs import - linked; packfs export linked - --format avro | packfs import - copied`);
  t.strictSame(await textsIn(work.at("copied")), { a: "both\n", b: "both\n" });
  t.match(stderr, /b: avro has no hard links.*c: left out.*vacant: left out/s);
});

t.test("no record is lost to its key, and each new name is reported", async (t) => {
  const names = [
    ...["%2E%2E/%2E%2E/etc/x", "abs/path", "a/b", "data/c", "a/%2E%2E/%2E%2E/up", "%empty", "%empty~2", "%2E%2E~2"],
    ...[
      "dot",
      "double/slash",
      "trailing",
      "clash",
      "clash~dir/child",
      "back\\slash",
      "tab\tand\nnewline",
      "nul%00byte",
    ],
    ...[/^n{238}~[0-9a-f]{16}$/, "caf\u00e9", "cafe\u0301", "ok.txt"],
  ];
  for (const fixture of ["seq/odd-keys.seq", "avro/odd-keys.avro"]) {
    const { stderr } = work.do('rm -rf odd; packfs import -v "$1" odd', join(FIXTURES, fixture));
    const hashOf = (row) => row.slice(-64);
    const nameByHash = new Map((await rowsIn("odd")).map((row) => [hashOf(row), row.replace(/\t\d+\t\w+$/, "")]));
    const found = expectedRows(join(FIXTURES, fixture)).map((row) => nameByHash.get(hashOf(row)));
    t.same(
      found,
      names.map((name, at) => (typeof name === "string" ? name : found[at]?.match(name)?.[0])),
    );
    t.equal(stderr.match(/^packfs: /gm).length, 11, stderr);
  }
  work.do('packfs import "$1" repeated', join(FIXTURES, "seq/duplicate-keys.seq"));
  t.same(Object.keys(await textsIn(work.at("repeated"))), ["a.txt", "b.txt", "a~2.txt", "a~3.txt"]);
  const { stderr } = work.do('packfs import "$1" keyless', join(FIXTURES, "seq/null-bytes-none.seq"));
  t.match(stderr, /and 2 more \(--verbose lists them\).*Imported 7 files/s);
});

t.test("a job's output directory", async (t) => {
  const { stderr } = work.do(
    `mkdir -p job/_temporary; cp "$1" job/part-00000; cp "$2" job/part-00001
    echo junk | tee job/.part-00000.crc > job/_temporary/part-00002; packfs import job from-job`,
    join(FIXTURES, "seq/block-snappy.seq"),
    join(FIXTURES, "seq/empty-block.seq"),
  );
  t.match(stderr, /job: has no _SUCCESS/);
  t.same(await rowsIn("from-job"), expectedRows(join(FIXTURES, "seq/block-snappy.seq")).sort());
  t.match(work.do("touch job/_SUCCESS; packfs import job/ finished").stderr, /^Imported 41 files/);
});

t.test("--records lines makes a text file of each input, in its partition", async (t) => {
  work.do(
    'for day in 1 2; do mkdir -p table/dt=$day; cp "$1" table/dt=$day/part-0; done; cp "$2" table/events',
    join(FIXTURES, "tables/counts.seq"),
    join(FIXTURES, "tables/flume.seq"),
  );
  const refusal = { status: 1, stderr: /not a set of files.*--records lines/ };
  t.match(work.try('packfs import "$1" lines', join(FIXTURES, "tables/opaque.seq")), refusal);
  t.match(work.do("packfs import table/events numbered").stderr, /named by a number.*--records lines/);
  work.do("packfs import table lines --records lines");
  t.strictSame(await textsIn(work.at("lines")), {
    "dt=1/part-0.txt": "a\t3\nb\t-4\n",
    "dt=2/part-0.txt": "a\t3\nb\t-4\n",
    "events.txt": "first\nends a line\n\ntwo\\nlines\n",
  });
  t.match(work.try("packfs import out.har lines --records lines"), { status: 2, stderr: /Leave out --records/ });
});
