import { setTimeout as sleep } from 'node:timers/promises';
import { MESSAGES } from '../agent/protocol';
import { callKey, type Delta } from '../live/channel';
import { memory } from '../live/memory';
import type { Backend } from './backend';
import { decode } from './history';
import { query } from './query';

const POLL_MS = 50;
/** Polls slow down to this while a call writes nothing. */
const SLOWEST_POLL_MS = 250;

interface Poller {
  listeners: Set<(delta: Delta) => void>;
  latest: Delta[];
}

/** The readers of one call share one poll. */
const pollers = new WeakMap<Backend, Map<string, Poller>>();

export interface Call {
  id: string;
  execution: string;
  op: number;
}

/** Listens to a model call's text by the quickest way there is: this process, Redis, or else its heartbeats. */
export function listen(backend: Backend, call: Call, listener: (delta: Delta) => void): () => void {
  const key = callKey(call.execution, call.op);
  const stops = [
    memory.subscribe(key, listener),
    backend.redis?.subscribe(key, listener) ?? poll(backend, call, key, listener),
  ];
  return () => stops.forEach((stop) => stop());
}

function poll(backend: Backend, call: Call, key: string, listener: (delta: Delta) => void): () => void {
  const active = pollers.get(backend) ?? new Map<string, Poller>();
  pollers.set(backend, active);
  const poller = active.get(key) ?? { listeners: new Set(), latest: [] };
  poller.listeners.add(listener);
  poller.latest.forEach(listener);
  if (!active.has(key)) {
    active.set(key, poller);
    void keepPolling(backend, call, key, poller, () => active.delete(key));
  }
  return () => void poller.listeners.delete(listener);
}

async function keepPolling(
  backend: Backend,
  { id, execution, op }: Call,
  key: string,
  poller: Poller,
  done: () => void,
): Promise<void> {
  const request = { namespace: backend.settings.namespace, execution: { workflowId: id, runId: execution } };
  let announced = false;
  for (let delay = POLL_MS; ;) {
    await sleep(delay, undefined, { ref: false });
    if (poller.listeners.size === 0 || backend.closed.aborted || memory.has(key)) return done();
    if (!announced) query(backend, id, MESSAGES.watch).catch(() => undefined);
    announced = true;
    try {
      const { pendingActivities } = await backend.call(() =>
        backend.client.workflowService.describeWorkflowExecution(request),
      );
      const details = pendingActivities.find(({ activityId }) => activityId === String(op))?.heartbeatDetails;
      const deltas = (await decode<Delta[]>(backend, details?.payloads?.[0])) ?? [];
      const reach = (list: Delta[]): number => list.reduce((sum, { offset, text }) => sum + offset + text.length, 0);
      delay = reach(deltas) > reach(poller.latest) ? POLL_MS : Math.min(delay + 10, SLOWEST_POLL_MS);
      poller.latest = deltas;
      for (const listener of poller.listeners) deltas.forEach(listener);
    } catch {
      // The whole message comes from history in any case.
      delay = SLOWEST_POLL_MS * 4;
    }
  }
}
