import type { z } from 'zod';
import { messageOf, PerdureError } from '../agent/errors';
import { exactJson, type Json } from '../agent/json';
import { MESSAGES } from '../agent/protocol';
import type { RunResult } from '../agent/result';
import type { Backend } from './backend';
import { decide } from './decide';
import { describeRun, ifFound, openTree, pendingInTree, statusOf } from './describe';
import { followRun } from './events';
import { awaitResult, parseAgain } from './result';
import type { RunHandle, RunStream } from './types';

/** Throws unless JSON would carry the value unchanged. */
export function sendable(value: unknown, what: string): Json | undefined {
  try {
    return exactJson(value);
  } catch (error) {
    throw new PerdureError('invalid_input', `In ${what}, ${messageOf(error)}.`);
  }
}

export function checkId(id: unknown, what: string): string {
  if (typeof id === 'string' && /^[^\0]+$/.test(id) && Buffer.byteLength(id) <= 700) return id;
  throw new PerdureError('invalid_input', `${what} must be text of 1 to 700 bytes, with no NUL.`);
}

/** `known` has what only the run's starter knows. */
export function createHandle(
  backend: Backend,
  id: string,
  known: { output?: z.ZodType; execution?: string } = {},
): RunHandle {
  checkId(id, "A run's id");
  const subject = `run "${id}"`;
  const temporal = backend.client.workflow.getHandle(id);
  const result = async (): Promise<RunResult> => parseAgain(await awaitResult(backend, id), known.output);

  const signal = async (kind: 'agent' | 'workflow', name: string, args: unknown[], payload: unknown): Promise<void> => {
    const { memo } = await describeRun(backend, id);
    if (memo.kind && memo.kind !== kind) {
      throw new PerdureError(
        'invalid_input',
        `Only an agent takes send(), and only a workflow takes signal(). The ${subject} is not that.`,
      );
    }
    const stored = await backend.values.pack(sendable(payload, 'the message') ?? null, 'The message');
    const sent = await backend
      .call(() => temporal.signal(name, ...args, stored).then(() => true), { subject })
      .catch(ifFound);
    if (!sent) throw new PerdureError('conflict', `The ${subject} has ended.`);
  };

  return {
    id,
    result,
    status: () => statusOf(backend, id),
    events: (options) => followRun(backend, id, { ...options, execution: known.execution, result }),
    pending: async () => pendingInTree(backend, await openTree(backend, await describeRun(backend, id))),
    approve: async (item, { input, by } = {}) =>
      decide(backend, id, { id: item, action: 'approve', value: sendable(input, 'the input'), by }),
    reject: (item, reason, { by } = {}) => decide(backend, id, { id: item, action: 'reject', reason, by }),
    answer: async (item, value, { by } = {}) =>
      decide(backend, id, { id: item, action: 'answer', value: sendable(value, 'the answer'), by }),
    send: (message) => signal('agent', MESSAGES.send, [], message),
    signal: (event, payload) => signal('workflow', MESSAGES.event, [event], payload),
    async cancel() {
      const asked = await backend.call(() => temporal.cancel(), { subject }).catch(ifFound);
      // Temporal answers alike for a run that has ended and for one that never was.
      if (!asked) await describeRun(backend, id);
    },
    history: () => backend.call(() => temporal.fetchHistory(), { subject }),
    export: async (options) => (await import('../recording/export')).exportRun(backend, id, options),
    fork: async (options) => (await import('./fork')).forkRun(backend, id, options),
  };
}

export function createStream(starting: Promise<RunHandle>): RunStream {
  // The error reaches whoever reads the stream or its result.
  starting.catch(() => undefined);
  return {
    handle: () => starting,
    result: async () => (await starting).result(),
    async *[Symbol.asyncIterator]() {
      yield* (await starting).events();
    },
  };
}
