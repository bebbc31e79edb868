import type { ErrorCode } from '../../agent/errors';
import { LIMITS } from '../../agent/limits';
import type { ModelFault } from '../../agent/model';
import type { Billing, ModelOutcome, ModelTask } from '../../agent/operations';
import { addSpend, type Spend } from '../../agent/usage';
import { admit } from '../budget';
import { invoke } from '../invoke';
import type { Run } from '../run';
import type { Tries } from '../state';
import { Halt, halt } from '../stop';
import type { AgentState } from './state';

const CALL_TIMEOUT_MS = 3_600_000;
const FIRST_DELAY_MS = 500;
const MAX_DELAY_MS = 30_000;
/** A cascade gives a model this many attempts, if the second can come soon. */
const TIER_ATTEMPTS = 2;
const TIER_PATIENCE_MS = 10_000;

const CODES: Record<ModelFault['kind'], ErrorCode> = {
  passing: 'provider_error',
  rejected: 'provider_error',
  quota: 'provider_error',
  config: 'provider_config',
  auth: 'provider_auth',
  overflow: 'context_overflow',
};

/**
 * Calls the cascade's current model, or `fixed`, until it answers or reports an overflow. Each attempt is an activity of
 * its own and each pause a timer, so that history has every failure and what it cost.
 */
export async function callModel(
  run: Run,
  agent: AgentState,
  tries: Tries,
  task: ModelTask,
  fixed?: string,
): Promise<ModelOutcome & { op: number }> {
  const { stop, scheduler } = run;
  for (;;) {
    await run.pause(tries.notBefore, stop);
    await admit(run, 'model', stop);
    const model = fixed ?? agent.plan.models[agent.tier]!;
    const owner = agent.planEntry === run.state.first ? undefined : run.state.first;
    const summary = task.purpose === 'turn' ? model : `${model} (${task.purpose})`;
    const options = { stop, summary, plan: agent.planEntry, timeoutMs: CALL_TIMEOUT_MS };
    const reply = await invoke(run, 'model', { ...task, model, summary: agent.summary, owner }, options);
    const unaccounted = reply.status === 'lost' || (reply.status === 'failed' && reply.acted);
    bill(run, model, unaccounted ? { usageLost: true } : (reply as Billing));
    if (reply.status === 'done') return reply;
    if (task.purpose === 'turn') withdraw(run, reply.op);
    stop.throwIfRequested();
    if (reply.status === 'failed') throw new Halt(reply.failure);
    if (reply.status === 'fault' && reply.kind === 'overflow') return reply;

    const attempt = (tries.attempts = (tries.attempts ?? 0) + 1) + 1;
    if (reply.status === 'lost' && !reply.timedOut && (tries.crashes = (tries.crashes ?? 0) + 1) < LIMITS.crashes) {
      run.note({ type: 'retry', subject: model, attempt, delayMs: 0, error: 'Its worker was lost.' });
      continue;
    }
    const fault =
      reply.status === 'fault' ? reply : { kind: 'passing' as const, message: 'No answer came.', retryAfterMs: 0 };
    const failures = (tries.failures = (tries.failures ?? 0) + 1);
    const backoff = Math.min(FIRST_DELAY_MS * 2 ** (failures - 1), MAX_DELAY_MS) * (0.75 + Math.random() / 4);
    const delayMs = Math.ceil(Math.max(backoff, fault.retryAfterMs ?? 0));
    // The clock does not move when a test skips the pauses, so they count as if it had.
    tries.since = (tries.since ?? scheduler.now()) - (run.state.settings.skip?.sleeps ? delayMs : 0);
    const { attempts = Infinity, forMs } = agent.plan.retry;
    const lastTier = fixed !== undefined || agent.tier === agent.plan.models.length - 1;
    const worthIt = lastTier
      ? scheduler.now() + delayMs <= tries.since + forMs
      : failures < TIER_ATTEMPTS && delayMs <= TIER_PATIENCE_MS;

    if (fault.kind === 'passing' && failures < attempts && worthIt) {
      tries.notBefore = scheduler.now() + delayMs;
      run.note({ type: 'retry', subject: model, attempt, delayMs, error: fault.message.slice(0, 500) });
    } else if (!lastTier) {
      escalate(run, agent, fault.message);
      for (const key of Object.keys(tries)) delete tries[key as keyof Tries];
    } else {
      if (fault.kind === 'rejected' && task.purpose === 'turn') run.journal.append({ kind: 'rejected' });
      throw halt(
        CODES[fault.kind],
        failures > 1 ? `${fault.message} (Gave up after ${failures} attempts.)` : fault.message,
      );
    }
  }
}

/** Moves the run on to the cascade's next model. False if there is none. */
export function escalate(run: Run, agent: AgentState, reason: string): boolean {
  const [from, to] = agent.plan.models.slice(agent.tier);
  if (to === undefined) return false;
  agent.tier++;
  run.note({ type: 'fallback', from: from!, to, reason: reason.slice(0, 500) });
  return true;
}

/** Takes back whatever text readers have had from a model call. */
export function withdraw(run: Run, op: number): void {
  run.note({ type: 'withdraw', op });
}

function bill(run: Run, model: string, { usage, cost = null, usageLost }: Billing): void {
  const spend: Spend = {
    models: usage ? { [model]: { calls: 1, tokensUsed: usage, estimatedCostUsd: cost } } : {},
    lost: usageLost,
  };
  run.state.spend = addSpend(run.state.spend, spend);
  if (usage) run.note({ type: 'billed', model, usage, cost });
}
