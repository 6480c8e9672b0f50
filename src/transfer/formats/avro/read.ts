import { PackfsError } from "../../../base/errors";
import type { Temporaries } from "../../../base/memory";
import type { Batches, ReadOptions } from "../format";
import { type Blocks, fileEntry, readFiles, readLines } from "../hadoop/block-reader";
import { HEADER, readBounded, readHeaderBytes, readHeaderMarker, readMagic, readMarker } from "../hadoop/header";
import { explained, notFiles, quoted } from "../hadoop/messages";
import type { Input } from "../input";
import { AVRO_CODECS, decompressBlock } from "./compression";
import { MAGIC, readCount, readItems } from "./encoding";
import { type Field, parseSchema, type Schema, typeOf } from "./schema";
import { Values } from "./values";

const BLOCK = "a block";
const USUAL_NAME = /^(file_?name|(file_?)?path|name|key)$/i;
const USUAL_CONTENT = /^(contents?|data|body|value)$/i;
const EMPTY: Buffer = Buffer.alloc(0);

export function read(input: Input, options: ReadOptions): Batches {
  const { schema, codec, marker } = explained(input, () => readHeader(input));
  const { maxBlockBytes, report } = options;
  const fields = schema.type === "record" ? schema.fields : [];

  function blocksOf<Row>(readRow: (values: Values) => Row): Blocks<Row> {
    function* rowsOf(values: Values, count: number): Generator<Row> {
      for (let row = 0; row < count; row++) yield readRow(values);
      values.expectEnd();
    }
    function next(temporaries: Temporaries): Promise<Iterable<Row>> {
      const count = readCount(input, BLOCK);
      const stored = readBounded(input, readCount(input, BLOCK), maxBlockBytes, BLOCK);
      readMarker(input, marker);
      return decompressBlock(codec, stored, maxBlockBytes, temporaries).then((plain) =>
        rowsOf(new Values(plain, maxBlockBytes), count),
      );
    }
    return { input, decodesOffThread: codec.codec.decompressOffThread !== undefined, next };
  }

  function chosenField(name: string | undefined): Field | undefined {
    const field = fields.find((candidate) => candidate.name === name);
    if (field || name === undefined) return field;
    throw new PackfsError(`${input.name} has no field ${quoted(name)}. It holds ${describe(schema)}.`);
  }

  const chosenContent = chosenField(options.contentField);
  if (options.records === "lines") {
    const readLine = (values: Values) =>
      chosenContent ? readPair(values, fields, undefined, chosenContent)[1] : values.plain(schema);
    return readLines(blocksOf(readLine), (line) => line, report);
  }
  const chosenName = chosenField(options.nameField);
  const free = fields.filter((field) => field !== chosenName && field !== chosenContent);
  const name = chosenName ?? likeliestField(free, "string", USUAL_NAME);
  const content = chosenContent ?? likeliestField(free, "bytes", USUAL_CONTENT);
  if (!name || !content) {
    throw notFiles(
      input,
      describe(schema),
      fields.length > 1 ? ", or choose a --name-field and a --content-field" : "",
    );
  }
  const others = fields.filter((field) => field !== name && field !== content).map((field) => field.name);
  if (others.length > 0) {
    const taken = `names come from ${quoted(name.name)} and contents from ${quoted(content.name)}`;
    report(Buffer.from(input.name), `${taken}; left out: ${quoted(others.join(", "))}`);
  }
  return readFiles(
    blocksOf((values) => readPair(values, fields, name, content)),
    ([path, bytes]) => fileEntry(path, bytes),
  );
}

function readPair(values: Values, fields: Field[], name: Field | undefined, content: Field): [Buffer, Buffer] {
  const pair: [Buffer, Buffer] = [EMPTY, EMPTY];
  for (const field of fields) {
    if (field !== name && field !== content) values.skip(field.schema);
    else {
      const bytes = values.plain(field.schema);
      if (field === name) pair[0] = bytes;
      if (field === content) pair[1] = bytes;
    }
  }
  return pair;
}

function likeliestField(fields: Field[], type: Schema["type"], usualName: RegExp): Field | undefined {
  const candidates = fields.filter((field) => typeOf(field.schema) === type);
  return candidates.find((field) => usualName.test(field.name)) ?? candidates[0];
}

function describe(schema: Schema): string {
  if (schema.type !== "record") return `Avro values of type ${typeOf(schema)}`;
  return `Avro records of ${quoted(schema.fields.map((field) => `${field.name}: ${typeOf(field.schema)}`).join(", "))}`;
}

function readHeader(input: Input) {
  readMagic(input, MAGIC, "Avro");
  const metadata = new Map<string, string>();
  const readString = () => readHeaderBytes(input, readCount(input, HEADER)).toString();
  readItems(input, () => metadata.set(readString(), readString()), HEADER);
  const marker = readHeaderMarker(input);
  const codecName = metadata.get("avro.codec") ?? "null";
  const codec = AVRO_CODECS.find(({ avroName }) => avroName === codecName);
  if (!codec) {
    throw new PackfsError(
      `${input.name} is compressed with ${quoted(codecName)}, which packfs cannot read. ` +
        `Rewrite it with "avro-tools recodec" and one of: ${AVRO_CODECS.map(({ avroName }) => avroName).join(", ")}.`,
    );
  }
  return { schema: parseSchema(metadata.get("avro.schema") ?? ""), codec, marker };
}
