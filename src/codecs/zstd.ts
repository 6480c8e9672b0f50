import { lazy } from "../base/lazy";
import { KiB } from "../base/units";
import type { Codec } from "./codec";
import { checkFits, decodeInSteps } from "./output";

const DEFAULT_LEVEL = 3;
/** At best four bytes stand for a block of 128 KiB. A frame that claims more is not believed. */
const MAX_RATIO = 32_768;
const binding = lazy((): typeof import("zstd-napi/binding") => require("zstd-napi/binding"));
const compressor = lazy(() => new (binding().CCtx)());
const decompressor = lazy(() => new (binding().DCtx)());

/** On a block this small, tables a third of the default level's size are 8% faster for 0.5% more bytes. */
const SMALL_BLOCK_BYTES = 128 * KiB;
const SMALL_TABLE_BITS = 14;
const smallBlockCompressor = lazy(() => {
  const { CCtx, CParameter } = binding();
  const context = new CCtx();
  context.setParameter(CParameter.compressionLevel, DEFAULT_LEVEL);
  context.setParameter(CParameter.hashLog, SMALL_TABLE_BITS);
  context.setParameter(CParameter.chainLog, SMALL_TABLE_BITS);
  return context;
});

export const zstd: Codec = {
  id: 1,
  name: "zstd",
  levels: { min: 1, max: 22, default: DEFAULT_LEVEL },
  compress(plain, level = DEFAULT_LEVEL, room) {
    const boundBytes = binding().compressBound(plain.length);
    const packed = room && room.length >= boundBytes ? room : Buffer.allocUnsafe(boundBytes);
    const packedBytes =
      level === DEFAULT_LEVEL && plain.length <= SMALL_BLOCK_BYTES
        ? smallBlockCompressor().compress2(packed, plain)
        : compressor().compress(packed, plain, level);
    return packed.subarray(0, packedBytes);
  },
  decompress(packed, maxBytes) {
    const plainBytes = binding().getFrameContentSize(packed);
    const isOneSizedFrame = plainBytes !== null && binding().findFrameCompressedSize(packed) === packed.length;
    if (!isOneSizedFrame) return decompressFrames(packed, maxBytes);
    checkFits(plainBytes, Math.min(maxBytes, packed.length * MAX_RATIO));
    const plain = Buffer.allocUnsafe(plainBytes);
    return plain.subarray(0, decompressor().decompress(plain, packed));
  },
  decompressInto: (packed, target) => decompressor().decompress(target, packed),
};

function decompressFrames(packed: Buffer, maxBytes: number): Buffer {
  decompressor().reset(binding().ResetDirective.sessionOnly);
  return decodeInSteps(packed, maxBytes, (source, target) => {
    const [pendingBytes, producedBytes, consumedBytes] = decompressor().decompressStream(target, source);
    return { consumedBytes, producedBytes, finished: pendingBytes === 0 && consumedBytes === source.length };
  });
}
