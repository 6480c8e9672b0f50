// Drives the Hadoop formats with no store, and reads the expected values that lie beside fixtures.
import { createCipheriv, createHash } from "node:crypto";
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { codecNamed, codecs } from "#packfs/codecs/table";
import { DirectoryDestination } from "#packfs/transfer/formats/destination";
import { Input } from "#packfs/transfer/formats/input";
import { formatNamed, formatOf, sourcesAt } from "#packfs/transfer/formats/table";

export const FIXTURES = join(__dirname, "../fixtures/hadoop");

export interface File {
  path: Buffer;
  content: Buffer;
  [attribute: string]: unknown;
}

export interface ExportOptions {
  format: string;
  codec?: string;
  mode?: string;
  splitSizeBytes?: number;
  [option: string]: unknown;
}

const compressing = codecs.map(({ name }) => name).filter((name) => name !== "none");

/** Every format, mode and codec that can be written. */
export const EXPORTS: ExportOptions[] = [
  { format: "sequencefile", mode: "none" },
  ...["record", "block"].flatMap((mode) => compressing.map((codec) => ({ format: "sequencefile", mode, codec }))),
  ...["none", ...compressing.filter((name) => name !== "bzip2")].map((codec) => ({ format: "rcfile", codec })),
  ...["none", "snappy", "deflate", "bzip2", "zstd"].map((codec) => ({ format: "avro", codec })),
  { format: "har" },
];

export const labelOf = ({ format, mode, codec }: ExportOptions) => [format, mode, codec].filter(Boolean).join("-");

/** Incompressible, and the same for the same seed. */
export function noise(sizeBytes: number, seed = 0): Buffer {
  return createCipheriv("aes-128-ctr", Buffer.alloc(16, seed), Buffer.alloc(16)).update(Buffer.alloc(sizeBytes));
}

/** Sizes around the vint and chunk boundaries, chunks that grow when compressed, odd names, two HAR index ranges. */
export function sampleFiles(): File[] {
  const sizes = [0, 1, 123, 124, 127, 128, 255, 256, 65_535, 65_536, 218_418, 218_419, 1_100_000];
  const files: [string, Buffer][] = [
    ["noise.bin", noise(530_000)],
    ["docs/résumé 日本語 😀.txt", Buffer.from("unicode")],
    ["docs/a+b 100%~*!'().txt", Buffer.from("escapes")],
    ...sizes.map((size): [string, Buffer] => [`sizes/${size}`, Buffer.alloc(size, noise(997, size))]),
    ...Array.from({ length: 1005 }, (_, n): [string, Buffer] => [`logs/${n % 7}/${n}.log`, noise(n % 200, n)]),
  ];
  return files.map(([path, content]) => ({ path: Buffer.from(path), content }));
}

export async function readAll(path: string, options = {}) {
  const files: File[] = [];
  const others = [];
  const reports: string[] = [];
  const report = (name, message) => reports.push(`${name}: ${message}`);
  const readOptions = { records: "files", maxBlockBytes: 1 << 26, report, ...options };
  for (const source of sourcesAt(path)) {
    const input = source.directoryFormat ? undefined : new Input(source.path);
    try {
      const format = (source.directoryFormat ?? formatOf(input)).load();
      const batches = input ? format.read(input, readOptions) : format.readDirectory(source.path, readOptions);
      for await (const batch of batches) {
        for (const entry of batch) {
          const pieces = [];
          for await (const piece of entry.content ?? []) pieces.push(piece);
          (entry.kind === "file" ? files : others).push({
            ...entry,
            path: Buffer.from(entry.path),
            content: Buffer.concat(pieces),
          });
        }
      }
    } finally {
      input?.close();
    }
  }
  return { files, others, reports };
}

/** Gives what was reported. Every third file's content arrives as a stream. */
export async function writeAll(files, directory: string, options: ExportOptions): Promise<string[]> {
  const { format, codec, splitSizeBytes = Number.POSITIVE_INFINITY, ...rest } = options;
  const entries = files.map(({ content, ...attributes }, index) => {
    if (!content) return attributes;
    const pieces = [content.subarray(0, 100), content.subarray(100)].map((piece) => Buffer.from(piece));
    return { kind: "file", sizeBytes: content.length, content: index % 3 ? pieces : pieces.values(), ...attributes };
  });
  const reports: string[] = [];
  const report = (name, message) => reports.push(`${name}: ${message}`);
  const destination = new DirectoryDestination(directory, splitSizeBytes);
  try {
    await formatNamed(format)
      .load()
      .write([entries], destination, { ...rest, codec: codec && codecNamed(codec), report });
  } catch (error) {
    destination.abandon();
    throw error;
  }
  destination.finish();
  return reports;
}

/** Name, length and SHA-256. */
export function rowsOf(files: File[]): string[] {
  return files.map(
    ({ path, content }) => `${path}\t${content.length}\t${createHash("sha256").update(content).digest("hex")}`,
  );
}

/** The records in the .tsv file beside `path`, as `rowsOf` gives them. */
export function expectedRows(path: string): string[] {
  const lines = readFileSync(`${path}.tsv`, "utf8").split("\n");
  return lines
    .filter((line) => line.startsWith('"'))
    .map((line) => {
      const [quotedKey, length, hash] = line.split("\t");
      const key = JSON.parse(quotedKey);
      return `${key.startsWith("hex:") ? Buffer.from(key.slice(4), "hex") : key}\t${length}\t${hash}`;
    });
}

/** Everything that has a .tsv file beside it. */
export function fixturesUnder(directory: string): string[] {
  const names = readdirSync(directory, { recursive: true, encoding: "utf8" }).filter((name) => name.endsWith(".tsv"));
  return names.sort().map((name) => join(directory, name.slice(0, -".tsv".length)));
}
