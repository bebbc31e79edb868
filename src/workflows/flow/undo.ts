import type { Policy } from '../../agent/effect';
import { NONE, type UndoEntry } from '../../agent/entries';
import type { Failure } from '../../agent/errors';
import { invoke, recall } from '../invoke';
import { perform } from '../perform';
import { failureIn, Stop } from '../stop';
import { report } from './flow';
import type { Place } from './state';
import type { StepReply } from './work';

const UNDO_ATTEMPTS = 3;

export function pushUndo({ run, undos }: Place, what: Pick<UndoEntry, 'node' | 'nested'>): void {
  undos.head = run.journal.append({ kind: 'undo', previous: undos.head, ...what });
}

/** Runs undos one at a time, newest first. Nothing stops this, and an undo that fails does not hold up the rest. */
export async function unwind(place: Place): Promise<void> {
  const { run, undos } = place;
  while (undos.head !== NONE || undos.rest.length > 0) {
    if (undos.head === NONE) {
      undos.head = undos.rest.pop()!;
      continue;
    }
    const { node, nested, previous } = await recall<'undo'>(run, undos.head);
    if (node) {
      const error = await undo(place, node).catch(failureIn);
      run.journal.append({ kind: 'undone', path: node.path, error });
      report(place, node.path, node.type, error ? 'undo_failed' : 'undone', error);
    } else undos.rest.push(previous);
    Object.assign(undos, { head: nested ?? previous, tries: {} });
  }
}

async function undo({ run, undos }: Place, node: NonNullable<UndoEntry['node']>): Promise<Failure | undefined> {
  const { path, type, scope, value, timeoutMs } = node;
  const policy: Policy = { effect: 'idempotent', timeoutMs, attempts: UNDO_ATTEMPTS, delayMs: 1000 };
  const reply = await perform<StepReply>(run, {
    subject: `Undo ${path}`,
    policy,
    tries: undos.tries,
    stop: Stop.NEVER,
    attempt: (attempt, options) => invoke(run, 'step', { ...attempt, path, type, scope, undo: { value } }, options),
  });
  return reply.status === 'done' ? undefined : { code: 'step_failed', message: reply.message };
}
