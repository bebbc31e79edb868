import { isPerdureError, messageOf } from '../agent/errors';
import type { Interruption, OperationName } from '../agent/operations';
import { check } from './check';
import { Blocked, type Handler, type Operation } from './context';
import { finish, recall, seal } from './finish';
import { judge } from './judge';
import { model } from './model';
import { closure, step, validate } from './nodes';
import { plan, steer } from './plan';
import { review } from './review';
import { screen, tool } from './tool';

const HANDLERS: { [Name in OperationName]: Handler<Name> } = {
  plan,
  steer,
  model,
  check,
  tool,
  screen,
  review,
  judge,
  closure,
  validate,
  step,
  recall,
  seal,
  finish,
};

export const OPERATIONS = Object.keys(HANDLERS) as OperationName[];

export type Reply = { status: string };

/** Runs an operation whose journal is open. It never throws: trouble is a reply too. */
export async function handle(name: OperationName, operation: Operation): Promise<Reply> {
  try {
    return await HANDLERS[name](operation.request as never, operation);
  } catch (error) {
    return interruptionOf(error, operation);
  }
}

export function interruptionOf(error: unknown, { acted, signal }: Operation): Interruption {
  if (error instanceof Blocked) return { status: 'blocked', reason: error.message, code: error.code };
  const message = messageOf(error);
  const passing =
    signal.aborted || (isPerdureError(error) && (error.code === 'store' || error.code === 'invalid_config'));
  if (passing) return acted ? { status: 'lost' } : { status: 'blocked', reason: message };
  const failure = isPerdureError(error)
    ? { code: error.code, message }
    : { code: 'internal' as const, message: `Unexpected error: ${message}` };
  return { status: 'failed', failure, acted: acted || undefined };
}
