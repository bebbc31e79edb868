import { createHash } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Agent } from '../agent/agent';
import type { Definition, DefinitionId } from '../agent/definition';
import type { CallContext } from '../agent/effect';
import type { PlanEntry, Stored } from '../agent/entries';
import { type ErrorCode, isPerdureError, messageOf } from '../agent/errors';
import type { CheckContext } from '../agent/guardrails';
import { clone } from '../agent/json';
import { TIMING } from '../agent/limits';
import type { ModelCallContext, Provider } from '../agent/model';
import type {
  AttemptRequest,
  Envelope,
  Interruption,
  Lost,
  OperationName,
  ReplyOf,
  RequestOf,
} from '../agent/operations';
import type { RunSettings } from '../agent/plan';
import type { Registry } from '../agent/registry';
import type { JournalView } from '../store/journal';
import type { Values } from '../store/values';
import type { McpPool } from './mcp/pool';
import type { Pricing } from './pricing';

/** What a worker has, for all the operations that it runs. */
export interface Host {
  registry: Registry;
  values: Values;
  provider: Provider;
  pricing: Pricing;
  mcp: McpPool;
  settings: Pick<RunSettings, 'searchable' | 'encrypted' | 'historyEvents' | 'skip' | 'lossless'>;
  /** The `read` tools and steps that have been quick here, by definition. */
  quick: Map<string, Set<string>>;
}

export type Handler<Name extends OperationName> = (
  request: RequestOf<Name> & Envelope,
  operation: Operation,
) => Promise<ReplyOf<Name> | Interruption>;

/** This worker cannot start the operation. The run waits, and offers it again. */
export class Blocked extends Error {
  constructor(
    reason: string,
    readonly code?: ErrorCode,
  ) {
    super(reason);
  }
}

export type Acted<T> = { status: 'returned'; value: T; durationMs: number } | Threw | Lost;

export interface Threw {
  status: 'threw';
  error: unknown;
  message: string;
  durationMs: number;
}

const STORE_RETRY_DELAYS_MS = [100, 1000, 2000, 4000, 8000, 15_000, 20_000];

/** One operation at work. It knows nothing of Temporal, so that replay can run the same handlers. */
export class Operation {
  /** Code with effects, or a call that costs money, has begun. */
  acted = false;
  onDelta: ModelCallContext['onDelta'] = () => undefined;
  /** Puts on record that this attempt is about to act, and throws if the run no longer waits for it. */
  claim: () => Promise<void> = async () => undefined;
  /** Set before the handler runs. */
  journal!: JournalView;

  constructor(
    readonly host: Host,
    readonly runId: string,
    readonly request: Envelope,
    readonly signal: AbortSignal,
    readonly local: boolean,
  ) {}

  plan(index = this.request.plan): Promise<PlanEntry> {
    return this.journal.at<'plan'>(index);
  }

  async definition<Kind extends Definition['kind']>(kind: Kind, index?: number): Promise<Definition & { kind: Kind }> {
    const { definition: id } = await this.plan(index);
    const found = this.host.registry.find(id);
    if (found?.kind === kind) return found as Definition & { kind: Kind };
    throw new Blocked(`No worker serves ${kind} ${describeId(id)}, which this run started with.`);
  }

  agent(index?: number): Promise<Agent> {
    return this.definition('agent', index);
  }

  /** A copy of a stored value, for user code. */
  async copy<T>(stored: Stored<T>): Promise<T> {
    return clone(await this.host.values.load(stored));
  }

  async checkContext(): Promise<CheckContext> {
    return { context: await this.copy((await this.plan()).context), signal: this.signal };
  }

  /** The key of the call at `path`. It stands on the first execution's run id, which a reused workflow id does not share. */
  async idempotencyKey(path: string): Promise<string> {
    return sha256(`${(await this.plan()).key}/${path}`).slice(0, 32);
  }

  /** Once something has been done or paid for, an outage of the store is worth waiting out. */
  async pack<T>(value: T, what: string, inlineBytes?: number): Promise<Stored<T>> {
    for (let attempt = 0; ; attempt++) {
      try {
        return await this.host.values.pack(value, what, inlineBytes);
      } catch (error) {
        const delay = STORE_RETRY_DELAYS_MS[attempt];
        if (!this.acted || delay === undefined || (isPerdureError(error) && error.code === 'too_large')) throw error;
        await sleep(delay, undefined, { signal: this.signal });
      }
    }
  }

  /** Runs a tool's or a step's code under its timeout. After a timeout it gets a grace period to stop. */
  async act<T>(request: AttemptRequest, path: string, code: (call: CallContext) => T): Promise<Acted<Awaited<T>>> {
    const controller = new AbortController();
    const { context } = await this.checkContext();
    const idempotencyKey = await this.idempotencyKey(path);
    if (request.claim) await this.claim();
    this.signal.throwIfAborted();
    this.signal.addEventListener('abort', () => controller.abort(this.signal.reason), { once: true });
    this.acted = true;

    const started = performance.now();
    const elapsed = (): number => Math.round(performance.now() - started);
    const call = { idempotencyKey, signal: controller.signal, context, runId: this.runId, attempt: request.attempt };
    const work = (async (): Promise<Acted<Awaited<T>>> => {
      try {
        return { status: 'returned', value: await code(call), durationMs: elapsed() };
      } catch (error) {
        // An error that answers an abort says nothing of what the call had done by then.
        if (controller.signal.aborted) return { status: 'lost' };
        return { status: 'threw', error, message: messageOf(error).slice(0, 8000), durationMs: elapsed() };
      }
    })();
    const outcome = await within(request.timeoutMs, work);
    if (outcome) return outcome;
    controller.abort(new DOMException(`The call timed out after ${request.timeoutMs} ms.`, 'TimeoutError'));
    if (request.effect !== 'read') await within(TIMING.graceMs, work);
    return { status: 'lost', timedOut: true };
  }

  /** Remembers across runs whether a `read` is quick enough to be tried as a local activity. */
  noteDuration(definition: string, name: string, durationMs: number): void {
    const quick = this.host.quick.get(definition) ?? new Set();
    this.host.quick.set(definition, quick);
    if (durationMs < TIMING.quickMs) quick.add(name);
    else if (durationMs > TIMING.quickMs * 5) quick.delete(name);
  }
}

const LONGEST_TIMER_MS = 2 ** 31 - 1;

/** Undefined if the time runs out. After a blocked event loop, results that have arrived get their turn first. */
export async function within<T>(ms: number, work: Promise<T>): Promise<T | undefined> {
  let timer: NodeJS.Timeout | undefined;
  const late = new Promise<undefined>((resolve) => {
    timer = setTimeout(() => setImmediate(resolve, undefined), Math.min(ms, LONGEST_TIMER_MS));
  });
  try {
    return await Promise.race([work, late]);
  } finally {
    clearTimeout(timer);
  }
}

export function sha256(text: string): string {
  return createHash('sha256').update(text).digest('hex');
}

export function describeId({ name, version }: DefinitionId): string {
  return version === 1 ? `"${name}"` : `"${name}" (version ${version})`;
}
