import type { WorkflowExecutionInfo } from '@temporalio/client';
import { executionInfoFromRaw } from '@temporalio/client/lib/helpers';
import { PerdureError } from '../agent/errors';
import { canonicalJson, type JsonObject } from '../agent/json';
import { OWNER_ATTRIBUTE, type RunMemo, STATUS_ATTRIBUTE, THREAD_PREFIX, THREAD_TYPE } from '../agent/protocol';
import type { Backend } from './backend';
import { decodeCursor, encodeCursor } from './cursor';
import { memoOf, pendingIn, summaryOf } from './describe';
import { ownerTag } from './start';
import type { App, ListFilter, RunSummary } from './types';

const PAGE_SIZE = 200;
const OPEN = ['running', 'waiting', 'blocked'];
const STATES = [...OPEN, 'completed', 'failed', 'cancelled'];
const RUNNING = "ExecutionStatus = 'Running'";

/** A string literal of Temporal's list filter. */
function quote(text: string): string {
  return `'${text.replace(/['\\]/g, '\\$&')}'`;
}

interface Page {
  token: string;
  infos: WorkflowExecutionInfo[];
}

async function* pagesOf(backend: Backend, conditions: string[], from = ''): AsyncGenerator<Page> {
  const { client, settings } = backend;
  const query = [
    `TaskQueue = ${quote(settings.taskQueue)}`,
    `WorkflowType != ${quote(THREAD_TYPE)}`,
    ...conditions,
  ].join(' AND ');
  let token = from;
  do {
    const request = {
      namespace: settings.namespace,
      query,
      pageSize: PAGE_SIZE,
      nextPageToken: Buffer.from(token, 'base64'),
    };
    const { executions, nextPageToken } = await backend.call(
      () => client.workflowService.listWorkflowExecutions(request),
      { subject: 'namespace' },
    );
    const infos = executions.map((raw) =>
      executionInfoFromRaw(raw, client.options.loadedDataConverter, raw, settings.namespace),
    );
    yield { token, infos: await Promise.all(infos) };
    token = Buffer.from(nextPageToken).toString('base64');
  } while (token !== '');
}

/** The conditions for open runs that may wait for a person or a deploy. */
async function stuck(backend: Backend): Promise<string[]> {
  return (await backend.searchable()) ? [RUNNING, `${STATUS_ATTRIBUTE} IN ('waiting', 'blocked')`] : [RUNNING];
}

function matches({ metadata }: RunSummary, wanted: JsonObject = {}): boolean {
  return Object.entries(wanted).every(([key, value]) => canonicalJson(metadata?.[key]) === canonicalJson(value));
}

/** Where a run stood in Temporal's order. The run itself moves when it ends, so its id would not mark the place. */
type Rank = [times: string, execution: string];

function rankOf({ raw: { closeTime, startTime }, runId }: WorkflowExecutionInfo): Rank {
  const digits = (time: typeof startTime): string =>
    time ? String(time.seconds).padStart(12, '0') + String(time.nanos ?? 0).padStart(9, '0') : 'open';
  return [`${digits(closeTime)}/${digits(startTime)}`, runId];
}

function comesAfter([times, execution]: Rank, last: Rank): boolean {
  return times === last[0] ? execution > last[1] : times < last[0];
}

export async function listRuns(backend: Backend, filter: ListFilter = {}): ReturnType<App['list']> {
  const { name, status, children, limit = 100, after } = filter;
  if (status !== undefined && !STATES.includes(status))
    throw new PerdureError('invalid_input', `status must be one of ${STATES.join(', ')}.`);
  if (!(limit >= 1)) throw new PerdureError('invalid_input', 'limit must be at least 1.');
  const conditions = ["ExecutionStatus != 'ContinuedAsNew'"];
  if (name !== undefined) conditions.push(`WorkflowType = ${quote(name)}`);
  if (!children) conditions.push(`(ParentWorkflowId IS NULL OR ParentWorkflowId STARTS_WITH ${quote(THREAD_PREFIX)})`);
  const owner = await ownerTag(backend, filter.metadata);
  // Runs from before the attribute was registered have none.
  if (owner) conditions.push(`(${OWNER_ATTRIBUTE} = ${quote(owner)} OR ${OWNER_ATTRIBUTE} IS NULL)`);
  if (status) conditions.push(OPEN.includes(status) ? RUNNING : "ExecutionStatus != 'Running'");
  if (status && !OPEN.includes(status) && (await backend.searchable())) {
    // A run that fails before it is planned, or is terminated, never sets the attribute to its outcome.
    conditions.push(
      `(${STATUS_ATTRIBUTE} = ${quote(status)} OR ${STATUS_ATTRIBUTE} IS NULL OR ExecutionStatus != 'Completed')`,
    );
  }

  const [from, last] = after
    ? decodeCursor<[token: string, last: Rank]>(
        after,
        (place) => typeof place[0] === 'string' && typeof place[1][0] === 'string',
      )
    : [];
  const runs: Awaited<ReturnType<App['list']>> = [];
  for await (const { token, infos } of pagesOf(backend, conditions, from)) {
    const fresh = last ? infos.filter((info) => comesAfter(rankOf(info), last)) : infos;
    const beneath = await memosBeneath(backend, fresh);
    for (const info of fresh) {
      const run = summaryOf(info, beneath.get(info.workflowId));
      if ((run.rootId && !children) || (status && run.status !== status) || !matches(run, filter.metadata)) continue;
      if (runs.push({ ...run, cursor: encodeCursor([token, rankOf(info)]) }) >= limit) return runs;
    }
  }
  return runs;
}

/** The memos of the stuck children of these runs, by top run. */
async function memosBeneath(backend: Backend, infos: WorkflowExecutionInfo[]): Promise<Map<string, RunMemo[]>> {
  const found = new Map<string, RunMemo[]>();
  const roots = infos
    .filter(({ status }) => status.name === 'RUNNING')
    .map((info) => quote(info.rootExecution?.workflowId ?? info.workflowId));
  if (roots.length === 0) return found;
  for await (const page of pagesOf(backend, [
    ...(await stuck(backend)),
    'ParentWorkflowId IS NOT NULL',
    `RootWorkflowId IN (${roots.join(', ')})`,
  ])) {
    for (const memo of page.infos.map(memoOf))
      if (memo.rootId) found.set(memo.rootId, [...(found.get(memo.rootId) ?? []), memo]);
  }
  return found;
}

export async function listPending(
  backend: Backend,
  { metadata }: Pick<ListFilter, 'metadata'> = {},
): ReturnType<App['pending']> {
  const all: Awaited<ReturnType<App['pending']>> = [];
  for await (const { infos } of pagesOf(backend, await stuck(backend))) {
    for (const info of infos.filter((candidate) => matches(summaryOf(candidate), metadata))) {
      const memo = memoOf(info);
      const items = await pendingIn(backend, info.workflowId, memo);
      all.push(...items.map((item) => ({ ...item, rootId: memo.rootId ?? info.workflowId, name: info.type })));
    }
  }
  // While a run continues as new, the listing can have both of its executions.
  return [...new Map(all.map((item) => [item.id, item])).values()].sort((a, b) => a.since.localeCompare(b.since));
}
