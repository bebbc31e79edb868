import { checkInput } from '../agent/validation';
import type { Definition } from '../agent/definition';
import type { RunContext } from '../agent/effect';
import { PerdureError } from '../agent/errors';
import type { RunResult } from '../agent/result';
import { backendOf } from '../client/app';
import { awaitResult } from '../client/result';
import type { RunHandle, RunOptions } from '../client/types';
import { digestOf } from './access';
import type { Call } from './route';

export interface StartRequest extends Pick<RunOptions, 'budget' | 'timeout'> {
  input?: unknown;
  context?: RunContext;
  wait?: boolean;
}

/** Starts a run or a thread's message for the caller. `begin` gets an `id` if there is an idempotency key. */
export async function startFor(
  { access, request }: Pick<Call, 'access' | 'request'>,
  definition: Definition,
  { input, budget, timeout, context, wait }: StartRequest,
  begin: (options: RunOptions) => Promise<RunHandle>,
): Promise<{ id: string; result?: RunResult }> {
  if (context && !access.operator)
    throw new PerdureError('invalid_input', "A caller cannot set context. It comes from the server's context option.");
  // The run would refuse the same input, but only after the caller had been told that it started.
  await checkInput(definition, input);
  const key = request.headers.get('idempotency-key');
  const digest = key && digestOf([definition.name, input, budget, timeout, context]);
  const { id } = await begin({
    id: key ? `run-${access.scoped(key)}` : undefined,
    budget,
    timeout,
    context: { ...(await access.context()), ...context },
    metadata: digest ? { ...access.metadata, request: digest } : access.metadata,
  });
  if (digest && (await access.find(id))?.metadata?.request !== digest)
    throw new PerdureError('conflict', 'This Idempotency-Key was used for a different request. Send a new one.');
  if (!wait) return { id };
  const backend = backendOf(access.app);
  const result = await awaitResult(backend, id, request.signal).catch((error: unknown) => {
    // The run has started, and an error would invite the caller to start another.
    if (!backend.closed.aborted) throw error;
  });
  return result ? { id, result } : { id };
}
