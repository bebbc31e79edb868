import { workflowInfo } from '@temporalio/workflow';
import { jsonBytes } from '../agent/json';
import { LIMITS } from '../agent/limits';

const MB = 1024 * 1024;
const EVENTS = 3000;
const BYTES = 3 * MB;
/** Temporal terminates at 51,200 events or 50 MiB. The rest is kept for undos and the result. */
const LAST_EVENTS = 40_000;
const LAST_BYTES = 38 * MB;
/** Local results travel together in one gRPC message of at most 4 MiB. */
const LOCAL_BYTES = 2 * MB;
const LOCAL_COUNT = 200;

/** About how many history events each thing leaves, its workflow task included. */
export const COST = { activity: 6, local: 1, timer: 5, message: 5, child: 10, round: 0.5 } as const;

/** The size of something that may say `watched`. A query sets that and replay does not, so it must not count. */
export function weigh(value: object): number {
  return jsonBytes({ ...value, watched: undefined });
}

/**
 * Estimates the size of this execution's history from what the run does. Temporal's own figures change only between
 * workflow tasks, and can differ on replay around a slow local activity, so they serve only as a backstop.
 */
export class Meter {
  #events = 0;
  #bytes = 0;
  #since = { events: 0, bytes: 0 };
  #local = { count: 0, bytes: 0 };

  constructor(carriedBytes: number) {
    this.#bytes = carriedBytes;
    this.postpone();
  }

  add(events: number, bytes = 0): void {
    this.#events += events;
    this.#bytes += bytes;
  }

  /** It is time to continue as new. An execution that has made no progress gets longer, so that it can make some. */
  due(progressed: boolean, events = EVENTS): boolean {
    const [maxEvents, maxBytes] = progressed ? [events, BYTES] : [3 * EVENTS, 6 * BYTES];
    return this.#events - this.#since.events >= maxEvents || this.#bytes - this.#since.bytes >= maxBytes;
  }

  /** Continuing as new can be put off no longer. */
  get overdue(): boolean {
    return this.#events >= 6 * EVENTS || this.#bytes >= 4 * BYTES;
  }

  postpone(): void {
    this.#since = { events: this.#events, bytes: this.#bytes };
  }

  get exhausted(): boolean {
    const { historyLength, historySize } = workflowInfo();
    return (
      Math.max(this.#events, historyLength - 4000) > LAST_EVENTS ||
      Math.max(this.#bytes, historySize - 4 * MB) > LAST_BYTES
    );
  }

  /** Activities that may be in flight, if each returned as much as it can. */
  capacity(hasStore: boolean): number {
    if (hasStore) return LIMITS.concurrency;
    return Math.max(1, Math.floor((LAST_BYTES + 8 * MB - this.#bytes) / LIMITS.payloadBytes));
  }

  /** Takes room in this workflow task for one more local activity, if there is any. */
  reserveLocal(inFlight: number): boolean {
    const worst = this.#local.bytes + (inFlight + 1) * 2 * LIMITS.inlineBytes;
    return worst <= LOCAL_BYTES && ++this.#local.count <= LOCAL_COUNT;
  }

  addLocal(bytes: number): void {
    this.add(COST.local, bytes);
    this.#local.bytes += bytes;
  }

  /** A regular activity has returned, so this is a new workflow task. */
  newTask(): void {
    this.#local = { count: 0, bytes: 0 };
  }
}
