// What SequenceFiles and RCFiles share: the end of the header, and the sync marks between records.
import { PackfsError } from "../../../base/errors";
import { MiB } from "../../../base/units";
import { checkFits } from "../../../codecs/output";
import type { Builder } from "../builder";
import type { Input } from "../input";
import { Compression } from "./compression";
import { MARKER_BYTES } from "./parts";
import { readVint, writeText } from "./vint";

export const SEQUENCE_MAGIC = Buffer.from("SEQ\x06");
export const SYNC_ESCAPE = Buffer.from([0xff, 0xff, 0xff, 0xff]);
const MAX_HEADER_BYTES = 16 * MiB;
export const HEADER = "a header";

export interface HeaderEnd {
  compression: Compression | undefined;
  metadata: Map<string, string>;
  marker: Buffer;
}

export interface SequenceHeader extends HeaderEnd {
  keyClass: string;
  valueClass: string;
  isBlockCompressed: boolean;
}

export function readMagic(input: Input, magic: Buffer, formatName: string): void {
  const found = input.read(magic.length, HEADER);
  if (found.equals(magic)) return;
  throw new PackfsError(
    `${input.name} is not version ${magic.at(-1)} of ${formatName}, which is the one that packfs reads. ` +
      "If it is an older one, have Hadoop rewrite it.",
  );
}

export function readSequenceHeader(input: Input): SequenceHeader {
  readMagic(input, SEQUENCE_MAGIC, "SequenceFile");
  const keyClass = readString(input);
  const valueClass = readString(input);
  const isCompressed = readFlag(input);
  const isBlockCompressed = readFlag(input);
  return { keyClass, valueClass, isBlockCompressed, ...readHeaderEnd(input, isCompressed) };
}

export function readFlag(input: Input): boolean {
  const flag = input.readByte(HEADER);
  if (flag > 1) throw new Error(`a flag in the header is ${flag}`);
  return flag === 1;
}

export function readHeaderEnd(input: Input, isCompressed: boolean): HeaderEnd {
  const compression = isCompressed ? Compression.forReading(readString(input), input.name) : undefined;
  const metadata = new Map<string, string>();
  const pairCount = input.readInt32BE(HEADER);
  if (pairCount < 0) throw new Error(`the header has ${pairCount} metadata pairs`);
  for (let pair = 0; pair < pairCount; pair++) metadata.set(readString(input), readString(input));
  return { compression, metadata, marker: readHeaderMarker(input) };
}

/** A copy, since it outlives the input's buffer. */
export function readHeaderMarker(input: Input): Buffer {
  return Buffer.from(input.read(MARKER_BYTES, HEADER));
}

export function writeHeaderEnd(target: Builder, { compression, metadata, marker }: HeaderEnd): Buffer {
  if (compression) writeText(target, compression.className);
  target.int32(metadata.size);
  for (const [name, value] of metadata) writeText(writeText(target, name), value);
  return target.bytes(marker).finish();
}

/** Steps over a sync mark if one comes next, and tells whether it did. */
export function readSync(input: Input, marker: Buffer): boolean {
  if (!input.peek(SYNC_ESCAPE.length).equals(SYNC_ESCAPE)) return false;
  input.read(SYNC_ESCAPE.length);
  readMarker(input, marker);
  return true;
}

export function readMarker(input: Input, marker: Buffer): void {
  if (!input.read(MARKER_BYTES, "a sync mark").equals(marker)) throw new Error("a sync mark differs from the header's");
}

/** Bytes whose length the file declares. In a file too short to hold them, that is the likelier cause and is named. */
export function readBounded(input: Input, lengthBytes: number, maxBytes: number, what: string): Buffer {
  if (input.offset + lengthBytes <= (input.sizeBytes ?? Number.POSITIVE_INFINITY)) checkFits(lengthBytes, maxBytes);
  return input.read(lengthBytes, what);
}

export function readHeaderBytes(input: Input, lengthBytes: number): Buffer {
  checkFits(input.offset, MAX_HEADER_BYTES);
  return readBounded(input, lengthBytes, MAX_HEADER_BYTES, HEADER);
}

function readString(input: Input): string {
  return readHeaderBytes(input, readVint(input, HEADER)).toString();
}
