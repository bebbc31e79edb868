import { calleeOf } from '../activities/callee';
import type { Operation } from '../activities/context';
import type { Reply } from '../activities/handlers';
import type { Billing, Interruption, OperationName, ReplyOf, RequestOf } from '../agent/operations';
import { nodeId } from '../agent/plan';
import type { Call, CallResult } from './observer';

/** The call that an operation is about to make. Operations that only keep Perdure's own books make none. */
export async function callOf(name: OperationName, operation: Operation): Promise<Call | undefined> {
  if (name !== 'model' && name !== 'tool' && name !== 'step') return undefined;
  const { definition, rootKey } = await operation.plan();
  const common = { kind: name, definition: definition.name, runId: operation.runId, rootKey };
  const request: unknown = operation.request;
  if (name === 'model') {
    const { model, purpose } = request as RequestOf<'model'>;
    return { ...common, name: model, purpose };
  }
  if (name === 'step') {
    const { path, undo, mode = 'run', attempt } = request as RequestOf<'step'>;
    return { ...common, name: nodeId(path), path, purpose: undo ? 'undo' : mode, attempt };
  }
  const { mode = 'run', attempt } = request as RequestOf<'tool'>;
  const callee = await calleeOf(request as RequestOf<'tool'>, operation);
  return { ...common, name: callee.name, toolCallId: callee.id, input: callee.input, purpose: mode, attempt };
}

export type CallReply = (ReplyOf<'model' | 'tool' | 'step'> | Interruption) & Billing;

export function resultOf(given: Reply, { signal }: Operation, durationMs: number): CallResult {
  const reply = given as CallReply;
  const error = errorOf(reply);
  return {
    error: error && signal.aborted ? 'aborted' : error,
    durationMs,
    usage: reply.usage,
    cost: reply.cost,
    stop: 'calls' in reply ? reply.stop : undefined,
  };
}

function errorOf(reply: CallReply): string | undefined {
  switch (reply.status) {
    case 'done':
      return 'entry' in reply && 'isError' in reply.entry && reply.entry.isError ? 'threw' : undefined;
    case 'not_done':
      return undefined;
    case 'fault':
      return `provider_${reply.kind}`;
    case 'failed':
      return reply.failure.code;
    case 'lost':
      return reply.timedOut ? 'timeout' : 'lost';
    default:
      return reply.status;
  }
}
