import { isUtf8 } from "node:buffer";
import { UsageError } from "../../../base/errors";
import { snappy } from "../../../codecs/snappy";
import { levelFor } from "../../../codecs/table";
import { Builder, totalBytes } from "../builder";
import type { Destination } from "../destination";
import type { Batches, FieldNames, WriteOptions } from "../format";
import { BLOCK_BYTES, type Block, type Layout, refuseMode, writeBlocks } from "../hadoop/block-writer";
import { NOT_UTF8 } from "../hadoop/messages";
import { AVRO_CODECS, type AvroCodec, compressBlock } from "./compression";
import { MAGIC, writeBytes, writeCount } from "./encoding";

const FIELD_NAME = /^[A-Za-z_]\w*$/;

export async function write(batches: Batches, destination: Destination, options: WriteOptions): Promise<void> {
  refuseMode(options);
  const { codec: asked = snappy, report } = options;
  const codec = avroCodecNamed(asked.name);
  const level = levelFor(asked, options.level);
  const metadata = Object.entries({ "avro.schema": schemaText(options), "avro.codec": codec.avroName });

  function newBlock(records: Builder): Block {
    let count = 0;
    return {
      get sizeBytes() {
        return records.sizeBytes;
      },
      beginRecord(path, contentBytes) {
        if (!isUtf8(path)) report(path, NOT_UTF8);
        count++;
        return writeCount(writeBytes(records, path), contentBytes);
      },
      async encode(temporaries) {
        const stored = await compressBlock(codec, records.finish(), level, temporaries);
        return [writeCount(writeCount(new Builder(), count), totalBytes(stored)).finish(), ...stored];
      },
    };
  }

  const layout: Layout = {
    formatName: "an Avro file",
    extension: ".avro",
    blockBytes: BLOCK_BYTES,
    header(marker) {
      const header = writeCount(new Builder().bytes(MAGIC), metadata.length);
      for (const text of metadata.flat()) writeBytes(header, Buffer.from(text));
      return writeCount(header, 0).bytes(marker).finish();
    },
    newBlock,
    mark: (block, marker) => [...block, marker],
  };
  await writeBlocks(batches, destination, layout, report);
}

function avroCodecNamed(name: string): AvroCodec {
  const codec = AVRO_CODECS.find((candidate) => candidate.name === name);
  if (codec) return codec;
  throw new UsageError(`Avro has no codec ${name}. Choose one of: ${AVRO_CODECS.map((c) => c.name).join(", ")}.`);
}

function schemaText({ nameField = "filename", contentField = "contents" }: FieldNames): string {
  if (!FIELD_NAME.test(nameField) || !FIELD_NAME.test(contentField) || nameField === contentField) {
    throw new UsageError("Give the two Avro fields different names of letters, digits and _, with no digit first.");
  }
  const fields = [
    { name: nameField, type: "string" },
    { name: contentField, type: "bytes" },
  ];
  return JSON.stringify({ type: "record", name: "File", fields });
}
