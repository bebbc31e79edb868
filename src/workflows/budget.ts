import { workflowInfo } from '@temporalio/workflow';
import type { Failure } from '../agent/errors';
import { MESSAGES } from '../agent/protocol';
import { addSpend, overBudget, type Spend } from '../agent/usage';
import { COST } from './meter';
import { ORPHANED } from './orphans';
import type { Run } from './run';
import { probeDelayMs, tell } from './signal';
import type { CallKind } from './state';
import { Halt, type Stop } from './stop';

export interface Ask {
  child: string;
  id: number;
  kind: CallKind;
  spend: Spend;
}

export function isBudgeted({ state }: Run): boolean {
  return Boolean(state.settings.budget ?? state.parent?.budgeted);
}

/** The run's own spend, and what its open children last said of theirs. */
export function totalSpend({ state }: Run): Spend {
  return Object.values(state.children).reduce((sum, child) => addSpend(sum, child.spend), state.spend);
}

/** Throws unless every budget from this run up to the top allows one more call. */
export async function admit(run: Run, kind: CallKind, stop: Stop): Promise<void> {
  const refusal = await refusalOf(run, kind, stop);
  if (refusal) throw new Halt(refusal);
}

export async function refusalOf(run: Run, kind: CallKind, stop: Stop): Promise<Failure | undefined> {
  if (!isBudgeted(run)) return undefined;
  return run.gate(stop, async () => {
    const { state } = run;
    const spend = totalSpend(run);
    state.overspent ??= overBudget(state.settings.budget ?? {}, spend, kind === 'tool' ? state.toolCalls + 1 : 0);
    if (state.overspent) return state.overspent;
    if (kind === 'tool') state.toolCalls++;
    if (!state.parent?.budgeted) return undefined;
    const ask: Ask = { child: workflowInfo().workflowId, id: ++state.ops, kind, spend };
    return run.track(askParent(run, state.parent.id, ask, stop));
  });
}

async function askParent(run: Run, parentId: string, ask: Ask, stop: Stop): Promise<Failure | undefined> {
  run.meter.add(2 * COST.message);
  let alive = await run.command(tell(parentId, MESSAGES.ask, ask));
  for (let probes = 0; alive; probes++) {
    const answered = (): boolean => run.grants.has(ask.id) || stop.requested();
    if (await run.before(run.scheduler.now() + probeDelayMs(probes), answered)) {
      const refusal = run.grants.get(ask.id);
      run.grants.delete(ask.id);
      return stop.reason ?? refusal ?? undefined;
    }
    alive = await run.command(tell(parentId, MESSAGES.probe));
  }
  return ORPHANED;
}
