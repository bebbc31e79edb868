import { setImmediate as nextTick } from 'node:timers/promises';
import type { Operation } from '../activities/context';
import type { Reply } from '../activities/handlers';
import { checkCount, checkKeys } from '../agent/checks';
import { PerdureError } from '../agent/errors';
import { callsOf } from '../agent/messages';
import type { Envelope, Interruption, OperationName, RequestOf } from '../agent/operations';
import { nodeId } from '../agent/plan';
import type { Middleware } from '../worker/activities';

/** Where a worker dies. Give one of `tool`, `step` and `model`. */
export interface CrashPoint {
  /**
   * `before`: the worker has taken the call, and its code has not begun. `during`: the code has begun, and its signal
   * is aborted. `after`: the code has finished, and its result is lost.
   */
  when: 'before' | 'during' | 'after';
  tool?: string;
  /** A node's name, id or path, and `name#undo` for its undo. */
  step?: string;
  /** An agent's name, `provider:model`, or true for any model call. */
  model?: string | true;
  /** Which of the matching calls, counted from 1. Default: 1. */
  call?: number;
}

export interface Trap {
  point: CrashPoint;
  seen: number;
  /** Called once the worker has been replaced. */
  sprung: () => void;
}

const SUBJECTS = ['tool', 'step', 'model'] as const;
const LOST: Interruption = { status: 'lost' };
const REGULAR: Interruption = { status: 'regular' };
const GONE: Interruption = { status: 'blocked', reason: 'The worker has crashed.' };

export function checkPoint(point: CrashPoint): void {
  checkKeys('A crash point', point, ['when', ...SUBJECTS, 'call']);
  checkCount('A crash point', 'call', point.call, 1);
  if (['before', 'during', 'after'].includes(point.when) && SUBJECTS.filter((key) => point[key]).length === 1) return;
  const shape = `when ('before', 'during' or 'after'), and one of tool, step and model`;
  throw new PerdureError('invalid_input', `A crash point needs ${shape}.`);
}

/**
 * One worker's mortality. When a trap springs, every call in flight is aborted and reported lost. That is the reply
 * which a workflow makes of a missed heartbeat, so the run sees a dead worker without the wait.
 */
export function mortal(traps: Set<Trap>, onCrash: (trap: Trap) => void): Middleware {
  const death = new AbortController();
  const dead = new Promise<Reply>((resolve) => death.signal.addEventListener('abort', () => resolve(LOST)));

  return async (name, operation, next) => {
    const trap = await trapFor(traps, name, operation);
    if (death.signal.aborted) return operation.local ? REGULAR : GONE;
    // A worker that dies in a local activity leaves no trace in history, so the call is made a regular one.
    if (trap && operation.local) return REGULAR;
    Object.assign(operation, { signal: AbortSignal.any([operation.signal, death.signal]) });
    if (!trap || !traps.has(trap) || ++trap.seen < (trap.point.call ?? 1)) {
      const reply = await Promise.race([next(), dead]);
      return death.signal.aborted && operation.local ? REGULAR : reply;
    }

    traps.delete(trap);
    if (trap.point.when === 'after') await Promise.race([next(), dead]);
    if (trap.point.when === 'during') await begun(operation, next());
    death.abort(new DOMException('The worker has crashed.', 'AbortError'));
    onCrash(trap);
    return LOST;
  };
}

async function begun(operation: Operation, work: Promise<Reply>): Promise<void> {
  let over = false;
  void work.then(() => (over = true));
  do await nextTick();
  while (!operation.acted && !over);
}

async function trapFor(traps: Set<Trap>, name: OperationName, operation: Operation): Promise<Trap | undefined> {
  if (traps.size === 0) return undefined;
  const names = await namesOf(name, operation);
  return [...traps].find(({ point }) => SUBJECTS.some((key) => point[key] && names[key]?.includes(point[key])));
}

async function namesOf(
  name: OperationName,
  operation: Operation,
): Promise<Partial<Record<(typeof SUBJECTS)[number], (string | true | undefined)[]>>> {
  const { request, journal, host } = operation;
  if (name === 'model') {
    return {
      model: [true, (request as Envelope & RequestOf<'model'>).model, (await operation.plan()).definition.name],
    };
  }
  if (name === 'tool') {
    const { reply, call, mode } = request as Envelope & RequestOf<'tool'>;
    const { parts } = await journal.at<'reply'>(reply);
    return mode ? {} : { tool: [callsOf(await host.values.load(parts))[call]!.name] };
  }
  const { path, undo, mode } = request as Envelope & RequestOf<'step'>;
  if (name !== 'step' || mode) return {};
  const node = host.registry.node(await operation.definition('workflow'), nodeId(path));
  const step = [path, nodeId(path), node?.plan.name].map((own) => (undo ? `${own}#undo` : own));
  return { step, tool: undo ? [] : [node?.target?.name] };
}
