// Containers, journals and snapshots are runs of frames; docs/format.md gives the bytes.
// The header's checksum covers where the frame lies, so a frame that was moved, copied from another store or
// stored as a file's content is never taken for a real one. No length is used before that checksum holds.

import { copyBytes } from "../base/copy";
import { crc32 } from "../base/crc32";
import { GiB } from "../base/units";
import type { Codec } from "../codecs/codec";
import { codecWithId, none } from "../codecs/table";
import type { DiskFile } from "./disk";

export const FrameType = { block: 1, batch: 2, snapshot: 3 } as const;
export type FrameType = (typeof FrameType)[keyof typeof FrameType];

export const FRAME_MARKER = Buffer.from([0x89, 0x50, 0x4b, 0x46]);
export const FRAME_HEADER_BYTES = 22;
const MAX_FRAME_BYTES = GiB;
const HEADER_CHECKSUM_AT = 18;

/** The file that a run of frames belongs to. */
export interface FrameFile {
  readonly storeId: Buffer;
  readonly type: FrameType;
  readonly number: number;
}

export interface Payload {
  readonly codecId: number;
  readonly plainBytes: number;
  readonly packed: Buffer;
  readonly checksum: number;
}

export interface FrameHeader {
  readonly codecId: number;
  readonly plainBytes: number;
  /** With the header. */
  readonly frameBytes: number;
  readonly payloadChecksum: number;
  readonly checksum: number;
}

export interface Frame {
  readonly header: FrameHeader;
  readonly bytes: Buffer;
}

/** What does not shrink is stored raw. */
export function packPayload(plain: Buffer, codec: Codec, level: number | undefined, room?: Buffer): Payload {
  const compressed = codec.compress(plain, level, room);
  const [codecId, packed] = compressed.length < plain.length ? [codec.id, compressed] : [none.id, plain];
  return { codecId, plainBytes: plain.length, packed, checksum: crc32(packed) };
}

const checked = Buffer.alloc(16 + 8 + 8 + HEADER_CHECKSUM_AT);
const afterId = checked.subarray(16);

/** What a header's checksum covers after the store's id. Valid until the next call. */
export function checkedAfterId(file: FrameFile, offset: number, header: Buffer): Buffer {
  checked.writeUIntLE(file.number, 16, 6);
  checked.writeUIntLE(offset, 24, 6);
  header.copy(checked, 32, 0, HEADER_CHECKSUM_AT);
  return afterId;
}

function headerChecksum(file: FrameFile, offset: number, header: Buffer): number {
  checked.set(file.storeId, 0);
  checkedAfterId(file, offset, header);
  return crc32(checked);
}

export function encodeFrame(file: FrameFile, offset: number, payload: Payload): Buffer {
  if (payload.plainBytes > MAX_FRAME_BYTES) throw new RangeError(`a frame of ${payload.plainBytes} bytes is too large`);
  // Not from the shared pool, so that it can be freed once it is written.
  const frame = Buffer.allocUnsafeSlow(FRAME_HEADER_BYTES + payload.packed.length);
  frame.set(FRAME_MARKER, 0);
  frame[4] = file.type;
  frame[5] = payload.codecId;
  frame.writeUInt32LE(payload.packed.length, 6);
  frame.writeUInt32LE(payload.plainBytes, 10);
  frame.writeUInt32LE(payload.checksum, 14);
  frame.writeUInt32LE(headerChecksum(file, offset, frame), HEADER_CHECKSUM_AT);
  copyBytes(payload.packed, frame, FRAME_HEADER_BYTES);
  return frame;
}

/** The header at the start of `bytes`, if it is intact and belongs at `offset` of `file`. */
export function parseHeader(file: FrameFile, offset: number, bytes: Buffer): FrameHeader | undefined {
  if (bytes.length < FRAME_HEADER_BYTES || bytes[4] !== file.type) return undefined;
  const checksum = bytes.readUInt32LE(HEADER_CHECKSUM_AT);
  if (checksum !== headerChecksum(file, offset, bytes)) return undefined;
  const packedBytes = bytes.readUInt32LE(6);
  const plainBytes = bytes.readUInt32LE(10);
  if (packedBytes > plainBytes || plainBytes > MAX_FRAME_BYTES) return undefined;
  const frameBytes = FRAME_HEADER_BYTES + packedBytes;
  return { codecId: bytes[5] as number, plainBytes, frameBytes, payloadChecksum: bytes.readUInt32LE(14), checksum };
}

/** The frame that `bytes` holds, if all of it is intact. */
export function parseFrame(file: FrameFile, offset: number, bytes: Buffer): Frame | undefined {
  const header = parseHeader(file, offset, bytes);
  if (header?.frameBytes !== bytes.length) return undefined;
  return crc32(bytes.subarray(FRAME_HEADER_BYTES)) === header.payloadChecksum ? { header, bytes } : undefined;
}

export function readHeader(source: DiskFile, file: FrameFile, offset: number): FrameHeader | undefined {
  const bytes = Buffer.allocUnsafe(FRAME_HEADER_BYTES);
  return source.read(bytes, offset) === bytes.length ? parseHeader(file, offset, bytes) : undefined;
}

export function readFrame(source: DiskFile, file: FrameFile, offset: number): Frame | undefined {
  const header = readHeader(source, file, offset);
  if (!header) return undefined;
  const bytes = Buffer.allocUnsafe(header.frameBytes);
  return source.read(bytes, offset) === bytes.length ? parseFrame(file, offset, bytes) : undefined;
}

/** Decompresses a frame into the start of `target`, and gives that part. */
export function unpackFrame({ header, bytes }: Frame, target: Buffer = Buffer.allocUnsafe(header.plainBytes)): Buffer {
  const codec = codecWithId(header.codecId);
  if (!codec) throw new Error(`a frame names the unknown codec ${header.codecId}`);
  const packed = bytes.subarray(FRAME_HEADER_BYTES);
  const plain = target.subarray(0, header.plainBytes);
  const length = codec.decompressInto?.(packed, plain) ?? codec.decompress(packed, plain.length).copy(plain);
  if (length !== header.plainBytes) throw new Error(`a frame of ${header.plainBytes} bytes gave ${length}`);
  return plain;
}
