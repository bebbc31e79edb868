import type { ErrorCode, Failure } from './errors';
import type { Json } from './json';
import type { NodePlan } from './plan';
import type { UsageTotals } from './usage';

export interface ToolCallRecord {
  toolName: string;
  /** The provider's id, made unique if it was not. */
  toolCallId: string;
  input: Json;
  /** The whole value that the tool returned, or the text of its error. */
  output: Json;
  isError: boolean;
  durationMs: number;
}

export interface Verdict {
  met: boolean;
  reason: string;
  /** One for each of the goal's criteria. */
  criteria?: { criterion: string; met: boolean; reason: string }[];
}

interface AgentResultBase extends UsageTotals {
  /** The final text response. */
  text: string;
  /** How many tool calls the model made, denied ones included. */
  toolCallsMade: number;
  /** The calls that were executed, in dispatch order. Denied, blocked and invalid calls are absent. */
  toolCallResults: ToolCallRecord[];
  /** The last model that produced a response, as `provider:model`. */
  modelName: string | null;
  /** Null with no goal. Otherwise, whether the judge confirmed it. */
  goalMet: boolean | null;
  /** The judge's verdicts, oldest first. */
  verdicts: Verdict[];
}

export interface AgentSuccess<Output> extends AgentResultBase {
  success: true;
  /** The text, or the typed object when a schema was given. */
  output: Output;
  /** The validated JSON, or null. */
  structured: Json;
  error: null;
  errorCode: null;
}

export interface AgentFailure extends AgentResultBase {
  success: false;
  /** The raw text on `invalid_output`, and otherwise null. */
  output: string | null;
  structured: null;
  /** Names the cause and the fix. */
  error: string;
  errorCode: ErrorCode;
}

/** What every agent run gives. A failed one keeps the usage and tool records so far. */
export type AgentResult<Output = string> = AgentSuccess<Output> | AgentFailure;

export interface NodeRecord {
  /** Such as `verdict/high/review` or `checks[3]/check`. */
  path: string;
  name: string;
  type: NodePlan['type'];
  status: 'completed' | 'failed' | 'cancelled';
  /** ISO 8601. */
  startedAt: string;
  durationMs: number;
  error?: Failure;
  /** In a fork: the value comes from the run that was forked. */
  reused?: true;
  /** Of an `agent` or `workflow` node's run, for `app.get`. */
  runId?: string;
  /** Of an `agent` node's run. */
  result?: AgentResult<Json>;
}

interface WorkflowResultBase extends UsageTotals {
  /** Every node that ran, in the order they ended. */
  nodes: NodeRecord[];
  /** The paths of the nodes that were undone, in that order. */
  undone: string[];
  failedUndos: { node: string; message: string }[];
}

/** What every workflow run gives. Usage and cost are summed over all agents inside. */
export type WorkflowResult<Output = Json> = WorkflowResultBase &
  (
    | { status: 'completed'; output: Output; error: null }
    | { status: 'failed' | 'cancelled'; output: null; error: { code: ErrorCode; message: string; node: string | null } }
  );

export type RunResult = AgentResult<Json> | WorkflowResult;

/** A child's failed undos, or one line for them all if they overflowed its result. */
export function failedUndosOf(result: object, runId: string): { node: string; message: string }[] {
  if (!('failedUndos' in result)) return [];
  if (Array.isArray(result.failedUndos)) return result.failedUndos as { node: string; message: string }[];
  return [{ node: '*', message: `Many undos failed. The result of the run ${runId} lists them.` }];
}

/** Why a run failed, if it did. */
export function failureOf(result: AgentResult<unknown> | WorkflowResult<unknown>): Failure | undefined {
  if ('success' in result) return result.success ? undefined : { code: result.errorCode, message: result.error };
  if (!result.error) return undefined;
  const { code, message, node } = result.error;
  return node === null ? { code, message } : { code, message, node };
}

export type Outcome = 'completed' | 'failed' | 'cancelled';

export function outcomeOf(failure: Failure | undefined): Outcome {
  if (!failure) return 'completed';
  return failure.code === 'cancelled' ? 'cancelled' : 'failed';
}
