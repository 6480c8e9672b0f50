import { existsSync, readdirSync, readFileSync, rmSync, statSync } from "node:fs";
import { join } from "node:path";
import * as fc from "fast-check";
import t from "tap";
import { UsageError } from "#packfs/base/errors";
import { Builder } from "#packfs/transfer/formats/builder";
import { Cursor } from "#packfs/transfer/formats/hadoop/cursor";
import { readVint, writeVint } from "#packfs/transfer/formats/hadoop/vint";
import { EXPORTS, labelOf, noise, readAll, rowsOf, sampleFiles, writeAll } from "../../support/hadoop";
import { scratch } from "../../support/scratch";

const FORMATS = ["sequencefile", "rcfile", "avro", "har"];
const newOutput = () => join(scratch(), "out.har");
const withoutRoot = (files) =>
  files.map((file) => ({ ...file, path: file.path.subarray(file.path[0] === 0x2f ? 1 : 0) }));

t.test("vints are Hadoop's", async (t) => {
  const known = {
    127: "7f",
    128: "8f80",
    256: "8e0100",
    65536: "8d010000",
    "-1": "ff",
    "-113": "8770",
    "-257": "860100",
  };
  const values = Object.keys(known).map(Number);
  t.same(
    values.map((value) => writeVint(new Builder(), value).finish().toString("hex")),
    Object.values(known),
  );
  t.same(
    Object.values(known).map((hex) => readVint(new Cursor(Buffer.from(hex, "hex")))),
    values,
  );
});

t.test("every format, mode and codec gives back what it was given", async (t) => {
  const files = sampleFiles();
  for (const options of EXPORTS) {
    const out = newOutput();
    const reports = await writeAll(files, out, options);
    t.same(
      [reports, rowsOf(withoutRoot((await readAll(out)).files)).sort()],
      [[], rowsOf(files).sort()],
      labelOf(options),
    );
  }
});

t.test("no memory is freed or reused while a record still lies in it", async (t) => {
  // Around the sizes at which an input buffer, a block and a spare block are given up.
  const size = fc.oneof(fc.nat(40_000), fc.nat(1_200_000), fc.integer({ min: 4_000_000, max: 4_500_000 }));
  const contents = fc.array(fc.tuple(size, fc.boolean()), { minLength: 16, maxLength: 24 });
  const splitSize = fc.constantFrom(3_000_000, Number.POSITIVE_INFINITY);
  for (const options of EXPORTS.filter(({ codec = "none" }) => /^(none|snappy|zstd)$/.test(codec))) {
    const property = fc.property(contents, splitSize, async (shapes, splitSizeBytes) => {
      const files = shapes.map(([sizeBytes, shrinks], n) => ({
        path: Buffer.from(`f${n}`),
        content: shrinks ? Buffer.alloc(sizeBytes, noise(997, n)) : noise(sizeBytes, n),
      }));
      const expected = rowsOf(files).sort().join();
      const out = newOutput();
      await writeAll(files, out, { ...options, splitSizeBytes });
      const found = rowsOf(withoutRoot((await readAll(out)).files));
      rmSync(out, { recursive: true });
      return found.sort().join() === expected;
    });
    await t.resolves(fc.assert(property, { seed: 11, numRuns: 3, endOnFailure: true }), labelOf(options));
  }
});

t.test("content that is not of its declared size is never written", async (t) => {
  const files = [{ path: Buffer.from("short"), content: noise(500), sizeBytes: 501 }];
  for (const format of ["sequencefile", "rcfile", "avro"]) {
    const out = newOutput();
    await t.rejects(writeAll(files, out, { format }), /"short" is not the size/, format);
    t.notOk(existsSync(out));
  }
});

t.test("names are any bytes, and parts any size", async (t) => {
  const name = fc
    .uint8Array({ minLength: 1, maxLength: 200 })
    .map((bytes) => Buffer.from(bytes.map((byte) => (byte === 0x2f ? 0xff : byte))));
  const file = fc.record({ path: name, content: fc.nat(3000).map((size) => noise(size)) });
  const files = fc.uniqueArray(file, { selector: ({ path }) => path.toString("hex"), maxLength: 8 });
  const exactly = (list) =>
    list.map(({ path, content }) => `${path.toString("hex")} ${content.toString("hex")}`).sort();
  const property = fc.property(
    files,
    fc.constantFrom(...EXPORTS),
    fc.integer({ min: 1, max: 9000 }),
    async (given, options, splitSizeBytes) => {
      const out = newOutput();
      await writeAll(given, out, { ...options, splitSizeBytes });
      return exactly(withoutRoot((await readAll(out)).files)).join() === exactly(given).join();
    },
  );
  await t.resolves(fc.assert(property, { seed: 7, numRuns: 80 }));
});

t.test("parts close at the split size", async (t) => {
  const files = Array.from({ length: 100 }, (_, n) => ({ path: Buffer.from(`f${n}`), content: noise(10_000, n) }));
  for (const format of FORMATS) {
    const out = newOutput();
    await writeAll(files, out, { format, splitSizeBytes: 300_000 });
    const parts = readdirSync(out).filter((name) => name.startsWith("part-"));
    t.same(
      parts.map((name) => Math.floor(statSync(join(out, name)).size / 50_000)),
      [6, 6, 6, 2],
      format,
    );
  }
});

t.test("the default SequenceFile has blocks of Snappy", async (t) => {
  const out = newOutput();
  await writeAll([], out, { format: "sequencefile" });
  t.match(
    readFileSync(join(out, "part-00000"), "latin1"),
    "BytesWritable\x01\x01)org.apache.hadoop.io.compress.SnappyCodec",
  );
});

t.test("what a format cannot hold is reported", async (t) => {
  const entry = (path, kind, content) => ({ path: Buffer.from(path), kind, content });
  const entries = [
    entry("a", "directory"),
    entry("a/empty", "directory"),
    entry("a/file", "file", Buffer.from("x")),
    entry("a/link", "symlink"),
  ];
  t.same(await writeAll(entries, newOutput(), { format: "sequencefile" }), [
    "a/link: left out: a SequenceFile cannot hold a symlink",
    "a/empty: left out: a SequenceFile cannot hold an empty directory",
  ]);
  t.same(await writeAll(entries, newOutput(), { format: "har" }), ["a/link: left out: a HAR cannot hold a symlink"]);
  const huge = { ...entry("huge", "file", Buffer.from("x")), sizeBytes: 2 ** 31 };
  await t.rejects(writeAll([huge], newOutput(), { format: "avro" }), /"huge" is larger than the 2000 MiB/);
});

t.test("Avro's fields can be named", async (t) => {
  const out = newOutput();
  const files = [{ path: Buffer.from("a"), content: Buffer.from("b") }];
  await writeAll(files, out, { format: "avro", nameField: "uri", contentField: "blob" });
  t.equal(String((await readAll(out, { records: "lines" })).files[0].content), '{"uri":"a","blob":"b"}\n');
});

t.test("unsuitable options are a wrong call", async (t) => {
  for (const options of [
    { format: "sequencefile", mode: "none", codec: "gzip" },
    { format: "sequencefile", mode: "block", codec: "none" },
    { format: "sequencefile", codec: "gzip", level: 10 },
    { format: "rcfile", codec: "bzip2" },
    { format: "rcfile", mode: "record" },
    { format: "avro", codec: "lz4" },
    { format: "avro", nameField: "two words" },
    { format: "har", codec: "snappy" },
  ]) {
    t.type(await writeAll([], newOutput(), options).catch((error) => error), UsageError, JSON.stringify(options));
  }
});
