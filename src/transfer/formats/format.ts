// What a foreign format's module provides. Entries travel in batches, so that a tiny record costs no promise.
import { MiB } from "../../base/units";
import type { Codec } from "../../codecs/codec";
import type { Entry, Report } from "../entry";
import type { Destination } from "./destination";
import type { Input } from "./input";

/**
 * Entries in order, a bounded number at a time. The taker drains each entry's content, in order, before it asks for
 * the next batch, and copies what it keeps: their memory may then be reused or freed.
 * A small file's content is a plain array, which `Array.isArray` finds and which needs no `await`.
 */
export type Batches = Iterable<Entry[]> | AsyncIterable<Entry[]>;

export type CompressionMode = "none" | "record" | "block";

/** The fields of an Avro record that hold a file, where the user has chosen them. */
export interface FieldNames {
  nameField?: string;
  contentField?: string;
}

export interface ReadOptions extends FieldNames {
  /** "files": each record is a file. "lines": each input is one text file named after it, a record to a line. */
  records: "files" | "lines";
  /** No block or record may expand to more than this in memory. */
  maxBlockBytes: number;
  report: Report;
}

/** What the user left out is absent, and the format picks its own default. */
export interface WriteOptions extends FieldNames {
  codec?: Codec;
  /** Not yet checked against the codec: pass it through `levelFor`. */
  level?: number;
  mode?: CompressionMode;
  report: Report;
}

/** Damage and truncation are thrown as `PackfsError`s that name the place: see `Input.damaged`. */
export interface Format {
  /** Of a format that is one file. The caller closes `input`. */
  read?(input: Input, options: ReadOptions): Batches;
  /** Of a format that is a directory. */
  readDirectory?(path: string, options: ReadOptions): Batches;
  /**
   * Takes entries of every kind and reports what it cannot carry. It refuses unsuitable options with a `UsageError`
   * before it opens an output. It closes each output that it opens; the caller finishes or abandons `destination`.
   * The pieces of content that is not an array become its own, to keep or free.
   */
  write(batches: Batches, destination: Destination, options: WriteOptions): Promise<void>;
}

/** A reader ends a batch at either bound, and streams a file that is larger than the second. */
export const BATCH_ENTRIES = 1024;
export const BATCH_BYTES = MiB;

/** A file's bytes in one buffer, for a format that needs them so. Only streamed content gives a promise. */
export function wholeContent({ content = [] }: Entry): Buffer | Promise<Buffer> {
  if (Array.isArray(content)) return content.length === 1 ? content[0] : Buffer.concat(content);
  return (async () => {
    const pieces: Buffer[] = [];
    for await (const piece of content) pieces.push(piece);
    return Buffer.concat(pieces);
  })();
}
