// One table's rows as decoded values: a bounded cache over the index, and the overlay of changes that the index
// does not hold yet. A changed row stays in memory until the index has its batch.
import { ErrnoError } from "../../base/errors";
import { ByteReader, ByteWriter } from "../bytes";
import type { BatchWriter } from "./batch";
import { encodeKey, keyNumber, keyOwner, type Slot } from "./key";
import { appendChecksum, changedDigest, ROW_CHECKSUM_BYTES, storedChecksum, type TableId } from "./row";
import type { Rows } from "./rows";

export interface TableSchema<Value> {
  readonly id: TableId;
  /** How many unchanged rows to keep decoded. */
  readonly cachedRows: number;
  /** Set where overlooking a row costs only space, so that a miss need not be double-checked. */
  readonly advisory?: boolean;
  encode(value: Value, out: ByteWriter, slot: Slot): void;
  /** Must copy whatever bytes it keeps. */
  decode(input: ByteReader, slot: Slot): Value;
}

interface Cached<Value> {
  readonly owner: number;
  readonly slot: Slot;
  value: Value | undefined;
  /** As of the last batch; 0 if the row did not exist then. */
  checksum: number;
  /** The last batch that changed the row; 0 if none has. */
  batch: number;
  usedAt: number;
}

const scratch = new ByteWriter();

export function decodeRow<Value>(schema: TableSchema<Value>, slot: Slot, stored: Buffer): Value {
  return schema.decode(new ByteReader(stored, 0, stored.length - ROW_CHECKSUM_BYTES), slot);
}

/** The value with its checksum, valid until the next call. */
export function encodeRow<Value>(schema: TableSchema<Value>, key: Buffer, slot: Slot, value: Value): Buffer {
  scratch.length = 0;
  schema.encode(value, scratch, slot);
  appendChecksum(schema.id, key, scratch);
  return scratch.view();
}

export class Table<Value> {
  private readonly owners = new Map<number, Map<Slot, Cached<Value>>>();
  private changed: Cached<Value>[] = [];
  private cachedCount = 0;
  private evictAtCount: number;
  private clock = 0;
  /** An operation asks for the same row many times over. Being the newest, it is never the one evicted. */
  private lastUsed: Cached<Value> | undefined;

  constructor(
    private readonly rows: Rows,
    private readonly schema: TableSchema<Value>,
  ) {
    this.evictAtCount = schema.cachedRows;
  }

  /** The value is shared: after changing it in place, `put` it. */
  get(owner: number, slot: Slot): Value | undefined {
    return this.cached(owner, slot).value;
  }

  /** For a row that another row refers to, whose absence is therefore damage. */
  require(owner: number, slot: Slot): Value {
    const row = this.cached(owner, slot);
    if (row.value === undefined && row.batch === 0 && this.rows.rebuildSource()) this.load(row);
    if (row.value !== undefined) return row.value;
    throw new ErrnoError("EIO", `Row ${owner}/${slot} of table ${this.schema.id} is missing. Run "packfs check".`);
  }

  put(owner: number, slot: Slot, value: Value): void {
    this.change(this.cached(owner, slot), value);
  }

  delete(owner: number, slot: Slot): void {
    const row = this.cached(owner, slot);
    if (row.value !== undefined) this.change(row, undefined);
  }

  /** The owner's first numbered row at or after `from`. */
  nextSlot(owner: number, from: number): number | undefined {
    if (this.get(owner, from) !== undefined) return from;
    const cached = this.owners.get(owner) as Map<Slot, Cached<Value>>;
    let next = this.rows.consult((source) => {
      for (const { key } of source.range(this.schema.id, encodeKey(owner, from))) {
        if (keyOwner(key) !== owner) break;
        const row = cached.get(keyNumber(key));
        if (!row || row.batch === 0 || row.value !== undefined) return keyNumber(key);
      }
      return Number.POSITIVE_INFINITY;
    });
    // The overlay is searched by slot or by row, whichever is fewer.
    if (this.rows.hasOverlay) {
      const probeEnd = Math.min(next, from + cached.size);
      for (let slot = from + 1; slot < probeEnd; slot++) if (cached.get(slot)?.value !== undefined) return slot;
      for (const row of probeEnd < next ? cached.values() : []) {
        const slot = row.slot as number;
        if (row.value !== undefined && slot > from && slot < next) next = slot;
      }
    }
    return Number.isFinite(next) ? next : undefined;
  }

  /** The owner's numbered rows from `from` up to `end`. The table may change between steps. */
  *scan(owner: number, from = 0, end = Number.MAX_SAFE_INTEGER): Generator<[slot: number, value: Value]> {
    for (let next = from; next < end;) {
      const slot = this.nextSlot(owner, next);
      if (slot === undefined || slot >= end) return;
      yield [slot, this.require(owner, slot)];
      next = slot + 1;
    }
  }

  /** Adds the rows changed since the last batch to `batch`, and gives the digest with them. */
  drainInto(batch: BatchWriter, digestBefore: number): number {
    let digest = digestBefore;
    for (const row of this.changed) {
      if (row.value === undefined && row.checksum === 0) continue;
      const key = encodeKey(row.owner, row.slot);
      const stored = row.value === undefined ? undefined : encodeRow(this.schema, key, row.slot, row.value);
      const checksum = stored ? storedChecksum(stored) : 0;
      batch.add(this.schema.id, key, stored);
      digest = changedDigest(digest, row.checksum, checksum);
      row.checksum = checksum;
    }
    this.changed = [];
    return digest;
  }

  /** After a rebuild: the damaged index may have hidden a row, or given an old one. */
  reload(): void {
    for (const slots of this.owners.values()) {
      for (const row of slots.values()) {
        if (row.batch > 0) continue;
        const fresh = { ...row, value: undefined, checksum: 0 };
        this.load(fresh);
        // A value that was right stays the same object, since an operation may be holding it.
        if (fresh.checksum !== row.checksum) Object.assign(row, fresh);
      }
    }
  }

  private change(row: Cached<Value>, value: Value | undefined): void {
    row.value = value;
    if (row.batch === this.rows.openBatch) return;
    row.batch = this.rows.openBatch;
    this.changed.push(row);
    this.rows.noteChange();
  }

  private cached(owner: number, slot: Slot): Cached<Value> {
    if (this.lastUsed?.slot === slot && this.lastUsed.owner === owner) return this.lastUsed;
    const row = this.owners.get(owner)?.get(slot) ?? this.admit(owner, slot);
    row.usedAt = ++this.clock;
    this.lastUsed = row;
    return row;
  }

  private admit(owner: number, slot: Slot): Cached<Value> {
    const row: Cached<Value> = { owner, slot, value: undefined, checksum: 0, batch: 0, usedAt: 0 };
    this.load(row);
    if (this.cachedCount >= this.evictAtCount) this.evict();
    const slots = this.owners.get(owner);
    if (slots) slots.set(slot, row);
    else this.owners.set(owner, new Map<Slot, Cached<Value>>().set(slot, row));
    this.cachedCount++;
    return row;
  }

  private load(row: Cached<Value>): void {
    const { schema } = this;
    const stored = this.rows.consult((source) =>
      source.get(schema.id, encodeKey(row.owner, row.slot), !schema.advisory),
    );
    if (!stored) return;
    row.checksum = storedChecksum(stored);
    row.value = decodeRow(schema, row.slot, stored);
  }

  /** Keeps the most recently used half, so a value that an operation has just fetched stays the one in the cache. */
  private evict(): void {
    const keptCount = this.schema.cachedRows / 2;
    const times = new Float64Array(this.cachedCount);
    let count = 0;
    for (const slots of this.owners.values()) for (const row of slots.values()) times[count++] = row.usedAt;
    const oldestKept = times.sort()[count - keptCount] ?? 0;
    for (const [owner, slots] of this.owners) {
      for (const row of slots.values()) {
        if (row.usedAt >= oldestKept || row.batch > this.rows.indexedBatch) continue;
        slots.delete(row.slot);
        this.cachedCount--;
      }
      if (slots.size === 0) this.owners.delete(owner);
    }
    this.evictAtCount = this.cachedCount + Math.max(keptCount, this.cachedCount / 2);
  }
}

/** The schema of a row that is a fixed list of counts. */
export function countsSchema<const Field extends string>(
  id: TableId,
  cachedRows: number,
  fields: readonly Field[],
): TableSchema<Record<Field, number>> & { zero(): Record<Field, number> } {
  const build = (next: () => number) => Object.fromEntries(fields.map((field) => [field, next()]));
  return {
    id,
    cachedRows,
    zero: () => build(() => 0) as Record<Field, number>,
    encode(value, out) {
      for (const field of fields) out.unsigned(value[field]);
    },
    decode: (input) => build(() => input.unsigned()) as Record<Field, number>,
  };
}
