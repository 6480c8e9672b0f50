// Turns a file made of blocks of records into entries: a file for each record, or one file with a line for each.
// Invariant: every record before a damaged block is delivered before the error.
import { basename } from "node:path";
import { Temporaries } from "../../../base/memory";
import { MiB } from "../../../base/units";
import type { Entry, Report } from "../../entry";
import { Builder } from "../builder";
import { BATCH_BYTES, BATCH_ENTRIES } from "../format";
import type { Input } from "../input";
import { explain } from "./messages";

const MAX_BLOCKS_AHEAD = 4;
/** Counted as stored. A block larger than this has no other behind it. */
const MAX_BYTES_AHEAD = 2 * MiB;
const NEWLINE = 0x0a;
const ESCAPED_NEWLINE = Buffer.from("\\n");

export interface Blocks<Row> {
  input: Input;
  /** Only then does reading ahead gain anything. */
  decodesOffThread: boolean;
  /** Takes the next block's bytes from the input at once, and decodes them now or soon. `temporaries` outlive its rows. */
  next(temporaries: Temporaries): Iterable<Row> | Promise<Iterable<Row>>;
}

export function fileEntry(path: Buffer, content: Buffer): Entry {
  return { path, kind: "file", sizeBytes: content.length, content: [content] };
}

export function readFiles<Row>(blocks: Blocks<Row>, toEntry: (row: Row) => Entry): AsyncIterable<Entry[]> {
  return batchesOf(blocks, toEntry, (entry) => entry.sizeBytes ?? 0);
}

export function linesFileName(input: Input): Buffer {
  return Buffer.from(`${basename(input.name)}.txt`);
}

export function readLines<Row>(blocks: Blocks<Row>, toLine: (row: Row) => Buffer, report: Report): Entry[][] {
  const path = linesFileName(blocks.input);
  async function* content(): AsyncGenerator<Buffer> {
    let escapedCount = 0;
    for await (const lines of batchesOf(blocks, toLine, (line) => line.length)) {
      const text = new Builder();
      for (const line of lines) if (appendLine(text, line)) escapedCount++;
      yield text.finish();
    }
    if (escapedCount > 0) report(path, `line breaks inside ${escapedCount} of its records were written as \\n`);
  }
  return [[{ path, kind: "file", content: content() }]];
}

/** Tells whether the record had a line break before its end. */
function appendLine(text: Builder, record: Buffer): boolean {
  let start = 0;
  let end = record.indexOf(NEWLINE);
  for (; end >= 0 && end < record.length - 1; end = record.indexOf(NEWLINE, start)) {
    text.bytes(record.subarray(start, end)).bytes(ESCAPED_NEWLINE);
    start = end + 1;
  }
  text.bytes(record.subarray(start, end < 0 ? record.length : end)).byte(NEWLINE);
  return start > 0;
}

async function* batchesOf<Row, Item>(
  blocks: Blocks<Row>,
  toItem: (row: Row) => Item,
  sizeBytesOf: (item: Item) => number,
): AsyncGenerator<Item[]> {
  for (const { offset, rows, temporaries } of readAhead(blocks)) {
    let batch: Item[] = [];
    let batchBytes = 0;
    try {
      for (const row of await rows) {
        const item = toItem(row);
        batchBytes += sizeBytesOf(item);
        if (batch.push(item) < BATCH_ENTRIES && batchBytes < BATCH_BYTES) continue;
        yield batch;
        batch = [];
        batchBytes = 0;
      }
    } catch (error) {
      throw explain(error, blocks.input, offset);
    }
    if (batch.length > 0) yield batch;
    temporaries.free();
  }
}

interface Pending<Row> {
  offset: number;
  rows: Promise<Iterable<Row>>;
  temporaries: Temporaries;
}

function* readAhead<Row>({ input, decodesOffThread, next }: Blocks<Row>): Generator<Pending<Row>> {
  const pending: Pending<Row>[] = [];
  const maxPending = decodesOffThread ? MAX_BLOCKS_AHEAD : 1;
  let temporaries = new Temporaries();
  // Only this block and those before it can lie in a buffer that is spent by now.
  input.onSpent = (buffer) => temporaries.add(buffer);
  for (let hasFailed = false; !hasFailed && !input.atEnd();) {
    const { offset } = input;
    let rows: Promise<Iterable<Row>>;
    try {
      rows = Promise.resolve(next(temporaries));
    } catch (error) {
      rows = Promise.reject(error);
      hasFailed = true;
    }
    // The failure is raised when this block's turn comes, which may be never.
    rows.catch(() => {});
    pending.push({ offset, rows, temporaries });
    temporaries = new Temporaries();
    while (pending[0] && (pending.length >= maxPending || input.offset - pending[0].offset > MAX_BYTES_AHEAD)) {
      yield pending.shift() as Pending<Row>;
    }
  }
  yield* pending;
}
