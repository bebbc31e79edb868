import { writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import path from 'node:path';
import { type History, historyToJSON } from '@temporalio/common/lib/proto-utils';
import { temporal } from '@temporalio/proto';
import { Worker } from '@temporalio/worker';
import { isRef } from '../../src/agent/entries';
import { MEMO } from '../../src/agent/protocol';
import type { Backend } from '../../src/client/backend';
import { decode, firstExecution, type HistoryEvent } from '../../src/client/history';
import { installRuntime } from '../../src/worker/runtime';
import { RECEIPTS } from './ledger';

const CAUSES = temporal.api.enums.v1.WorkflowTaskFailedCause;
/** Temporal asks for the task again, because something arrived meanwhile. */
const HARMLESS = [CAUSES.WORKFLOW_TASK_FAILED_CAUSE_UNHANDLED_COMMAND];

/** What Temporal has on record for a run and all beneath it. */
export interface Recorded {
  /** When each attempt's result was recorded. */
  receipts: Record<string, number>;
  /** When each undo's was, by its site. */
  undos: Record<string, number>;
  /** Each change of a node's status. */
  nodes: string[];
  calls: { inputTokens: number; outputTokens: number }[];
  taskFailures: string[];
  executions: number;
  continued: number;
  lostCalls: number;
  storedValues: number;
}

export interface Execution {
  workflowId: string;
  history: History;
}

export async function readRecord(backend: Backend, id: string, keep: (execution: Execution) => void) {
  const counts = { executions: 0, continued: 0, lostCalls: 0, storedValues: 0 };
  const record: Recorded = { receipts: {}, undos: {}, nodes: [], calls: [], taskFailures: [], ...counts };
  const tree = new Set([id]);
  for (const workflowId of tree) {
    let runId: string | null | undefined = await firstExecution(backend, workflowId);
    while (runId) {
      const history: History = await backend.client.workflow.getHandle(workflowId, runId).fetchHistory();
      const requests = new Map<string, any>();
      for (const event of history.events!) {
        await readEvent(backend, workflowId, event, requests, record);
        const child = event.startChildWorkflowExecutionInitiatedEventAttributes?.workflowId;
        if (child) tree.add(child);
      }
      keep({ workflowId, history });
      runId = history.events!.at(-1)!.workflowExecutionContinuedAsNewEventAttributes?.newExecutionRunId;
      record.executions++;
      if (runId) record.continued++;
    }
  }
  return record;
}

async function readEvent(backend: Backend, id: string, event: HistoryEvent, requests: Map<string, any>, to: Recorded) {
  const at = Number(event.eventTime!.seconds) * 1000 + event.eventTime!.nanos! / 1e6;
  const failed = event.workflowTaskFailedEventAttributes;
  if (failed && !HARMLESS.includes(failed.cause!))
    to.taskFailures.push(`${CAUSES[failed.cause!]}: ${failed.failure?.message}`);
  if (event.activityTaskTimedOutEventAttributes) to.lostCalls++;

  const request = await decode<any>(backend, event.activityTaskScheduledEventAttributes?.input?.payloads?.[0]);
  if (request) requests.set(String(event.eventId), request);
  const memo = event.workflowPropertiesModifiedEventAttributes?.upsertedMemo?.fields?.[MEMO.notes];
  for (const note of request?.notes ?? (await decode<any[]>(backend, memo)) ?? []) {
    if (note.type === 'node') to.nodes.push(`${id} ${note.path} ${note.status}`);
  }

  const completed = event.activityTaskCompletedEventAttributes;
  const result = completed?.result ?? event.markerRecordedEventAttributes?.details?.result;
  const reply = await decode<any>(backend, result?.payloads?.[0]);
  if (reply?.usage) to.calls.push(reply.usage);
  if (reply?.status !== 'done') return;
  const asked = requests.get(String(completed?.scheduledEventId));
  if (asked?.undo) to.undos[`undo ${asked.path}`] ??= at;
  const value = reply.entry?.output ?? reply.value;
  if (isRef(value)) to.storedValues++;
  const text = JSON.stringify(isRef(value) ? await backend.values.load(value) : reply);
  for (const [receipt] of text.matchAll(RECEIPTS)) to.receipts[receipt] = Math.min(to.receipts[receipt] ?? at, at);
}

/** Why each history that does not replay fails to. */
export async function replayFailures({ dataConverter }: Backend, executions: Execution[]) {
  installRuntime();
  const names = ['journal', 'note', 'abort', 'watch', 'trace'];
  const options = {
    workflowBundle: { codePath: path.join(__dirname, '../../dist/workflow-bundle.js') },
    dataConverter,
    sinks: { perdure: Object.fromEntries(names.map((name) => [name, { fn: () => undefined }])) },
  };
  const failures: string[] = [];
  let index = 0;
  for await (const { workflowId, runId, error } of Worker.runReplayHistories(options, executions)) {
    const { history } = executions[index++]!;
    if (!error) continue;
    const file = path.join(tmpdir(), `perdure-history-${runId}.json`);
    writeFileSync(file, historyToJSON(history));
    failures.push(`${workflowId}, saved as ${file}: ${error.message}`);
  }
  return failures;
}
