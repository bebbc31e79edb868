import { setTimeout as sleep } from 'node:timers/promises';
import type { ReplayWorkerOptions } from '@temporalio/worker';
import { messageOf } from '../agent/errors';
import { clone, type JsonObject } from '../agent/json';
import type { Note } from '../agent/protocol';
import { TailCopy } from '../store/journal';
import { installRuntime } from '../worker/runtime';
import type { Serving } from '../worker/serve';
import type { Execution } from './format';
import { type Exchange, historyOf } from './histories';
import { LightWorker, PREBUILT_BUNDLE } from '../worker/light-worker';

/** What the workflow code did when it was fed a history. */
export interface Trace {
  /** Why the history and the code parted ways, if they did. */
  error?: string;
  /** In the order they were answered. */
  exchanges: Required<Exchange>[];
  notes: Note[];
  /** Up to the last operation. */
  journal: TailCopy;
}

type Bundle = NonNullable<ReplayWorkerOptions['workflowBundle']>;
type Input = { workflowId: string; history: unknown };

/** Starting a worker costs as much as several replays, so an idle one waits this long for another. */
const LINGER_MS = 200;

/** Temporal's replayer, kept for as long as histories keep coming. */
export class Replayer {
  #queue: Promise<unknown> = Promise.resolve();
  #linger?: AbortController;
  #results?: ReturnType<typeof LightWorker.runReplayHistories>;
  #current!: { input: Input; trace: Trace };

  constructor(private readonly bundle?: Bundle) {}

  async trace({ id, events }: Execution): Promise<Trace> {
    const trace: Trace = { exchanges: [], notes: [], journal: new TailCopy() };
    const settled = settledEvents(events);
    if (settled.length === 0) return trace;
    this.#linger?.abort();
    const linger = (this.#linger = new AbortController());
    try {
      await this.#inTurn(() => this.#replay({ workflowId: id, history: historyOf(settled) }, trace));
      return trace;
    } finally {
      sleep(LINGER_MS, undefined, { signal: linger.signal })
        .then(() => this.close())
        .catch(() => undefined);
    }
  }

  /** Stops the worker. A later history starts another. */
  close(): Promise<void> {
    this.#linger?.abort();
    return this.#inTurn(() => this.#stop());
  }

  #inTurn(work: () => Promise<void>): Promise<void> {
    const done = this.#queue.then(work);
    this.#queue = done.catch(() => undefined);
    return done;
  }

  async #replay(input: Input, trace: Trace): Promise<void> {
    this.#current = { input, trace };
    try {
      const { value } = await (this.#results ??= this.#start()).next();
      if (value.error) trace.error = messageOf(value.error);
    } catch (error) {
      await this.#stop();
      throw error;
    }
  }

  async #stop(): Promise<void> {
    const results = this.#results;
    this.#results = undefined;
    await results?.return?.();
  }

  #start(): ReturnType<typeof LightWorker.runReplayHistories> {
    installRuntime();
    const trace = (): Trace => this.#current.trace;
    const sink = <Fn>(fn: Fn): { fn: Fn; callDuringReplay: true } => ({ fn, callDuringReplay: true });
    const ignored = { fn: (): void => undefined };
    const sinks: Serving['sinks'] = {
      perdure: {
        journal: sink((_info, page) => void trace().journal.add(clone(page))),
        note: sink((_info, note) => {
          if (note.type !== 'end') trace().notes.push(clone(note));
        }),
        trace: sink((_info, name, request, reply) => {
          trace().exchanges.push(clone({ name, request, reply: reply as { status: string } }));
        }),
        abort: ignored,
        watch: ignored,
      },
    };
    // The replayer takes one history for each result that it is asked for.
    const inputs = { [Symbol.iterator]: () => ({ next: () => ({ value: this.#current.input }) }) };
    const workflowBundle = this.bundle ?? PREBUILT_BUNDLE;
    return LightWorker.runReplayHistories({ workflowBundle, sinks }, inputs);
  }
}

/** For the workflow code of this package. */
export const replayer = new Replayer();

/** Leaves out a workflow task that no worker has completed, which the replayer would try to carry out. */
function settledEvents(events: JsonObject[]): JsonObject[] {
  const completed = events.findLastIndex((event) => 'workflowTaskCompletedEventAttributes' in event);
  const next = events.findIndex((event, at) => at > completed && 'workflowTaskScheduledEventAttributes' in event);
  return completed < 0 ? [] : next < 0 ? events : events.slice(0, next);
}
