import type { Payload } from '@temporalio/common';
import { type History, historyFromJSON, historyToJSON } from '@temporalio/common/lib/proto-utils';
import { isPlainObject, type Json, type JsonObject } from '../agent/json';
import { ACTIVITY_PREFIX, type AttemptRequest, type Envelope, type OperationName } from '../agent/operations';
import { MESSAGES, type Report, type Start, type WireOptions } from '../agent/protocol';
import type { Backend } from '../client/backend';
import { ifFound } from '../client/describe';
import type { Execution } from './format';

// Between Temporal's histories and the readable, decrypted form that a recording has them in.

/** Fields that replay does not read. Most of them name a machine, a process or a path. */
const DROPPED = new Set(
  'identity stackTrace taskId requestId workerVersion binaryChecksum meteringMetadata principal'.split(' '),
);
const JSON_METADATA = { encoding: Buffer.from('json/plain').toString('base64') };

interface Payloads {
  payloads?: { $json?: unknown }[];
}

/** The fields of a recorded event that Perdure reads. */
interface Event {
  eventId: string;
  workflowExecutionStartedEventAttributes?: {
    workflowType: { name: string };
    input?: Payloads;
    firstExecutionRunId: string;
    continuedExecutionRunId?: string;
  };
  activityTaskScheduledEventAttributes?: { activityType: { name: string }; input?: Payloads };
  activityTaskCompletedEventAttributes?: { scheduledEventId: string; result?: Payloads };
  activityTaskTimedOutEventAttributes?: {
    scheduledEventId: string;
    failure?: { timeoutFailureInfo?: { lastHeartbeatDetails?: Payloads } };
  };
  workflowExecutionSignaledEventAttributes?: { signalName: string; input?: Payloads };
  childWorkflowExecutionStartedEventAttributes?: { workflowExecution: { workflowId: string } };
}

function eventsOf({ events }: Execution): Event[] {
  return events as unknown as Event[];
}

/** One execution as it stands: the latest, or the one that Temporal knows as `runId`. */
export async function readExecution(backend: Backend, id: string, runId?: string): Promise<Execution> {
  const fetch = (): Promise<History> => backend.client.workflow.getHandle(id, runId).fetchHistory();
  const history = await backend.call(fetch, { subject: `run "${id}"` });
  const { events } = JSON.parse(historyToJSON(history)) as Execution;
  await spellOut(events, backend);
  return { id, events };
}

/** The executions of a run that retention has left, oldest first. Going backwards passes over what a reset abandoned. */
export async function readExecutions(backend: Backend, id: string): Promise<Execution[]> {
  const executions = [await readExecution(backend, id)];
  for (;;) {
    const before = eventsOf(executions[0]!)[0]!.workflowExecutionStartedEventAttributes!.continuedExecutionRunId;
    const earlier = before && (await readExecution(backend, id, before).catch(ifFound));
    if (!earlier) return executions;
    executions.unshift(earlier);
  }
}

async function spellOut(node: object, backend: Backend): Promise<void> {
  const fields = node as Record<string, Json>;
  // A worker's own queue is named after its host.
  if (isPlainObject(fields.taskQueue) && fields.taskQueue.normalName) delete fields.taskQueue;
  for (const [key, value] of Object.entries(fields)) {
    if (DROPPED.has(key)) delete fields[key];
    else if (isPlainObject(value) && isPlainObject(value.metadata)) fields[key] = await readable(value, backend);
    else if (typeof value === 'object' && value !== null) await spellOut(value, backend);
  }
}

async function readable({ metadata, data = '' }: JsonObject, { dataConverter }: Backend): Promise<Json> {
  const entries = Object.entries(metadata as Record<string, string>);
  const sent: Payload = {
    metadata: Object.fromEntries(entries.map(([key, value]) => [key, Buffer.from(value, 'base64')])),
    data: Buffer.from(data as string, 'base64'),
  };
  const [plain] = await dataConverter.payloadCodecs![0]!.decode([sent]);
  const bytes = Buffer.from(plain!.data ?? []);
  const labels = Object.entries(plain!.metadata!).map(([key, value]) => [key, Buffer.from(value).toString('base64')]);
  const described = Object.fromEntries(labels) as JsonObject;
  if (labels.length === 1 && described.encoding === JSON_METADATA.encoding)
    return { $json: JSON.parse(bytes.toString()) as Json };
  return { metadata: described, data: bytes.toString('base64') };
}

/** What Temporal's replayer takes. */
export function historyOf(events: JsonObject[]): History {
  const encoded = (value: unknown): unknown => {
    if (typeof value !== 'object' || value === null) return value;
    if (Array.isArray(value)) return value.map(encoded);
    if ('$json' in value)
      return { metadata: JSON_METADATA, data: Buffer.from(JSON.stringify(value.$json)).toString('base64') };
    return Object.fromEntries(Object.entries(value).map(([key, item]) => [key, encoded(item)]));
  };
  return historyFromJSON({ events: encoded(events) });
}

/** What an execution was started with. A continuation has only `start.resume`. */
export function startOf(execution: Execution): {
  name: string;
  key: string;
  options: WireOptions;
  start: Partial<Start>;
} {
  const {
    workflowType,
    input,
    firstExecutionRunId: key,
  } = eventsOf(execution)[0]!.workflowExecutionStartedEventAttributes!;
  const [, options, start] = input?.payloads ?? [];
  return { name: workflowType.name, key, options: options?.$json ?? {}, start: start?.$json ?? {} };
}

export function childrenOf(execution: Execution): string[] {
  return eventsOf(execution).flatMap(
    (event) => event.childWorkflowExecutionStartedEventAttributes?.workflowExecution.workflowId ?? [],
  );
}

/** The digests of the calls with an unknown outcome that its parent and its children told an execution of. */
export function unknownHeardBy(execution: Execution): string[] {
  const reports = eventsOf(execution).flatMap(({ workflowExecutionSignaledEventAttributes: signal }) =>
    signal?.signalName === MESSAGES.report ? (signal.input?.payloads?.[0]?.$json as Report | undefined) : [],
  );
  return [startOf(execution).start, ...reports].flatMap((told) => told?.unknown ?? []);
}

/** An operation as it was asked and, if it was, answered. */
export interface Exchange {
  name: OperationName;
  request: Envelope;
  reply?: { status: string };
}

/** The operations that ran as regular activities, as every model call and every `once` call does, less those known not to have begun. */
export function activitiesOf(execution: Execution): Exchange[] {
  const scheduled = new Map<string, Exchange>();
  for (const event of eventsOf(execution)) {
    const { activityTaskScheduledEventAttributes: asked, activityTaskCompletedEventAttributes: answered } = event;
    if (asked) {
      const name = asked.activityType.name.slice(ACTIVITY_PREFIX.length) as OperationName;
      scheduled.set(event.eventId, { name, request: asked.input?.payloads?.[0]?.$json as Envelope });
    }
    if (answered)
      scheduled.get(answered.scheduledEventId)!.reply = answered.result?.payloads?.[0]?.$json as Exchange['reply'];
    const silent = event.activityTaskTimedOutEventAttributes;
    if (silent && !silent.failure?.timeoutFailureInfo?.lastHeartbeatDetails) {
      if ((scheduled.get(silent.scheduledEventId)!.request as Partial<AttemptRequest>).claim)
        scheduled.delete(silent.scheduledEventId);
    }
  }
  return [...scheduled.values()];
}
