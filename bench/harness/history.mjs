import { existsSync, readdirSync, statSync } from 'node:fs';
import path from 'node:path';
import { load } from './project.mjs';

/** Calls `action` with a plain Temporal client. */
export async function withClient({ address, namespace = 'default' }, action) {
  const { Client, Connection } = load('@temporalio/client');
  const connection = await Connection.connect({ address });
  return action(new Client({ connection, namespace })).finally(() => connection.close());
}

/** The size of a run's history over all its executions, by the server's own count. */
export async function historyOf(client, workflowId) {
  const total = { executions: 0, events: 0, bytes: 0 };
  const { namespace } = client.options;
  for (let { runId } = await client.workflow.getHandle(workflowId).describe(); runId;) {
    const { historyLength, historySize } = await client.workflow.getHandle(workflowId, runId).describe();
    total.executions++;
    total.events += historyLength;
    total.bytes += historySize;
    const request = { namespace, execution: { workflowId, runId }, maximumPageSize: 1 };
    const { history } = await client.workflowService.getWorkflowExecutionHistory(request);
    runId = history.events[0].workflowExecutionStartedEventAttributes.continuedExecutionRunId;
  }
  return total;
}

export function bytesIn(folder) {
  const files = existsSync(folder) ? readdirSync(folder, { recursive: true, withFileTypes: true }) : [];
  return files
    .filter((file) => file.isFile())
    .reduce((sum, file) => sum + statSync(path.join(file.parentPath, file.name)).size, 0);
}

// The rules are those of https://docs.temporal.io/cloud/actions. Memo changes and reads of history are not listed there.
const ACTIONS = {
  workflowExecutionStarted: 1,
  activityTaskScheduled: 1,
  timerStarted: 1,
  upsertWorkflowSearchAttributes: 1,
  workflowExecutionSignaled: 1,
  workflowExecutionUpdateAccepted: 1,
  workflowExecutionOptionsUpdated: 1,
  startChildWorkflowExecutionInitiated: 2,
};

/** Temporal Cloud's billable actions in one history. Queries and heartbeats are billed too, but leave no event. */
export function actionsIn({ events }) {
  let actions = 0;
  const tasksWithMarkers = new Set();
  for (const event of events) {
    for (const [type, price] of Object.entries(ACTIONS)) if (event[`${type}EventAttributes`]) actions += price;
    actions += (event.activityTaskStartedEventAttributes?.attempt ?? 1) - 1;
    // All the local activities of one workflow task are one action.
    const marker = event.markerRecordedEventAttributes;
    if (marker?.markerName === 'core_local_activity') tasksWithMarkers.add(String(marker.workflowTaskCompletedEventId));
  }
  return actions + tasksWithMarkers.size;
}
