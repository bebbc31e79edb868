import type { ErrorCode } from '../agent/errors';
import type { Json } from '../agent/json';
import type { ModelReply, ModelRequest, TokenUsage } from '../agent/model';
import type { Note } from '../agent/protocol';
import type { Outcome, RunResult } from '../agent/result';

// Traces, metrics and logs all see a worker through these types.

/** One attempt at a model call, a tool call or a step. */
export interface Call {
  kind: 'model' | 'tool' | 'step';
  /** `provider:model`, the tool, or the node's path with no indexes. */
  name: string;
  /** The agent or workflow that makes it. */
  definition: string;
  runId: string;
  rootKey: string;
  /** What a model call is for, or how a tool or a step is run: `run`, `recover` or `undo`. */
  purpose: string;
  attempt?: number;
  toolCallId?: string;
  /** A step's whole path. */
  path?: string;
  /** Content: a tool's arguments. */
  input?: Json;
}

export interface CallResult {
  /** Why it did not succeed, from a small set of words. Never a message, which may quote content. */
  error?: string;
  durationMs: number;
  usage?: TokenUsage;
  cost?: number | null;
  stop?: ModelReply['stop'];
  /** Content, there only with `traceContent`. */
  exchange?: { request: ModelRequest; reply?: ModelReply };
  output?: Json;
}

export interface Watch {
  /** Runs the call. */
  around?: <T>(work: () => Promise<T>) => Promise<T>;
  /** With no result if the call never began, as when this worker turned it down. */
  end(result?: CallResult): void;
}

export interface RunIdentity {
  runId: string;
  definition: string;
  depth: number;
}

export interface EndedRun extends RunIdentity {
  kind: 'agent' | 'workflow';
  rootKey: string;
  parentId?: string;
  threadId?: string;
  startedAt: number;
  endedAt: number;
  outcome: Outcome;
  errorCode?: ErrorCode;
  totals: Pick<RunResult, 'tokensUsed' | 'estimatedCostUsd'>;
}

export interface Observer {
  call(call: Call): Watch;
  event?(note: Note, run: RunIdentity): void;
  ended(run: EndedRun): void;
}
