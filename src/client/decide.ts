import { LRUCache } from 'lru-cache';
import { PerdureError } from '../agent/errors';
import type { PlainEvent } from '../agent/events';
import { jsonBytes } from '../agent/json';
import { LIMITS } from '../agent/limits';
import { type Decision, decisionDigest, type DecisionReply, MESSAGES } from '../agent/protocol';
import type { Backend } from './backend';
import { describeRun, ifFound, openTree, pendingIn } from './describe';
import { viaWorker } from './query';
import { settledNotes } from './history';

const PAST = {
  approve: 'approved',
  reject: 'rejected',
  answer: 'answered',
  expire: 'left until it expired',
  withdraw: 'withdrawn when its run stopped',
};

/** Sends a decision to whichever run beneath `id` waits for it. */
export async function decide(backend: Backend, id: string, decision: Decision): Promise<void> {
  if (jsonBytes(decision) > LIMITS.payloadBytes) {
    throw new PerdureError('too_large', `An answer or edited arguments may be at most ${LIMITS.payloadBytes} bytes.`);
  }
  const workflowId = await locate(backend, id, decision.id);
  if (workflowId !== undefined) {
    const handle = backend.client.workflow.getHandle(workflowId);
    const update = (): Promise<DecisionReply> =>
      handle.executeUpdate<DecisionReply, [Decision]>(MESSAGES.decide, { args: [decision] });
    const reply = await viaWorker(backend, `run "${workflowId}"`, update).catch(ifFound);
    if (reply?.status === 'accepted') return;
    if (reply?.status === 'refused') throw new PerdureError(reply.failure.code, reply.failure.message);
  }

  const earlier = await findDecision(backend, id, decision.id);
  if (!earlier)
    throw new PerdureError(
      'not_found',
      `Nothing with the id "${decision.id}" waits in run "${id}". See its pending().`,
    );
  if (earlier.digest === decisionDigest(decision)) return;
  const how = earlier.action === decision.action ? ' with another value' : '';
  throw new PerdureError(
    'conflict',
    `"${decision.id}" was already ${PAST[earlier.action]}${how}${earlier.by ? ` by ${earlier.by}` : ''}.`,
  );
}

/** Which run waits for an item, as found earlier. Without it, deciding each of many would look at them all each time. */
const locations = new WeakMap<Backend, LRUCache<string, string>>();

async function locate(backend: Backend, id: string, itemId: string): Promise<string | undefined> {
  const known = locations.get(backend) ?? new LRUCache<string, string>({ max: 10_000 });
  locations.set(backend, known);
  const keyOf = (item: string): string => JSON.stringify([id, item]);
  if (known.has(keyOf(itemId))) return known.get(keyOf(itemId));
  for (const { description, memo } of await openTree(backend, await describeRun(backend, id))) {
    const { workflowId } = description;
    const items = memo.pending === 'many' ? await pendingIn(backend, workflowId, memo) : (memo.pending ?? []);
    for (const item of items) known.set(keyOf(item.id), workflowId);
  }
  return known.get(keyOf(itemId));
}

async function findDecision(
  backend: Backend,
  runId: string,
  id: string,
): Promise<(PlainEvent & { type: 'decision' }) | undefined> {
  const runs = [runId];
  for (let next; (next = runs.pop()) !== undefined;) {
    for (const note of (await settledNotes(backend, next).catch(ifFound)) ?? []) {
      if (note.type === 'decision' && note.id === id) return note;
      if (note.type === 'child' && note.status === 'started') runs.push(note.childId);
    }
  }
  return undefined;
}
