import { clone } from '../agent/json';
import type { WorkflowInfo } from '@temporalio/workflow';
import { messageOf } from '../agent/errors';
import type { EventBody, EventOrigin } from '../agent/events';
import { eventsOf } from '../agent/notes';
import type { WorkerSinks } from '../agent/protocol';
import type { Backend } from '../client/backend';
import { wholeResult } from '../client/result';

/** What `onEvent` gets: a run's durable events, with each message's text in one piece. */
export type LifecycleEvent = EventBody & EventOrigin;

export type NoteSink = (info: WorkflowInfo, ...args: Parameters<WorkerSinks['note']>) => void;

/** Calls the user's hook for each event in order, off the workflow's path. `idle` waits for the calls so far. */
export function createHooks(
  backend: Backend,
  onEvent: (event: LifecycleEvent) => unknown,
): { note: NoteSink; idle(): Promise<unknown> } {
  const queues = new Map<string, Promise<void>>();
  const note: NoteSink = ({ workflowId: runId, workflowType: name }, written, { depth }, content) => {
    const deliver = async (): Promise<void> => {
      const events: EventBody[] =
        written.type === 'end'
          ? [{ type: 'end', result: await wholeResult(backend, written.result) }]
          : await eventsOf(written, content, runId, backend.values.load);
      for (const event of events)
        if (!('text' in event) || event.text !== '') await onEvent({ ...clone(event), runId, name, depth });
    };
    const queue: Promise<void> = (queues.get(runId) ?? Promise.resolve())
      .then(deliver)
      .catch((error: unknown) => backend.warn(`onEvent failed: ${messageOf(error)}`))
      .finally(() => queues.get(runId) === queue && queues.delete(runId));
    queues.set(runId, queue);
  };
  return { note, idle: () => Promise.all(queues.values()) };
}
