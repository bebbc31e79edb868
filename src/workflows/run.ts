import { workflowInfo } from '@temporalio/workflow';
import type { JournalSeed } from '../agent/entries';
import type { Failure } from '../agent/errors';
import { fingerprint } from '../agent/hash';
import { NO_STORE } from '../agent/limits';
import type { Content, Note } from '../agent/protocol';
import { Bulletin } from './bulletin';
import { Journal } from './journal';
import { COST, Meter } from './meter';
import { Scheduler } from './scheduler';
import type { State } from './state';
import { Stop } from './stop';

/** One execution of a run: its state, and the parts that every task shares. */
export class Run {
  /** The first execution's run id. No reuse of the workflow id shares it. */
  readonly key = workflowInfo().firstExecutionRunId;
  readonly stop: Stop;
  readonly scheduler: Scheduler;
  readonly meter: Meter;
  readonly bulletin: Bulletin;
  journal: Journal;
  /** Things in flight that would not outlive continue-as-new. */
  busy = 0;
  activities = 0;
  /** Of the children that are being started. */
  startingBytes = 0;
  /** The answers that the parent has given, by question. */
  readonly grants = new Map<number, Failure | null>();
  /** It is asking whether the runs above it still live. */
  confirming = false;
  /** The run is making its result, and will not continue as new. */
  ending = false;
  /** Where blocked operations had got to when the last execution ended. */
  carriedRefusals: number;
  readonly #firstLength: number;

  constructor(
    readonly state: State,
    seed?: JournalSeed,
  ) {
    this.stop = new Stop(state);
    this.scheduler = new Scheduler(state);
    this.journal = new Journal(seed);
    this.carriedRefusals = state.refusals ?? 0;
    this.#firstLength = this.journal.length;
    this.meter = new Meter(this.journal.bytes);
    this.bulletin = new Bulletin(state, this.meter, Object.keys(state.children));
  }

  /** The `key` of the top run. */
  get rootKey(): string {
    return this.state.parent?.rootKey ?? this.key;
  }

  /** A `usd` budget applies, so every model needs a price. */
  get priced(): true | undefined {
    return this.state.parent?.priced ?? (this.state.settings.budget?.usd !== undefined || undefined);
  }

  /** Nothing new starts, so that the run comes to rest and can continue as new. */
  get draining(): boolean {
    // What a task repeats when it starts again, such as reading back an entry, is not progress.
    const progressed = this.journal.length > this.#firstLength;
    return !this.ending && this.meter.due(progressed, this.state.settings.historyEvents);
  }

  /** An id for something in this run, the same in every execution and in no other run. */
  idFor(path: string): string {
    return fingerprint(`${this.key}/${path}`);
  }

  note(note: Note, reply?: Content): void {
    this.bulletin.note(note, reply);
  }

  /**
   * Starts something once there is `room`, and throws if `stop` comes first. While the run drains, the task stays here
   * for good, and the next execution starts it again from the state.
   */
  async gate<T>(stop: Stop, start: () => T, room: () => boolean = () => true): Promise<T> {
    const open = (): boolean => stop.requested() || (!this.draining && room());
    while (!open()) await this.scheduler.until(open);
    if (this.meter.exhausted && !this.ending) {
      const remedy = this.state.settings.store ? 'Too much is waiting at once for it to continue as new.' : NO_STORE;
      this.stop.trigger({ code: 'too_large', message: `The run has filled its Temporal history. ${remedy}` });
    }
    stop.throwIfRequested();
    return start();
  }

  /** Waits for work of the run's own, and holds off continue-as-new meanwhile. */
  async track<T>(work: Promise<T>, deliver = (settle: () => void): void => settle()): Promise<T> {
    let settled = false;
    const settle = (): void => deliver(() => (settled = true));
    work.then(settle, settle);
    this.busy++;
    await this.scheduler.until(() => settled);
    this.busy--;
    return work;
  }

  /** The same, for a command that Temporal answers. */
  command<T>(answer: Promise<T>): Promise<T> {
    return this.track(answer, this.scheduler.arrive);
  }

  /** False if the time `at` came before `ready`. */
  async before(at: number | undefined, ready: () => boolean): Promise<boolean> {
    const inTime = await this.scheduler.before(at, ready);
    // Counted at its end, or a run with many deadlines would be due again as soon as it had set them.
    if (at !== undefined) this.meter.add(COST.timer);
    return inTime;
  }

  /** A sleep or a backoff, which a test may skip. */
  async pause(until: number | undefined, stop: Stop): Promise<void> {
    if (until !== undefined) await this.before(this.state.settings.skip?.sleeps ? 0 : until, stop.requested);
    stop.throwIfRequested();
  }

  /** Stops the whole run if its timeout passes before `work` is over. */
  inTime<T>(timeoutMs: number | undefined, work: () => Promise<T>): Promise<T> {
    const late: Failure = { code: 'timeout', message: `The run passed its timeout of ${timeoutMs} ms.` };
    return this.within(timeoutMs === undefined ? undefined : this.state.startedAt + timeoutMs, this.stop, late, work);
  }

  /** Triggers `stop` at a deadline, unless `work` is over by then. */
  async within<T>(deadline: number | undefined, stop: Stop, reason: Failure, work: () => Promise<T>): Promise<T> {
    if (deadline === undefined) return work();
    let over = false;
    void this.before(deadline, () => over).then((inTime) => inTime || stop.trigger(reason));
    try {
      return await work();
    } finally {
      over = true;
    }
  }
}
