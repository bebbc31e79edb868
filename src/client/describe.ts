import type { WorkflowExecutionDescription, WorkflowExecutionInfo } from '@temporalio/client';
import { isPerdureError } from '../agent/errors';
import type { Pending } from '../agent/events';
import type { JsonObject } from '../agent/json';
import { FORMAT } from '../agent/limits';
import { pendingOf } from '../agent/notes';
import { MEMO, MESSAGES, type Progress, type RunMemo, type RunState } from '../agent/protocol';
import { totalsOf } from '../agent/usage';
import type { Backend } from './backend';
import { query } from './query';
import type { RunStatus, RunSummary } from './types';

export interface Described {
  description: WorkflowExecutionDescription;
  memo: RunMemo;
  open: boolean;
}

type Info = Omit<WorkflowExecutionInfo, 'raw'>;

const PROGRESS_DEADLINE_MS = 3000;

export function memoOf({ memo }: Info): RunMemo {
  return (memo?.[MEMO.run] as RunMemo | undefined) ?? { format: FORMAT, state: 'running' };
}

function isOpen({ status }: Info): boolean {
  return status.name === 'RUNNING' || status.name === 'CONTINUED_AS_NEW';
}

export async function describeRun(backend: Backend, id: string): Promise<Described> {
  const description = await backend.call(() => backend.client.workflow.getHandle(id).describe(), {
    subject: `run "${id}"`,
  });
  return {
    description,
    memo: memoOf(description),
    open: isOpen(description),
  };
}

/** Turns `not_found` into undefined. */
export function ifFound(error: unknown): undefined {
  if (isPerdureError(error) && error.code === 'not_found') return undefined;
  throw error;
}

/** A run and every open run beneath it. */
export async function openTree(backend: Backend, top: Described): Promise<Described[]> {
  if (!top.open) return [];
  const started = (top.description.raw.pendingChildren ?? []).map(({ workflowId }) => workflowId!);
  const below = [...new Set([...(top.memo.children ?? []), ...started])].map(async (id) => {
    const child = await describeRun(backend, id).catch(ifFound);
    return child ? openTree(backend, child) : [];
  });
  return [top, ...(await Promise.all(below)).flat()];
}

/** What one run itself waits for. */
export async function pendingIn(backend: Backend, id: string, { pending = [] }: RunMemo): Promise<Pending[]> {
  const items = pending === 'many' ? (await query<Progress>(backend, id, MESSAGES.progress)).pending : pending;
  return Promise.all(items.map((item) => pendingOf(item, id, backend.values.load)));
}

export async function pendingInTree(backend: Backend, tree: Described[]): Promise<Pending[]> {
  return (
    await Promise.all(tree.map(({ description, memo }) => pendingIn(backend, description.workflowId, memo)))
  ).flat();
}

/** The state of an open run, given the memos of itself and the runs beneath it. */
function openState(memos: RunMemo[]): RunState {
  return (['blocked', 'waiting'] as const).find((state) => memos.some((memo) => memo.state === state)) ?? 'running';
}

export function summaryOf(info: Info, beneath: RunMemo[] = []): RunSummary {
  const memo = memoOf(info);
  const open = isOpen(info);
  const ended = ['completed', 'failed', 'cancelled'].includes(memo.state);
  return {
    id: info.workflowId,
    name: info.type,
    kind: memo.kind === 'agent' || memo.kind === 'workflow' ? memo.kind : null,
    status: open ? openState([memo, ...beneath]) : ended ? memo.state : 'failed',
    startedAt: new Date(memo.startedAt ?? info.startTime).toISOString(),
    endedAt: open ? null : (info.closeTime?.toISOString() ?? null),
    errorCode: open || ended ? (memo.errorCode ?? null) : 'terminated',
    tokensUsed: memo.tokensUsed ?? null,
    estimatedCostUsd: memo.estimatedCostUsd ?? null,
    rootId: memo.rootId ?? null,
    threadId: memo.threadId ?? null,
    metadata: (info.memo?.[MEMO.metadata] as JsonObject | undefined) ?? null,
  };
}

export async function statusOf(backend: Backend, id: string): Promise<RunStatus> {
  const top = await describeRun(backend, id);
  // The state comes from memos. Only the details need a worker, and they are left out if none answers.
  const asked = query<Progress>(backend, id, MESSAGES.progress, [], PROGRESS_DEADLINE_MS).catch(() => undefined);
  const tree = await openTree(backend, top);
  const [pending, progress] = await Promise.all([pendingInTree(backend, tree), asked]);
  const summary = summaryOf(
    top.description,
    tree.map(({ memo }) => memo),
  );
  const { tokensUsed, estimatedCostUsd } = progress ? totalsOf(progress.spend) : summary;
  return {
    ...summary,
    kind: summary.kind ?? progress?.plan?.kind ?? null,
    tokensUsed,
    estimatedCostUsd,
    pending,
    blocked: tree.find(({ memo }) => memo.blocked)?.memo.blocked ?? null,
    turn: progress?.turn ?? null,
    nodes: progress?.nodes ?? [],
  };
}
