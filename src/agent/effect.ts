import { checkCount, checkFunction, invalid } from './checks';
import { type Duration, milliseconds } from './duration';
import type { Json } from './json';
import { TIMING } from './limits';

/**
 * What happens if the worker dies or the call times out midway. `read` runs again. `idempotent` runs again with the
 * same `idempotencyKey`. `once` never runs again.
 */
export type Effect = 'read' | 'idempotent' | 'once';

/** The run option `context`. Give it fields with `declare module 'perdure' { interface RunContext { ... } }`. */
export interface RunContext {
  [key: string]: Json | undefined;
}

export interface CallContext {
  /** The same for every attempt at this call, and different for every other call. */
  idempotencyKey: string;
  /** Aborted on a timeout or a cancel. */
  signal: AbortSignal;
  context: RunContext;
  runId: string;
  /** Counts from 1. */
  attempt: number;
}

/** What `recover` found out about a `once` call whose result was lost. */
export type Recovery<Value> = { outcome: 'done'; value: Value } | { outcome: 'not_done' } | { outcome: 'unknown' };

/** The number of attempts in all, alone or with the first pause between them (default 1 second, then doubling). */
export type Retry = number | { attempts: number; delay?: Duration };

export interface EffectOptions {
  effect: Effect;
  /** For one attempt. Default: 10 minutes. */
  timeout?: Duration;
  /** For errors that the code throws. Default: no retry for a tool or a `once` step, and 3 attempts for other steps. */
  retry?: Retry;
}

export interface RetryPolicy {
  attempts: number;
  delayMs: number;
}

/** How the workflow treats a call, as data. */
export interface Policy extends RetryPolicy {
  effect: Effect;
  timeoutMs: number;
  recover?: true;
}

export function retryPolicy(subject: string, retry: Retry): RetryPolicy {
  const { attempts, delay = 1000 } = typeof retry === 'object' ? retry : { attempts: retry };
  checkCount(subject, 'retry.attempts', attempts ?? null, 1);
  return { attempts, delayMs: milliseconds(delay, `${subject}: retry.delay`) };
}

export function policyOf(
  subject: string,
  options: EffectOptions & { run: unknown; recover?: unknown },
  defaultAttempts: number,
): Policy {
  const { effect, timeout = TIMING.callTimeoutMs, retry = defaultAttempts, recover } = options;
  if (!['read', 'idempotent', 'once'].includes(effect)) {
    throw invalid(subject, `effect must be 'read', 'idempotent' or 'once'. It says whether a call may run twice.`);
  }
  checkFunction(subject, 'run', options.run);
  if (recover !== undefined) checkFunction(subject, 'recover', recover);
  const timeoutMs = milliseconds(timeout, `${subject}: timeout`);
  return { effect, timeoutMs, ...retryPolicy(subject, retry), ...(recover ? { recover: true } : {}) };
}

/** For closures that only compute: they may run twice, and an error is final. */
export const PURE: Policy = { effect: 'read', timeoutMs: TIMING.callTimeoutMs, attempts: 1, delayMs: 1000 };
