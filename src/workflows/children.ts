import { getExternalWorkflowHandle, startChild, workflowInfo } from '@temporalio/workflow';
import type { DefinitionId } from '../agent/definition';
import { bareResult, type Overflow, type WireResult } from '../agent/ending';
import type { Stored } from '../agent/entries';
import type { Json } from '../agent/json';
import { FORMAT, LIMITS, NO_STORE } from '../agent/limits';
import type { Plan } from '../agent/plan';
import { childIdOf, MEMO, MESSAGES, type Parent, type RunMemo, type Start } from '../agent/protocol';
import { failureOf, outcomeOf } from '../agent/result';
import { addSpend } from '../agent/usage';
import { isBudgeted, refusalOf } from './budget';
import { COST, weigh } from './meter';
import type { Run } from './run';
import { probeDelayMs, reached, tell } from './signal';
import type { Child } from './state';
import { failureIn, halt, Stop } from './stop';

// A child is abandoned as far as Temporal knows, and reports by signal, so that it outlives its parent's continue-as-new.

export interface ChildCall {
  /** Unique in the run. */
  path: string;
  kind?: Plan['kind'];
  target: DefinitionId;
  input: () => Promise<Stored<unknown>>;
  origin: { toolCallId: string } | { node: string };
  stop: Stop;
  forked?: Pick<Start, 'fork' | 'override'>;
}

/** One workflow task's commands share a gRPC message of 4 MiB. */
const WAVE_BYTES = 1024 * 1024;

/** Runs a child to its end, even after `stop`, which cancels it. Its spend is added to the run's. */
export async function runChild(
  run: Run,
  slot: { childId?: string },
  call: ChildCall,
): Promise<{ result: WireResult; doubt?: true }> {
  const liveness: Liveness = { watched: false, closed: false };
  if (slot.childId === undefined) await begin(run, slot, call, liveness);
  const id = slot.childId!;
  const child = run.state.children[id]!;
  await attend(run, id, child, call.stop, liveness);

  const failure = { code: 'terminated' as const, message: `Its run, ${id}, was terminated.` };
  const result = child.result ?? bareResult(call.kind ?? 'agent', failure, { ...child.spend, lost: true });
  delete run.state.children[id];
  run.state.spend = addSpend(run.state.spend, {
    models: result.usageByModel,
    lost: !result.usageComplete || undefined,
  });
  const status = outcomeOf(failureOf(result));
  run.note({ type: 'child', childId: id, childName: call.target.name, status, ...call.origin });
  return { result, doubt: child.doubt };
}

/** A child's output, which stays in the store if it overflowed the child's result. */
export function outputOf(result: WireResult): Stored {
  if (!result.overflow?.includes('output')) return { value: result.output as Json };
  return (result.output as unknown as Extract<Overflow, { list: boolean }>).$refs[0]!;
}

interface Liveness {
  /** Temporal tells this execution when the child closes. */
  watched: boolean;
  closed: boolean;
}

async function begin(run: Run, slot: { childId?: string }, call: ChildCall, liveness: Liveness): Promise<void> {
  const { state } = run;
  const { workflowId } = workflowInfo();
  const parent: Parent = {
    id: workflowId,
    rootId: state.parent?.rootId ?? workflowId,
    rootKey: run.rootKey,
    ancestors: [...(state.parent?.ancestors ?? []), workflowId],
    budgeted: isBudgeted(run) || undefined,
    priced: run.priced,
  };
  if (parent.ancestors.length > LIMITS.depth) {
    throw halt('too_deep', `"${call.target.name}" would be nested more than ${LIMITS.depth} levels deep.`);
  }
  const start: Start = {
    format: FORMAT,
    input: await call.input(),
    context: state.context,
    parent,
    unknown: state.unknown,
    watched: state.watched,
    ...call.forked,
  };
  const bytes = weigh(start);
  if (bytes > LIMITS.payloadBytes) {
    throw halt('too_large', `The input and context for "${call.target.name}" are ${bytes} bytes. ${NO_STORE}`);
  }
  const id = childIdOf(parent.rootId, run.idFor(call.path));
  const memo: RunMemo = { format: FORMAT, kind: call.kind, state: 'running', rootId: parent.rootId };

  const room = (): boolean =>
    Object.keys(state.children).length < run.meter.capacity(state.settings.store ?? false) &&
    (run.startingBytes === 0 || run.startingBytes + bytes <= WAVE_BYTES);
  const launch = async (): Promise<void> => {
    slot.childId = id;
    state.children[id] = { spend: { models: {} }, asks: [] };
    run.startingBytes += bytes;
    run.meter.add(COST.child, bytes);
    try {
      const handle = await run.command(
        startChild(call.target.name, {
          workflowId: id,
          args: [null, { version: call.target.version }, start],
          memo: { [MEMO.run]: memo, [MEMO.metadata]: workflowInfo().memo?.[MEMO.metadata] },
          parentClosePolicy: 'ABANDON',
          cancellationType: 'ABANDON',
        }),
      );
      liveness.watched = true;
      void reached(handle.result()).then(() => run.scheduler.arrive(() => (liveness.closed = true)));
    } catch (error) {
      // After a reset, the child that the earlier history started may still be at work. It reports here all the same.
      if ((error as Error).name !== 'WorkflowExecutionAlreadyStartedError') throw error;
    } finally {
      run.startingBytes -= bytes;
    }
    run.note({ type: 'child', childId: id, childName: call.target.name, status: 'started', ...call.origin });
  };
  await run.gate(call.stop, launch, room);
}

/** Until the child has reported or is gone: answers its questions, forwards a stop, and checks that it lives. */
async function attend(run: Run, id: string, child: Child, stop: Stop, liveness: Liveness): Promise<void> {
  const over = (): boolean => child.result !== undefined || liveness.closed;
  const mustCancel = (): boolean => stop.requested() && !child.cancelled;
  while (!over()) {
    const probeAt = liveness.watched ? undefined : run.scheduler.now() + probeDelayMs(child.probes ?? 0);
    const woken = await run.before(probeAt, () => over() || mustCancel() || child.asks.length > 0);
    if (over()) return;
    run.meter.add(COST.message);
    let alive: boolean;
    if (mustCancel()) {
      child.cancelled = true;
      alive = await run.command(reached(getExternalWorkflowHandle(id).cancel()));
    } else if (woken) {
      const refusal = await refusalOf(run, child.asks[0]!.kind, stop).catch(failureIn);
      alive = await run.command(tell(id, MESSAGES.grant, child.asks.shift()!.id, refusal ?? null));
    } else {
      alive = await run.gate(Stop.NEVER, () => run.command(tell(id, MESSAGES.probe)));
      child.probes = (child.probes ?? 0) + 1;
    }
    // A child closes only once its report is in this history, so the report comes before this failure.
    if (!alive) liveness.closed = true;
  }
}
