import { crc32 } from "../../../base/crc32";
import type { Temporaries } from "../../../base/memory";
import { bzip2 } from "../../../codecs/bzip2";
import type { Codec } from "../../../codecs/codec";
import { rawDeflate } from "../../../codecs/deflate";
import { snappy } from "../../../codecs/snappy";
import { none } from "../../../codecs/table";
import { zstd } from "../../../codecs/zstd";
import { Builder } from "../builder";
import { compressSoon } from "../hadoop/compression";

const CRC_BYTES = 4;

export interface AvroCodec {
  avroName: string;
  /** In the table of codecs. */
  name: string;
  codec: Omit<Codec, "id" | "name">;
}

export const AVRO_CODECS: readonly AvroCodec[] = [
  { avroName: "null", name: "none", codec: none },
  { avroName: "snappy", name: "snappy", codec: snappy },
  { avroName: "deflate", name: "deflate", codec: rawDeflate },
  { avroName: "bzip2", name: "bzip2", codec: bzip2 },
  { avroName: "zstandard", name: "zstd", codec: zstd },
];

export async function compressBlock(
  { codec }: AvroCodec,
  plain: Buffer,
  level: number | undefined,
  temporaries: Temporaries,
): Promise<Buffer[]> {
  const packed = await compressSoon(codec, plain, level, temporaries);
  return codec === snappy ? [packed, checksum(plain)] : [packed];
}

export async function decompressBlock(
  { codec }: AvroCodec,
  stored: Buffer,
  maxBytes: number,
  temporaries: Temporaries,
): Promise<Buffer> {
  if (codec !== snappy) return codec.decompress(stored, maxBytes);
  const plain = await snappy.decompressOffThread(stored.subarray(0, -CRC_BYTES), maxBytes);
  if (!checksum(plain).equals(stored.subarray(-CRC_BYTES))) throw new Error("a block fails its checksum");
  return temporaries.add(plain);
}

function checksum(plain: Buffer): Buffer {
  return new Builder(CRC_BYTES).int32(crc32(plain) | 0).finish();
}
