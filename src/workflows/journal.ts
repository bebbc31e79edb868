import { proxySinks } from '@temporalio/workflow';
import type { Entry, JournalPage, JournalSeed, Position, Segment } from '../agent/entries';
import { nextHash, sealedLength } from '../agent/entries';
import { fingerprint } from '../agent/hash';
import { utf8Bytes } from '../agent/json';
import type { WorkerSinks } from '../agent/protocol';

export function workerSinks(): WorkerSinks {
  return proxySinks<{ perdure: { [Name in keyof WorkerSinks]: WorkerSinks[Name] } }>().perdure;
}

const PAGE_BYTES = 1024 * 1024;

/** The workflow's side of the journal: references to what is sealed, and the tail in memory. */
export class Journal {
  /** Of the tail. */
  bytes = 0;
  readonly segments: Segment[];
  readonly tail: Entry[] = [];
  /** The index of the tail's first entry. */
  readonly base: number;
  readonly #hashes: string[];
  readonly #sizes: number[] = [];
  /** How much of the journal this worker's cache has been given. */
  #shared: number | undefined;

  constructor({ segments, tail }: JournalSeed = { segments: [], tail: [] }) {
    this.segments = segments;
    this.base = sealedLength(segments);
    this.#hashes = [fingerprint(JSON.stringify(segments))];
    for (const entry of tail) this.append(entry);
  }

  get length(): number {
    return this.base + this.tail.length;
  }

  /** For another execution: these segments, and whatever they do not cover. */
  seed(segments: Segment[]): JournalSeed {
    return { segments, tail: this.tail.slice(sealedLength(segments) - this.base) };
  }

  append(entry: Entry): number {
    const json = JSON.stringify(entry);
    const size = utf8Bytes(json);
    this.#hashes.push(nextHash(this.#hashes.at(-1)!, json));
    this.#sizes.push(size);
    this.bytes += size;
    return this.base + this.tail.push(entry) - 1;
  }

  /** Undefined if the entry is sealed. */
  at(index: number): Entry | undefined {
    return this.tail[index - this.base];
  }

  /** The position for an operation that is about to start. Its entries go to this worker's cache first. */
  share(): Position {
    if (this.#shared !== this.length) workerSinks().journal(this.page(this.#shared ?? 0, Infinity));
    this.#shared = this.length;
    return { length: this.length, hash: this.#hashes.at(-1)! };
  }

  page(from: number, maxBytes = PAGE_BYTES): JournalPage {
    const first = Math.min(Math.max(from - this.base, 0), this.tail.length);
    let end = first;
    let bytes = 0;
    while (end < this.tail.length && (end === first || bytes + this.#sizes[end]! <= maxBytes)) {
      bytes += this.#sizes[end++]!;
    }
    return {
      segments: first === 0 ? this.segments : [],
      start: this.base + first,
      entries: this.tail.slice(first, end),
      hashes: this.#hashes.slice(first, end + 1),
      bytes,
      length: this.length,
    };
  }
}
