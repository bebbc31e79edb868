import { setTimeout as sleep } from 'node:timers/promises';
import { optionalTsToMs } from '@temporalio/common/lib/time';
import type { z } from 'zod';
import { describeIssues } from '../agent/checks';
import { bareResult, loadInline, nodeRecords, type Overflow, toolRecords, type WireResult } from '../agent/ending';
import { PerdureError } from '../agent/errors';
import type { Json } from '../agent/json';
import { FORMAT } from '../agent/limits';
import type { AgentResult, RunResult } from '../agent/result';
import type { Backend } from './backend';
import { describeRun } from './describe';
import { closingEvent, decode } from './history';
import { noWorker, readJournal } from './query';

/** Waits for a run's end, across continue-as-new and restarts of the server. */
export async function awaitResult(backend: Backend, id: string, signal?: AbortSignal): Promise<RunResult> {
  const over = new AbortController();
  if (!backend.hasWorker) void warnOfNoWorker(backend, id, over.signal);
  try {
    const event = await closingEvent(backend, id, signal);
    const failure = event.workflowExecutionFailedEventAttributes?.failure;
    const payloads =
      event.workflowExecutionCompletedEventAttributes?.result ?? failure?.applicationFailureInfo?.details;
    const result = await decode<WireResult | null>(backend, payloads?.payloads?.[0]);
    if (result?.format) return await wholeResult(backend, result);
    if (event.workflowExecutionCompletedEventAttributes)
      throw new PerdureError('not_found', `The workflow "${id}" is not a Perdure run.`);

    const reason =
      event.workflowExecutionTerminatedEventAttributes?.reason ||
      failure?.message ||
      'it was terminated, or timed out in Temporal.';
    const ended = { code: 'terminated' as const, message: `The run was ended from outside: ${reason}` };
    const kind = (await describeRun(backend, id)).memo.kind === 'workflow' ? 'workflow' : 'agent';
    return await wholeResult(backend, bareResult(kind, ended, { models: {}, lost: true }));
  } finally {
    over.abort();
  }
}

/** Fetches what did not fit the result. */
export async function wholeResult(
  backend: Backend,
  { format, overflow = [], ...result }: WireResult,
): Promise<RunResult> {
  if (format > FORMAT)
    throw new PerdureError('invalid_config', `This result has format ${format}. Upgrade Perdure to read it.`);
  const fields = result as Record<string, unknown>;
  let records: Record<string, unknown> | undefined;
  for (const field of overflow) {
    const reference = fields[field] as Overflow;
    if ('$refs' in reference) {
      const pieces: Json[] = [];
      for (const ref of reference.$refs) pieces.push(await backend.values.load<Json>(ref));
      fields[field] = reference.list ? pieces.flat() : pieces[0];
    } else {
      if (!records) {
        const entries = await (await readJournal(backend, reference.runId)).slice(reference.$journal);
        records = { toolCallResults: toolRecords(entries, reference.$journal, loadInline), ...nodeRecords(entries) };
      }
      fields[field] = records[field];
    }
  }
  if ('nodes' in result) {
    for (const node of result.nodes)
      node.result &&= (await wholeResult(backend, node.result as WireResult)) as AgentResult<Json>;
  }
  return result;
}

/** A run's own schema reaches the worker as JSON Schema, which drops refinements and transforms. */
export async function parseAgain(result: RunResult, schema: z.ZodType | undefined): Promise<RunResult> {
  if (!schema || !('success' in result) || !result.success) return result;
  if (result.structured === null && result.output === result.text) return result;
  const parsed = await schema.safeParseAsync(result.structured);
  if (parsed.success) return { ...result, output: parsed.data as Json };
  const error = `The answer did not match the output schema: ${describeIssues(parsed.error)}`;
  return { ...result, success: false, output: result.text, structured: null, error, errorCode: 'invalid_output' };
}

/** Longer than a task waits for the worker that had the run before, which may be gone while another is ready. */
const STALLED_MS = 5000;
const warned = new WeakMap<Backend, number>();

/** A run waits for a worker for as long as it takes, since one may only be restarting, but not in silence. */
export async function warnOfNoWorker(backend: Backend, id: string, signal: AbortSignal): Promise<void> {
  try {
    for (let delay = STALLED_MS; ; delay = Math.min(delay * 1.5, 300_000)) {
      await sleep(delay, undefined, { signal, ref: false });
      if (Date.now() - (warned.get(backend) ?? 0) < 60_000) continue;
      if (!(await isStalled(backend, id)) || signal.aborted || Date.now() - (warned.get(backend) ?? 0) < 60_000)
        continue;
      warned.set(backend, Date.now());
      backend.warn(`${noWorker(backend)}. The run "${id}" is waiting for it.`);
    }
  } catch {
    // The wait that this accompanies reports its own errors.
  }
}

/** Work has been on offer for a while, and no worker has asked for any since. */
async function isStalled(backend: Backend, id: string): Promise<boolean> {
  const { raw } = (await describeRun(backend, id)).description;
  const SCHEDULED = 1;
  const offered = [raw.pendingWorkflowTask, ...(raw.pendingActivities ?? [])].find((task) => task?.state === SCHEDULED);
  const since = optionalTsToMs(offered?.scheduledTime) ?? Infinity;
  if (Date.now() - since < STALLED_MS) return false;
  const { namespace, taskQueue } = backend.settings;
  const { pollers } = await backend.client.workflowService.describeTaskQueue({
    namespace,
    taskQueue: { name: taskQueue },
    taskQueueType: 1,
  });
  return !pollers.some(({ lastAccessTime }) => (optionalTsToMs(lastAccessTime) ?? 0) > since);
}
