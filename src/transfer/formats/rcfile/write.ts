import { UsageError } from "../../../base/errors";
import type { Temporaries } from "../../../base/memory";
import { snappy } from "../../../codecs/snappy";
import { Builder, totalBytes } from "../builder";
import type { Destination } from "../destination";
import type { Batches, WriteOptions } from "../format";
import { BLOCK_BYTES, type Block, type Layout, refuseMode, writeBlocks } from "../hadoop/block-writer";
import { Compression } from "../hadoop/compression";
import { SYNC_ESCAPE } from "../hadoop/header";
import { writeText, writeVint } from "../hadoop/vint";
import { writeHeader } from "./header";

export async function write(batches: Batches, destination: Destination, options: WriteOptions): Promise<void> {
  refuseMode(options);
  // Hive cannot read even those that it wrote itself, and takes them for empty.
  if (options.codec?.name === "bzip2") {
    throw new UsageError(
      "Hive finds no rows in an RCFile compressed with bzip2. Choose another --codec, such as gzip.",
    );
  }
  const compression = Compression.forWriting(options.codec ?? snappy, options.level);
  const layout: Layout = {
    formatName: "an RCFile",
    blockBytes: BLOCK_BYTES,
    header: (marker) => writeHeader(compression, marker),
    newBlock: (room) => new RowGroup(room, compression),
    mark: (block, marker) => [SYNC_ESCAPE, marker, ...block],
  };
  await writeBlocks(batches, destination, layout, options.report);
}

class RowGroup implements Block {
  private rowCount = 0;
  private readonly paths = { cells: new Builder(), lengths: new Builder() };
  private readonly contents: { cells: Builder; lengths: Builder };

  constructor(
    room: Builder,
    private readonly compression: Compression | undefined,
  ) {
    this.contents = { cells: room, lengths: new Builder() };
  }

  get sizeBytes(): number {
    return this.paths.cells.sizeBytes + this.contents.cells.sizeBytes;
  }

  beginRecord(path: Buffer, contentBytes: number): Builder {
    this.paths.cells.bytes(path);
    writeVint(this.paths.lengths, path.length);
    writeVint(this.contents.lengths, contentBytes);
    this.rowCount++;
    return this.contents.cells;
  }

  async encode(temporaries: Temporaries): Promise<Buffer[]> {
    const columns = await Promise.all(
      [this.paths, this.contents].map(async (column) => ({
        ...column,
        stored: await this.store(column.cells, temporaries),
      })),
    );
    const key = writeVint(new Builder(), this.rowCount);
    for (const { cells, lengths, stored } of columns) {
      writeText(writeVint(writeVint(key, totalBytes(stored)), cells.sizeBytes), lengths.finish());
    }
    const storedKey = await this.store(key, temporaries);
    const value = columns.flatMap(({ stored }) => stored);
    const sizes = new Builder(12)
      .int32(key.sizeBytes + totalBytes(value))
      .int32(key.sizeBytes)
      .int32(totalBytes(storedKey));
    return [sizes.finish(), ...storedKey, ...value];
  }

  private async store(plain: Builder, temporaries: Temporaries): Promise<Buffer[]> {
    return this.compression?.compressSoon(plain.finish(), temporaries) ?? [plain.finish()];
  }
}
