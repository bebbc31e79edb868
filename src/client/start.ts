import { randomUUID } from 'node:crypto';
import type { z } from 'zod';
import { checkBudget, checkKeys, jsonSchemaOf } from '../agent/checks';
import { isDefinition, optionsOf } from '../agent/definition';
import { milliseconds } from '../agent/duration';
import type { RunContext } from '../agent/effect';
import { isRef, type Stored } from '../agent/entries';
import { isPerdureError, messageOf, PerdureError } from '../agent/errors';
import { type JsonObject, jsonBytes } from '../agent/json';
import { FORMAT } from '../agent/limits';
import { MEMO, ownerAttributes, type RunMemo, type Start, type WireOptions } from '../agent/protocol';
import { fingerprint } from '../agent/hash';
import type { Backend } from './backend';
import { describeRun } from './describe';
import { checkId, createHandle, sendable } from './handle';
import type { RunHandle, RunOptions, Target } from './types';

export type AnyRunOptions = RunOptions & { output?: z.ZodType };

/** A run's arguments and memo, ready for Temporal. */
export interface Prepared {
  name: string;
  input: Stored<unknown>;
  options: WireOptions;
  context?: Stored<RunContext>;
  metadata?: JsonObject;
  owner?: string;
  memo: Record<string, unknown>;
  /** The input is past its limit, so the run is started only to fail. */
  refusal?: Start['refusal'];
}

const METADATA_BYTES = 4096;

export function nameOf(target: Target): string {
  if (isDefinition(target)) return target.name;
  if (typeof target === 'string' && target !== '') return target;
  throw new PerdureError('invalid_input', 'The target must be an agent, a workflow, or the name of one.');
}

/** The value of the owner's search attribute, if there is an owner and the server has the attribute. */
export async function ownerTag(backend: Backend, metadata: JsonObject | undefined): Promise<string | undefined> {
  const owner = metadata?.owner;
  return typeof owner === 'string' && (await backend.searchable()) ? fingerprint(owner).slice(0, 3) : undefined;
}

export async function prepare(
  backend: Backend,
  target: Target,
  input: unknown,
  given: AnyRunOptions = {},
): Promise<Prepared> {
  const name = nameOf(target);
  const { output, budget, timeout, failExecution } = given;
  let options: WireOptions;
  try {
    checkKeys('Run options', given, ['id', 'output', 'context', 'budget', 'timeout', 'failExecution', 'metadata']);
    checkBudget('Run options', budget);
    if (jsonBytes(given.metadata) > METADATA_BYTES) throw new Error(`metadata may be at most ${METADATA_BYTES} bytes.`);
    options = {
      output: output && jsonSchemaOf(output, 'The run option output'),
      budget,
      timeout: timeout === undefined ? undefined : milliseconds(timeout, 'timeout'),
      failExecution,
      version: isDefinition(target) ? optionsOf(target).version : undefined,
    };
  } catch (error) {
    throw new PerdureError('invalid_input', messageOf(error));
  }

  const metadata = sendable(given.metadata, 'the metadata') as JsonObject | undefined;
  const run: RunMemo = { format: FORMAT, kind: isDefinition(target) ? target.kind : undefined, state: 'running' };
  const prepared: Prepared = {
    name,
    input: { value: null },
    options,
    metadata,
    owner: await ownerTag(backend, metadata),
    memo: { [MEMO.run]: run, ...(metadata && { [MEMO.metadata]: metadata }) },
  };
  try {
    const context = sendable(given.context, 'the context') as RunContext | undefined;
    const stored = context && (await backend.values.pack(context, 'The context'));
    if (isRef(stored)) prepared.context = stored;
    else options.context = context;
    prepared.input = await backend.values.pack(sendable(input, 'the input'), 'The input');
  } catch (error) {
    if (!isPerdureError(error) || error.code !== 'too_large') throw error;
    prepared.refusal = { code: error.code, message: error.message };
  }
  return prepared;
}

/** A small input stays where a plain client would put it, and where Temporal's UI shows it. */
export function argumentsOf({ input, options, context, refusal }: Prepared, more: Partial<Start> = {}): unknown[] {
  const start: Start = { format: FORMAT, input: isRef(input) ? input : undefined, context, refusal, ...more };
  return [isRef(input) ? null : input.value, options, start];
}

export async function startRun(
  backend: Backend,
  target: Target,
  input: unknown,
  given: AnyRunOptions = {},
  more?: Partial<Start>,
): Promise<RunHandle> {
  const prepared = await prepare(backend, target, input, given);
  const { name, memo } = prepared;
  const id = checkId(given.id ?? `${name.slice(0, 64)}-${randomUUID()}`, 'The run option id');
  const start = (): Promise<{ firstExecutionRunId: string }> =>
    backend.client.workflow.start(name, {
      workflowId: id,
      taskQueue: backend.settings.taskQueue,
      args: argumentsOf(prepared, more),
      memo,
      typedSearchAttributes: ownerAttributes(prepared.owner),
      workflowIdReusePolicy: 'REJECT_DUPLICATE',
      requestEagerStart: backend.hasWorker,
    });
  try {
    const { firstExecutionRunId: execution } = await backend.call(start);
    return createHandle(backend, id, { output: given.output, execution });
  } catch (error) {
    if ((error as Error).name !== 'WorkflowExecutionAlreadyStartedError') throw error;
    const { type } = (await describeRun(backend, id)).description;
    if (type !== name)
      throw new PerdureError('conflict', `The id "${id}" belongs to a run of "${type}", not of "${name}".`);
    return createHandle(backend, id, { output: given.output });
  }
}
