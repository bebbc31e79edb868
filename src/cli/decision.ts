import { setTimeout as sleep } from 'node:timers/promises';
import type { Command } from 'commander';
import { PerdureError } from '../agent/errors';
import type { Action, Pending } from '../agent/events';
import type { App, RunHandle } from '../client/types';
import { currentUser } from './interview';
import { confirm } from './output';
import { addClientFlags, type ClientFlags, withSession } from './session';
import { expectWorker } from './workers';

export type DecisionFlags = ClientFlags & { by?: string };

const DONE: Record<Action, string> = { approve: 'Approved', reject: 'Rejected', answer: 'Answered' };
/** Temporal's listing can lag a moment behind a run. */
const LOOKUP_DELAYS_MS = [0, 250, 750, 1000];

/** `extra` names the operands that follow the item's id. */
export function addDecisionFlags(command: Command, extra = ''): Command {
  command.usage(`[options] [run] <item>${extra}`).argument('<operands...>');
  return addClientFlags(command.option('--by <name>', 'who decides', currentUser()));
}

/** Sends a decision on the item that `ids` names: a run's id and the item's, or the item's alone. */
export async function sendDecision(
  action: Action,
  ids: string[],
  flags: DecisionFlags,
  send: (handle: RunHandle, id: string, item: Pending | undefined) => Promise<void>,
): Promise<void> {
  const id = ids.at(-1);
  if (id === undefined || ids.length > 2) {
    throw new PerdureError('invalid_input', `Wrong number of arguments. See: perdure ${action} --help`);
  }
  await withSession(flags, async (session) => {
    const handle = session.app.get(ids.length === 2 ? ids[0]! : await findRun(session.app, id));
    const item = (await handle.pending()).find((candidate) => candidate.id === id);
    if (item) await expectWorker(session);
    await send(handle, id, item);
    confirm(flags.json, { runId: handle.id, id, action }, `${DONE[action]} ${id} in ${handle.id}.`);
  });
}

async function findRun(app: App, id: string): Promise<string> {
  for (const delay of LOOKUP_DELAYS_MS) {
    await sleep(delay);
    const item = (await app.pending()).find((candidate) => candidate.id === id);
    if (item) return item.rootId;
  }
  throw new PerdureError('not_found', `Nothing with the id "${id}" waits for a person. See: perdure pending`);
}
