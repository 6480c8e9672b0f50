// How Hadoop's codec classes wrap our codecs. Each stream starts from fresh state.
import { PackfsError } from "../../../base/errors";
import { free, type Temporaries } from "../../../base/memory";
import type { Codec } from "../../../codecs/codec";
import { checkFits } from "../../../codecs/output";
import { joinSnappy, snappy, snappyPlainBytes } from "../../../codecs/snappy";
import { codecNamed, levelFor } from "../../../codecs/table";
import { Builder } from "../builder";
import { Cursor } from "./cursor";
import { quoted } from "./messages";

interface CodecClass {
  codec: string;
  className: string;
  /**
   * Present where the stream is framed: groups of an i32 plain size, then chunks of an i32 size and raw codec output.
   * A chunk must fit the reader's buffer even if it grows, so this limits its input as Hadoop does.
   */
  chunkBytes?: number;
}

/** Hadoop's core-default.xml gives LZO a buffer of 64 KiB, where Snappy and LZ4 have 256 KiB. */
const LZO_CHUNK_BYTES = 61_373;
const PACKAGE = "org.apache.hadoop.io.compress";
/** The first class of a codec is the one that we write. */
const CLASSES: readonly CodecClass[] = [
  { codec: "snappy", className: `${PACKAGE}.SnappyCodec`, chunkBytes: 218_422 },
  { codec: "deflate", className: `${PACKAGE}.DefaultCodec` },
  { codec: "deflate", className: `${PACKAGE}.DeflateCodec` },
  { codec: "gzip", className: `${PACKAGE}.GzipCodec` },
  { codec: "bzip2", className: `${PACKAGE}.BZip2Codec` },
  { codec: "zstd", className: `${PACKAGE}.ZStandardCodec` },
  { codec: "lz4", className: `${PACKAGE}.Lz4Codec`, chunkBytes: 261_100 },
  { codec: "lzo", className: "com.hadoop.compression.lzo.LzoCodec", chunkBytes: LZO_CHUNK_BYTES },
  { codec: "lzo", className: `${PACKAGE}.LzoCodec`, chunkBytes: LZO_CHUNK_BYTES },
];
/** Below this, a trip to the thread pool costs more than it saves. */
const MIN_OFF_THREAD_BYTES = 16_384;
const EMPTY_GROUP = Buffer.alloc(4);

export async function compressSoon(
  codec: Pick<Codec, "compress" | "compressOffThread">,
  plain: Buffer,
  level: number | undefined,
  temporaries: Temporaries,
): Promise<Buffer> {
  if (!codec.compressOffThread || plain.length < MIN_OFF_THREAD_BYTES) return codec.compress(plain, level);
  return temporaries.add(await codec.compressOffThread(plain, level));
}

export class Compression {
  readonly className: string;
  /** Whether `decompressSoon` leaves the calling thread free. */
  readonly decompressesOffThread: boolean;
  private readonly codec: Codec;
  private readonly chunkBytes: number | undefined;

  private constructor(
    { codec, className, chunkBytes }: CodecClass,
    private readonly level?: number,
  ) {
    this.codec = codecNamed(codec);
    this.className = className;
    this.chunkBytes = chunkBytes;
    this.decompressesOffThread = this.codec === snappy;
  }

  /** Undefined for the codec `none`. */
  static forWriting(codec: Codec, level: number | undefined): Compression | undefined {
    const checkedLevel = levelFor(codec, level);
    const known = CLASSES.find((candidate) => candidate.codec === codec.name);
    return known && new Compression(known, checkedLevel);
  }

  static forReading(className: string, inputName: string): Compression {
    const known = CLASSES.find((candidate) => candidate.className === className);
    if (known) return new Compression(known);
    throw new PackfsError(
      `${inputName} is compressed with ${quoted(className)}, which packfs cannot read. ` +
        `Have Hadoop rewrite it with one of: ${[...new Set(CLASSES.map(({ codec }) => codec))].join(", ")}.`,
    );
  }

  /** The stream, in pieces. */
  compress(plain: Buffer): Buffer[] {
    const chunks = this.chunksOf(plain);
    return this.frame(
      chunks,
      chunks.map((chunk) => this.codec.compress(chunk, this.level)),
    );
  }

  async compressSoon(plain: Buffer, temporaries: Temporaries): Promise<Buffer[]> {
    const chunks = this.chunksOf(plain);
    const packed = chunks.map((chunk) => compressSoon(this.codec, chunk, this.level, temporaries));
    return this.frame(chunks, await Promise.all(packed));
  }

  decompress(stream: Buffer, maxBytes: number): Buffer {
    if (this.chunkBytes === undefined) return this.codec.decompress(stream, maxBytes);
    if (this.codec === snappy) return snappy.decompress(unframeSnappy(stream, maxBytes), maxBytes);
    const plain = new Builder();
    forEachChunk(stream, maxBytes, (chunk, leftBytes) => {
      const piece = this.codec.decompress(chunk, leftBytes);
      plain.bytes(piece);
      return piece.length;
    });
    return plain.finish();
  }

  async decompressSoon(stream: Buffer, maxBytes: number, temporaries: Temporaries): Promise<Buffer> {
    if (this.codec !== snappy || stream.length < MIN_OFF_THREAD_BYTES) return this.decompress(stream, maxBytes);
    const joined = unframeSnappy(stream, maxBytes);
    const plain = await snappy.decompressOffThread(joined, maxBytes);
    // A lone chunk is still a part of `stream`, which `free` leaves alone.
    free(joined);
    return temporaries.add(plain);
  }

  private chunksOf(plain: Buffer): Buffer[] {
    if (this.chunkBytes === undefined) return [plain];
    const chunks: Buffer[] = [];
    for (let at = 0; at < plain.length; at += this.chunkBytes) chunks.push(plain.subarray(at, at + this.chunkBytes));
    return chunks;
  }

  /** One chunk to a group, which every reader accepts. */
  private frame(chunks: Buffer[], packed: Buffer[]): Buffer[] {
    if (this.chunkBytes === undefined) return packed;
    if (chunks.length === 0) return [EMPTY_GROUP];
    return packed.flatMap((bytes, index) => {
      const sizes = new Builder(8).int32((chunks[index] as Buffer).length).int32(bytes.length);
      return [sizes.finish(), bytes];
    });
  }
}

/** `visit` gives the plain size of the chunk. */
function forEachChunk(stream: Buffer, maxBytes: number, visit: (chunk: Buffer, leftBytes: number) => number): void {
  const cursor = new Cursor(stream);
  for (let plainBytes = 0; cursor.leftBytes > 0;) {
    let leftBytes = cursor.readInt32BE();
    if (leftBytes === 0) return;
    plainBytes += leftBytes;
    checkFits(plainBytes, maxBytes);
    while (leftBytes > 0) leftBytes -= visit(cursor.read(cursor.readInt32BE()), leftBytes);
    if (leftBytes < 0) throw new Error("compressed chunks do not add up to their declared size");
  }
}

/** As one raw stream, the chunks decompress in one call into one buffer, with no copy of the output. */
function unframeSnappy(stream: Buffer, maxBytes: number): Buffer {
  const chunks: Buffer[] = [];
  forEachChunk(stream, maxBytes, (chunk) => {
    const plainBytes = snappyPlainBytes(chunk);
    if (plainBytes > 0) chunks.push(chunk);
    return plainBytes;
  });
  return joinSnappy(chunks);
}
