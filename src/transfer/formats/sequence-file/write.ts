import { UsageError } from "../../../base/errors";
import type { Temporaries } from "../../../base/memory";
import { snappy } from "../../../codecs/snappy";
import { none } from "../../../codecs/table";
import { Builder, totalBytes } from "../builder";
import type { Destination } from "../destination";
import type { Batches, WriteOptions } from "../format";
import { BLOCK_BYTES, type Block, type Layout, writeBlocks } from "../hadoop/block-writer";
import { Compression } from "../hadoop/compression";
import { SEQUENCE_MAGIC, SYNC_ESCAPE, writeHeaderEnd } from "../hadoop/header";
import { writeText, writeVint } from "../hadoop/vint";
import { BYTES, TEXT } from "./writables";

/** Hadoop's distance between sync marks where there are no blocks. */
const SYNC_INTERVAL_BYTES = 102_400;
/** Before the bytes of a BytesWritable. */
const LENGTH_BYTES = 4;

export async function write(batches: Batches, destination: Destination, options: WriteOptions): Promise<void> {
  const { codec = options.mode === "none" ? none : snappy, mode = codec === none ? "none" : "block" } = options;
  if ((mode === "none") !== (codec === none)) {
    throw new UsageError(`--mode ${mode} does not go with --codec ${codec.name}. Leave out one of them.`);
  }
  const compression = Compression.forWriting(codec, options.level);
  const hasBlocks = compression !== undefined && mode === "block";
  const layout: Layout = {
    formatName: "a SequenceFile",
    blockBytes: hasBlocks ? BLOCK_BYTES : SYNC_INTERVAL_BYTES,
    header(marker) {
      const start = writeText(writeText(new Builder().bytes(SEQUENCE_MAGIC), TEXT), BYTES);
      start.byte(compression ? 1 : 0).byte(hasBlocks ? 1 : 0);
      return writeHeaderEnd(start, { compression, metadata: new Map(), marker });
    },
    newBlock(room) {
      if (!compression) return new RunOfRecords(room);
      return hasBlocks ? new CompressedBlock(room, compression) : new RunOfCompressedRecords(room, compression);
    },
    mark: (block, marker) => [SYNC_ESCAPE, marker, ...block],
  };
  await writeBlocks(batches, destination, layout, options.report);
}

class RunOfRecords implements Block {
  constructor(protected readonly records: Builder) {}

  get sizeBytes(): number {
    return this.records.sizeBytes;
  }

  beginRecord(path: Buffer, contentBytes: number): Builder {
    return this.writeKey(path, LENGTH_BYTES + contentBytes).int32(contentBytes);
  }

  async encode(): Promise<Buffer[]> {
    return [this.records.finish()];
  }

  protected writeKey(path: Buffer, valueBytes: number): Builder {
    const key = writeText(new Builder(path.length + 5), path).finish();
    return this.records
      .int32(key.length + valueBytes)
      .int32(key.length)
      .bytes(key);
  }
}

class RunOfCompressedRecords extends RunOfRecords {
  private path: Buffer = Buffer.alloc(0);
  private readonly value = new Builder();

  constructor(
    records: Builder,
    private readonly compression: Compression,
  ) {
    super(records);
  }

  override beginRecord(path: Buffer, contentBytes: number): Builder {
    this.path = path;
    return this.value.clear().int32(contentBytes);
  }

  endRecord(): void {
    const packed = this.compression.compress(this.value.finish());
    this.writeKey(this.path, totalBytes(packed)).pieces(packed);
  }
}

class CompressedBlock implements Block {
  private count = 0;
  private readonly keyLengths = new Builder();
  private readonly keys = new Builder();
  private readonly valueLengths = new Builder();

  constructor(
    private readonly values: Builder,
    private readonly compression: Compression,
  ) {}

  get sizeBytes(): number {
    return this.keys.sizeBytes + this.values.sizeBytes;
  }

  beginRecord(path: Buffer, contentBytes: number): Builder {
    const keyStart = this.keys.sizeBytes;
    writeText(this.keys, path);
    writeVint(this.keyLengths, this.keys.sizeBytes - keyStart);
    writeVint(this.valueLengths, LENGTH_BYTES + contentBytes);
    this.count++;
    return this.values.int32(contentBytes);
  }

  async encode(temporaries: Temporaries): Promise<Buffer[]> {
    const buffers = [this.keyLengths, this.keys, this.valueLengths, this.values];
    const streams = await Promise.all(
      buffers.map((buffer) => this.compression.compressSoon(buffer.finish(), temporaries)),
    );
    const vint = (value: number) => writeVint(new Builder(5), value).finish();
    return [vint(this.count), ...streams.flatMap((stream) => [vint(totalBytes(stream)), ...stream])];
  }
}
