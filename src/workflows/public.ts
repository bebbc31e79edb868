import { executeChild } from '@temporalio/workflow';
import type { Json } from '../agent/json';
import type { AgentInput } from '../agent/messages';
import type { WireOptions } from '../agent/protocol';
import type { AgentResult, WorkflowResult } from '../agent/result';
import perdure from './index';

// `perdure/workflow`: for code that runs in Temporal's workflow sandbox.

/** Export this as your workflow module's default to serve Perdure's definitions from your own worker. */
export const perdureWorkflow = perdure;

export interface ChildRunOptions extends WireOptions {
  /** The child's workflow id. Default: a new one. */
  id?: string;
  /** Where Perdure's definitions are served. Default: this workflow's queue. */
  taskQueue?: string;
}

function runChild<Result>(
  name: string,
  input: unknown,
  { id, taskQueue, ...options }: ChildRunOptions,
): Promise<Result> {
  return executeChild<(...args: unknown[]) => Promise<Result>>(name, {
    workflowId: id,
    taskQueue,
    args: [input, options],
    parentClosePolicy: 'REQUEST_CANCEL',
  });
}

/** Runs an agent as a child of your workflow. Cancelling the scope cancels it, and gives its `cancelled` result. */
export function runAgent<Output = string>(
  name: string,
  input: AgentInput,
  options: ChildRunOptions = {},
): Promise<AgentResult<Output>> {
  return runChild(name, input, options);
}

/** Like `runAgent`, for a Perdure workflow. */
export function runWorkflow<Output = Json>(
  name: string,
  input: Json,
  options: ChildRunOptions = {},
): Promise<WorkflowResult<Output>> {
  return runChild(name, input, options);
}
