// Places compressed blocks at the end of the open container, and rolls over before it would pass its size.
import { free } from "../../base/memory";
import { AppendFile } from "../append-file";
import { containerName, type StoreDirectory } from "../directory";
import { encodeFrame, FRAME_HEADER_BYTES, type FrameHeader, FrameType, type Payload, parseHeader } from "../frame";
import type { ContentReader } from "./content-reader";

export class ContainerWriter {
  /** Frames placed and not yet synced. */
  waitingBytes = 0;
  private open: { number: number; file: AppendFile } | undefined;
  private readonly sealed: AppendFile[] = [];
  private readonly waiting: { block: number; frame: Buffer }[] = [];

  constructor(
    private readonly directory: StoreDirectory,
    private readonly reader: ContentReader,
    private readonly containerSizeBytes: number,
    /** Whether the last container is there as its row describes it. */
    mayContinueLast: boolean,
  ) {
    const number = reader.map.totals.lastContainer;
    const last = mayContinueLast ? reader.map.containers.get(0, number) : undefined;
    if (last) this.open = { number, file: new AppendFile(directory, containerName(number), last.sizeBytes) };
  }

  /** The container that new blocks go to, if there is one yet. */
  get openContainer(): number | undefined {
    return this.open?.number;
  }

  /** Lets no further block into the open container. */
  seal(): void {
    if (this.open) this.sealed.push(this.open.file);
    this.open = undefined;
  }

  place(block: number, payload: Payload): void {
    const { map, unwritten } = this.reader;
    const frameBytes = FRAME_HEADER_BYTES + payload.packed.length;
    if (this.open && this.open.file.sizeBytes + frameBytes > this.containerSizeBytes) this.seal();
    if (!this.open) {
      const number = map.totals.lastContainer + 1;
      this.open = { number, file: new AppendFile(this.directory, containerName(number), 0) };
    }
    const { number, file } = this.open;
    const frameFile = this.directory.frameFile(FrameType.block, number);
    const bytes = encodeFrame(frameFile, file.sizeBytes, payload);
    unwritten.set(block, { bytes, header: parseHeader(frameFile, file.sizeBytes, bytes) as FrameHeader });
    map.placeBlock(block, number, frameBytes, payload.checksum);
    file.add(bytes);
    this.waiting.push({ block, frame: bytes });
    this.waitingBytes += frameBytes;
  }

  /** Makes durable every block placed before the call. */
  async flush(): Promise<void> {
    const placedCount = this.waiting.length;
    const sealedCount = this.sealed.length;
    for (const file of [...this.sealed, this.open?.file]) await file?.flush();
    for (const file of this.sealed.splice(0, sealedCount)) file.close();
    for (const { block, frame } of this.waiting.splice(0, placedCount)) {
      this.reader.unwritten.delete(block);
      this.waitingBytes -= frame.length;
      free(frame);
    }
  }

  close(): void {
    this.seal();
    for (const file of this.sealed) file.close();
  }
}
