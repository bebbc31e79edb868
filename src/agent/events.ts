import type { Failure } from './errors';
import type { Json, JsonSchema } from './json';
import type { TokenUsage } from './model';
import type { NodePlan } from './plan';
import type { Outcome, RunResult, Verdict } from './result';

/** What a run can wait for a person to do. */
export type Request =
  | { kind: 'approval'; toolName: string; toolCallId?: string; node?: string; input: Json; schema?: JsonSchema }
  /** A `human` node. */
  | { kind: 'question'; node: string; prompt: string; schema: JsonSchema }
  /** A `once` step that may or may not have acted: `approve` runs it again, `answer` gives its value, `reject` fails it. */
  | { kind: 'unknown_outcome'; node: string; prompt: string };

export type Pending = Request & {
  /** For `approve`, `reject` and `answer`. */
  id: string;
  /** The run that waits, which may be a child of the one that you asked. */
  runId: string;
  /** ISO 8601. */
  since: string;
  expiresAt?: string;
};

export type Action = 'approve' | 'reject' | 'answer';

/** Events that a workflow states in full. */
export type PlainEvent =
  /** `subject` is a model, a tool or a node. */
  | { type: 'retry'; subject: string; attempt: number; delayMs: number; error: string }
  /** A cascade moves on. */
  | { type: 'fallback'; from: string; to: string; reason: string }
  /** A pending item is settled. `expire` and `withdraw` come from its deadline and from a cancel. */
  | {
      type: 'decision';
      id: string;
      action: Action | 'expire' | 'withdraw';
      by?: string;
      reason?: string;
      digest?: string;
    }
  | { type: 'node'; path: string; nodeType: NodePlan['type']; status: NodeStatus; error?: Failure }
  /** A sub-agent or child workflow, whose own events come between `started` and its outcome. */
  | {
      type: 'child';
      childId: string;
      childName: string;
      status: 'started' | Outcome;
      toolCallId?: string;
      node?: string;
    }
  | { type: 'handoff'; to: string }
  | { type: 'compaction' }
  | ({ type: 'verdict' } & Verdict)
  /** The run waits for a worker that has what it needs, or for its store. */
  | { type: 'blocked'; reason: string }
  /** An outside event or a steering message was refused. */
  | { type: 'warning'; message: string };

export type NodeStatus = 'running' | Outcome | 'undone' | 'undo_failed';

export type EventBody =
  | PlainEvent
  /** `input` is what validation and the input guardrails left of it. */
  | { type: 'start'; kind: 'agent' | 'workflow'; input: Json }
  /** A model call begins. */
  | { type: 'turn'; turn: number; model: string }
  | { type: 'text'; text: string }
  | { type: 'reasoning'; text: string }
  /** Withdraws the last `length` characters of this run's text: all that a failed or rejected attempt gave. */
  | { type: 'reset'; length: number }
  | { type: 'usage'; model: string; tokensUsed: TokenUsage; estimatedCostUsd: number | null }
  | { type: 'tool_call'; toolCallId: string; toolName: string; input: Json }
  /** `executed` is false for a call that was denied, rejected or invalid. */
  | {
      type: 'tool_result';
      toolCallId: string;
      toolName: string;
      output: Json;
      isError: boolean;
      executed: boolean;
      durationMs: number;
    }
  /** Something waits in `pending()`. */
  | ({ type: 'approval' } & Pending)
  /** The last event, once, for the run that you follow. */
  | { type: 'end'; result: RunResult };

export interface EventOrigin {
  /** The run that it happened in: the one you follow, or one beneath it. */
  runId: string;
  /** That run's definition. */
  name: string;
  /** 0 for the run that you follow, 1 for its children, and so on. */
  depth: number;
}

export type RunEvent = EventBody &
  EventOrigin & {
    /** Pass it as `after` to go on from here. */
    cursor: string;
  };

export interface NodeProgress {
  /** The node's path, with no map indexes or loop rounds. */
  id: string;
  status: NodeStatus;
  /** Executions so far, which are several inside a map or a loop. */
  running: number;
  completed: number;
  failed: number;
  /** Why a `waitFor` node last dropped an event. */
  dropped?: string;
}
