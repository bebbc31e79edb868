import type { Policy } from '../agent/effect';
import { LIMITS, TIMING } from '../agent/limits';
import type { AttemptRequest, Failed, Lost, Setback } from '../agent/operations';
import type { InvokeOptions } from './invoke';
import type { Run } from './run';
import type { Tries } from './state';
import { Halt, type Stop } from './stop';

export interface Call<Reply> {
  /** The tool or node, in events and messages. */
  subject: string;
  policy: Policy;
  tries: Tries;
  stop: Stop;
  /** What holds back `recover`, if `stop` is not to. */
  recoverUnless?: Stop;
  /** The name under which a `read` is remembered as quick. Without it, the call is never a local activity. */
  quickAs?: string;
  attempt: (request: AttemptRequest, options: InvokeOptions) => Promise<Reply | Setback | Lost | Failed>;
}

/** Why a call has no result. */
export interface NoResult {
  status: 'threw' | 'timed_out' | 'not_done' | 'unknown';
  message: string;
  /** Of the attempt that threw. */
  durationMs?: number;
}

const TIMEOUT_ATTEMPTS = 3;
const MAX_DELAY_MS = 60_000;

/**
 * The side-effect contract, for tools, steps and undos alike. Errors that the code throws, timeouts and lost workers
 * are counted apart. `tries.acted` is left set if the call may have had an effect that no result accounts for.
 */
export async function perform<Reply extends { status: 'done' | 'refused' }>(
  run: Run,
  { subject, policy, tries, stop: stopWork, recoverUnless = stopWork, quickAs, attempt }: Call<Reply>,
): Promise<Reply | NoResult> {
  const { effect, timeoutMs } = policy;
  const again = (delayMs: number, error: string): void => {
    tries.notBefore = delayMs > 0 ? run.scheduler.now() + delayMs : undefined;
    run.note({ type: 'retry', subject, attempt: tries.attempts! + 1, delayMs, error: error.slice(0, 500) });
  };

  for (;;) {
    const stop = tries.recovering ? recoverUnless : stopWork;
    await run.pause(tries.notBefore, stop);
    const request: AttemptRequest = { attempt: (tries.attempts ?? 0) + (tries.recovering ? 0 : 1), timeoutMs, effect };
    if (tries.recovering) request.mode = 'recover';
    if (tries.acted && effect !== 'once') request.repeat = true;
    if (effect === 'once' && !run.state.settings.lossless) request.claim = true;
    const local = effect === 'read' && quickAs !== undefined && run.state.quick.includes(quickAs);
    const onSlow = (): void => noteDuration(run, quickAs, Infinity);
    const reply = await attempt(request, { stop, local, onSlow, timeoutMs, summary: subject });
    tries.attempts = request.attempt;

    switch (reply.status) {
      case 'failed':
        if (reply.acted) tries.acted = true;
        throw new Halt(reply.failure);

      case 'threw':
        if (tries.recovering) return { status: 'unknown', message: `recover failed: ${reply.message}` };
        tries.failures = (tries.failures ?? 0) + 1;
        if (tries.failures >= policy.attempts) return reply;
        again(
          Math.min(policy.delayMs * 2 ** (tries.failures - 1), Math.max(policy.delayMs, MAX_DELAY_MS)),
          reply.message,
        );
        break;

      case 'lost': {
        const unbegun = request.claim && reply.unclaimed;
        if (!unbegun) tries.acted = true;
        (effect === 'once' && policy.recover ? recoverUnless : stop).throwIfRequested();
        const message = reply.timedOut ? `it timed out after ${timeoutMs} ms` : 'its worker was lost';
        const counter = reply.timedOut ? 'failures' : 'crashes';
        const count = (tries[counter] = (tries[counter] ?? 0) + 1);
        const spent = count >= (reply.timedOut ? Math.max(policy.attempts, TIMEOUT_ATTEMPTS) : LIMITS.crashes);
        if (unbegun && !spent) {
          if (!tries.recovering) tries.attempts--;
          again(0, 'its worker was lost before it began');
          break;
        }
        if (effect === 'once' && (!policy.recover || (spent && tries.recovering)))
          return { status: 'unknown', message };
        if (effect !== 'once' && spent) return { status: 'timed_out', message: `${message}, ${count} times` };
        if (effect === 'once') {
          // A worker that was only cut off aborts the call at its next heartbeat.
          tries.notBefore = reply.timedOut ? undefined : run.scheduler.now() + TIMING.heartbeatMs;
          tries.recovering = true;
        } else again(0, message);
        break;
      }

      case 'not_done':
        delete tries.acted;
        delete tries.recovering;
        return { status: 'not_done', message: 'it was cut short before it had any effect' };

      case 'unknown':
        tries.acted = true;
        return { status: 'unknown', message: reply.reason ?? 'it was cut short, and recover could not tell' };

      default:
        return reply;
    }
  }
}

/** Remembers whether a `read` is quick enough for a local activity. */
export function noteDuration(run: Run, name: string | undefined, durationMs: number): void {
  if (name === undefined) return;
  const others = run.state.quick.filter((known) => known !== name);
  // A busy worker stretches any call, so it takes more to lose the mark than to earn it.
  const limit = others.length < run.state.quick.length ? TIMING.quickMs * 5 : TIMING.quickMs;
  run.state.quick = durationMs < limit ? [...others, name] : others;
}
