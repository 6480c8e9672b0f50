import type { Temporaries } from "../../../base/memory";
import { KiB } from "../../../base/units";
import type { Batches, ReadOptions } from "../format";
import { type Blocks, fileEntry, linesFileName, readFiles, readLines } from "../hadoop/block-reader";
import type { Compression } from "../hadoop/compression";
import { Cursor } from "../hadoop/cursor";
import { readBounded, readSequenceHeader, readSync, type SequenceHeader } from "../hadoop/header";
import { explained, notFiles, quoted } from "../hadoop/messages";
import { readVint } from "../hadoop/vint";
import type { Input } from "../input";
import { BYTES, LONG, TEXT, writableOf } from "./writables";

/** Where the file has no blocks, records are taken in runs of about this size. */
const RUN_BYTES = 128 * KiB;
const TAB = Buffer.from("\t");
const RECORD = "a record";
const BLOCK = "a block";

/** Still serialized. */
type Pair = [key: Buffer, value: Buffer];

export function read(input: Input, { records, maxBlockBytes, report }: ReadOptions): Batches {
  const header = explained(input, () => readSequenceHeader(input));
  const { keyClass, valueClass } = header;
  const blocks = (header.isBlockCompressed ? compressedBlocks : runsOfRecords)(input, header, maxBlockBytes);
  const keys = writableOf(keyClass);
  const { payload, text } = writableOf(valueClass);
  // Flume keys each event by its time of arrival, and MapReduce each line by its offset. Neither belongs in the line.
  const isLog = keyClass === LONG && (valueClass === TEXT || valueClass === BYTES);
  if (records === "files") {
    if (!keys.payload || !payload) {
      throw notFiles(input, `keys of class ${quoted(keyClass)} and values of class ${quoted(valueClass)}`);
    }
    if (isLog)
      report(Buffer.from(input.name), "each record is a file named by a number; for a log, try --records lines");
    return readFiles(blocks, ([key, value]) => fileEntry(keys.text(key), payload(value)));
  }
  if (isLog) report(linesFileName(input), "holds the values alone: the LongWritable keys were left out");
  const toLine = ([key, value]: Pair) => {
    const keyText = keys.text(key);
    return isLog || keyText.length === 0 ? text(value) : Buffer.concat([keyText, TAB, text(value)]);
  };
  return readLines(blocks, toLine, report);
}

function runsOfRecords(input: Input, { marker, compression }: SequenceHeader, maxBytes: number): Blocks<Pair> {
  function next(): Iterable<Pair> {
    const pairs: Pair[] = [];
    for (const end = input.offset + RUN_BYTES; input.offset < end && !input.atEnd();) {
      if (readSync(input, marker)) continue;
      const recordBytes = input.readInt32BE(RECORD);
      const keyBytes = input.readInt32BE(RECORD);
      const record = new Cursor(readBounded(input, recordBytes, maxBytes, RECORD));
      pairs.push([record.read(keyBytes), record.read(record.leftBytes)]);
    }
    return compression ? withPlainValues(pairs, compression, maxBytes) : pairs;
  }
  return { input, decodesOffThread: false, next };
}

function* withPlainValues(pairs: Pair[], compression: Compression, maxBytes: number): Generator<Pair> {
  for (const [key, value] of pairs) yield [key, compression.decompress(value, maxBytes)];
}

function compressedBlocks(input: Input, { marker, compression }: SequenceHeader, maxBytes: number): Blocks<Pair> {
  if (!compression) throw input.damaged("the header announces compressed blocks but no codec", 0);
  const next = (temporaries: Temporaries) => {
    if (!readSync(input, marker)) {
      input.readInt32BE(BLOCK);
      throw new Error("a block has no sync mark");
    }
    const count = readVint(input, BLOCK);
    const streams = Array.from({ length: 4 }, () => readBounded(input, readVint(input, BLOCK), maxBytes, BLOCK));
    const buffers = Promise.all(streams.map((stream) => compression.decompressSoon(stream, maxBytes, temporaries)));
    return buffers.then((plain) => pairsOfBlock(count, plain));
  };
  return { input, decodesOffThread: compression.decompressesOffThread, next };
}

function* pairsOfBlock(count: number, buffers: Buffer[]): Generator<Pair> {
  const cursors = buffers.map((buffer) => new Cursor(buffer));
  const [keyLengths, keys, valueLengths, values] = cursors as [Cursor, Cursor, Cursor, Cursor];
  for (let record = 0; record < count; record++) {
    yield [keys.read(readVint(keyLengths)), values.read(readVint(valueLengths))];
  }
  for (const cursor of cursors) cursor.expectEnd();
}
