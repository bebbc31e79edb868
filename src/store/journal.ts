import { type Entry, type JournalPage, type Position, sealedLength, type Segment, type Source } from '../agent/entries';
import { NONE } from '../agent/entries';
import { PerdureError } from '../agent/errors';
import type { Json } from '../agent/json';
import { FORMAT } from '../agent/limits';
import type { Values } from './values';

interface SealedEntries {
  format: number;
  entries: Entry[];
}

const SEGMENT_BYTES = 4 * 1024 * 1024;
/** A thread seals after every message. Runs of this many small segments are merged, to keep the list short. */
const MERGE_COUNT = 8;
const MERGE_BYTES = 1024 * 1024;

const composed = new WeakMap<Source, Json>();

/** Reads a journal outside its workflow: the tail from memory, and the rest from the store as it is needed. */
export class JournalView {
  readonly length: number;
  readonly #base: number;

  constructor(
    readonly segments: readonly Segment[],
    readonly tail: readonly Entry[],
    readonly values: Values,
  ) {
    this.#base = sealedLength(segments);
    this.length = this.#base + tail.length;
  }

  async at<Kind extends Entry['kind'] = Entry['kind']>(index: number): Promise<Entry & { kind: Kind }> {
    const segment = index < this.#base ? this.segments.findLast(({ start }) => start <= index) : undefined;
    const entry = segment ? (await this.#open(segment))[index - segment.start] : this.tail[index - this.#base];
    if (!entry) throw new PerdureError('internal', `The journal has no entry ${index}.`);
    return entry as Entry & { kind: Kind };
  }

  async slice(from: number): Promise<Entry[]> {
    const needed = this.segments.filter(({ start, count }) => start + count > from);
    const sealed = await Promise.all(needed.map((segment) => this.#open(segment)));
    return [...sealed, this.tail].flat().slice(from - (needed[0]?.start ?? this.#base));
  }

  /** Puts a workflow's value together. It is shared, so it must be copied before user code gets it. */
  async resolve(source: Source | undefined): Promise<Json | undefined> {
    if (!source) return undefined;
    if ('entry' in source) {
      const value = await this.resolve((await this.at<'value'>(source.entry)).value);
      return 'item' in source ? (value as Json[])[source.item] : value;
    }
    if (!('fields' in source || 'cells' in source)) return this.values.load(source);
    if (!composed.has(source)) composed.set(source, await this.#compose(source));
    return composed.get(source);
  }

  async #compose(source: Extract<Source, { fields: unknown } | { cells: number }>): Promise<Json> {
    if ('fields' in source) {
      const fields = Object.entries(source.fields).map(async ([key, field]) => [key, await this.resolve(field)]);
      return Object.fromEntries(await Promise.all(fields)) as Json;
    }
    const list = Array.from<Json>({ length: source.length });
    for (let next = source.cells; next !== NONE;) {
      const { index, value, previous } = await this.at<'cell'>(next);
      list[index] = (await this.resolve(value)) ?? null;
      next = previous;
    }
    return list;
  }

  /** Writes the tail to the store, and gives the segments that then hold the whole journal. */
  async seal(): Promise<Segment[]> {
    const segments = [...this.segments];
    const write = async (entries: Entry[]): Promise<void> => {
      const ref = await this.values.put({ format: FORMAT, entries } satisfies SealedEntries);
      segments.push({ ...ref, start: sealedLength(segments), count: entries.length });
    };
    for (const entries of piecesOf(this.tail, SEGMENT_BYTES)) await write(entries);
    for (;;) {
      const sizes = segments.slice(-MERGE_COUNT).map(({ bytes }) => bytes);
      const total = sizes.reduce((sum, size) => sum + size, 0);
      if (sizes.length < MERGE_COUNT || total > MERGE_BYTES || Math.max(...sizes) > total / 3) return segments;
      await write((await Promise.all(segments.splice(-MERGE_COUNT).map((segment) => this.#open(segment)))).flat());
    }
  }

  async #open(segment: Segment): Promise<Entry[]> {
    const { format, entries } = await this.values.load<SealedEntries>(segment);
    if (format > FORMAT)
      throw new PerdureError('store', `A stored journal has format ${format}. Upgrade Perdure to read it.`);
    return entries;
  }
}

/** Splits a list into pieces of about `maxBytes` of JSON. */
export function piecesOf<T>(items: readonly T[], maxBytes: number): T[][] {
  const pieces: T[][] = [];
  let room = 0;
  for (const item of items) {
    const size = JSON.stringify(item).length;
    if (size > room) {
      pieces.push([]);
      room = maxBytes;
    }
    pieces.at(-1)!.push(item);
    room -= size;
  }
  return pieces;
}

/** A copy of one execution's tail, put together from pages that come by sink or by query. */
export class TailCopy {
  bytes = 0;
  #segments: Segment[] = [];
  #base = 0;
  #entries: Entry[] = [];
  #hashes: string[] = [];

  /** False if the page does not continue this copy. */
  add(page: JournalPage): boolean {
    if (this.has({ length: page.start + page.entries.length, hash: page.hashes.at(-1)! })) return true;
    if (page.start === sealedLength(page.segments)) {
      this.bytes = 0;
      [this.#segments, this.#base, this.#entries, this.#hashes] = [page.segments, page.start, [], [page.hashes[0]!]];
    }
    if (!this.has({ length: page.start, hash: page.hashes[0]! })) return false;
    const kept = page.start - this.#base;
    this.#entries = this.#entries.slice(0, kept).concat(page.entries);
    this.#hashes = this.#hashes.slice(0, kept).concat(page.hashes);
    this.bytes += page.bytes;
    return true;
  }

  has({ length, hash }: Position): boolean {
    return this.#hashes[length - this.#base] === hash;
  }

  /** Pages through the workflow's query until the copy reaches `until`, or else the journal's end. */
  async fill(query: (from: number) => Promise<JournalPage>, until?: Position): Promise<void> {
    let from = this.#base + this.#entries.length;
    for (let restarted = from === 0; !(until && this.has(until));) {
      const page = await query(from);
      const fits = this.add(page);
      from = page.start + page.entries.length;
      if (fits && from < page.length) continue;
      if (restarted || (fits && !until)) return;
      [from, restarted] = [0, true];
    }
  }

  view(values: Values, length?: number): JournalView {
    return new JournalView(
      this.#segments,
      this.#entries.slice(0, length === undefined ? undefined : length - this.#base),
      values,
    );
  }
}
