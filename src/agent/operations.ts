import type { Effect, RunContext } from './effect';
import type { Ending, WireResult } from './ending';
import type * as Entries from './entries';
import type { Position, Source, Stored } from './entries';
import type { ErrorCode, Failure } from './errors';
import type { Request } from './events';
import type { Json } from './json';
import type { ModelFault, ModelReply, TokenUsage } from './model';
import type { Plan, RunSettings } from './plan';
import type { Note, Override, WireOptions } from './protocol';
import type { Verdict } from './result';

// Everything that a workflow asks of a worker. Each operation is one activity type, `perdure.<name>`.

/** Added to every request. The journal stays out of history: `at` says how much of it the operation may read. */
export interface Envelope {
  /** Numbers the run's operations. It is the activity's id, and the reply repeats it. */
  op: number;
  at: Position;
  /** The plan entry of the definition that it concerns. */
  plan: number;
  /** Events that ride along into history. */
  notes?: Note[];
}

/** Replies that any operation can give instead of its own. */
export type Interruption =
  /** No user code has acted: the worker lacks the definition, or cannot reach the journal or the store. `code` is for a run that gives up. */
  | { status: 'blocked'; reason: string; code?: ErrorCode }
  /** Too slow or too large for a local activity. */
  | { status: 'regular' }
  | Lost
  | Failed;

/** A worker took it and gave no result: the worker died, or the call was aborted. */
export interface Lost {
  status: 'lost';
  timedOut?: true;
  /** No heartbeat ever reached Temporal. An attempt with `claim` has then not begun, and never will. */
  unclaimed?: true;
}

export interface Failed {
  status: 'failed';
  failure: Failure;
  /** The code had run, or may have, by the time this went wrong. */
  acted?: true;
}

export type Done<Body> = { status: 'done' } & Body;

/** The replies of code with effects, besides its result. */
export type Setback =
  | { status: 'threw'; message: string; durationMs: number }
  /** What `recover` found, or that a repeat is no longer safe. */
  | { status: 'not_done' }
  | { status: 'unknown'; reason?: string };

export interface AttemptRequest {
  mode?: 'recover';
  /** From 1. */
  attempt: number;
  timeoutMs: number;
  /** The plan's effect, which a deploy may have outdated. */
  effect: Effect;
  /** An earlier attempt may have acted. */
  repeat?: true;
  /** Act only once Temporal has stored a heartbeat, so that a task which was dropped can be told from one that ran. */
  claim?: true;
}

/** One tool call of a reply. */
export interface CallRef {
  reply: number;
  call: number;
  mcp?: { server: string; tool: string };
  /** An entry with other arguments than the model's. */
  input?: number;
}

export interface CallSummary {
  name: string;
  /** Of the name and arguments. */
  digest: string;
  problem?: 'unreadable' | 'cut_off';
}

export type ModelTask =
  | { purpose: 'turn'; turn: number; compacted?: true; withhold?: true; watched?: true }
  | { purpose: 'summary'; task: number; window?: number }
  /** `foreign`: the judge is not one of the agent's own models. */
  | { purpose: 'judge'; foreign?: true };

export interface Billing {
  usage?: TokenUsage;
  /** Null if the price is unknown. */
  cost?: number | null;
  usageLost?: true;
}

export type ModelOutcome =
  | Done<{ entry: Entries.ReplyEntry; calls?: CallSummary[]; stop: ModelReply['stop']; blank?: true; detail?: string }>
  | Done<{ summary: Entries.SummaryEntry }>
  | Done<{ verdict: Verdict }>
  /** With `overflow`, `window` is the size in tokens to get under, if the one that was assumed is too large, and `hopeless` says that no summary can help. */
  | {
      status: 'fault';
      kind: ModelFault['kind'];
      message: string;
      retryAfterMs?: number;
      window?: number;
      hopeless?: true;
    };

interface Reviewed {
  rewritten?: Entries.ReplyEntry;
  /** The text, if it was withheld and the guardrails have passed it. */
  passed?: Stored<string>;
}

export interface Operations {
  plan(request: {
    definition: { name: string; version?: number };
    key: string;
    rootKey: string;
    /** For a handoff or a fork, the entry that already has it. */
    input: Stored<unknown> | { task: number };
    /** For a fork. */
    override?: Override;
    options: WireOptions;
    context?: Stored<RunContext>;
    /** A `usd` budget applies from above. */
    priced?: true;
  }):
    | Done<{
        plan: Plan;
        settings: RunSettings;
        entry: Entries.PlanEntry;
        /** The input, if validation, a guardrail or its size changed it. */
        input?: Stored;
        quick?: string[];
      }>
    | (Failed & { kind?: Plan['kind']; settings?: RunSettings });

  /** Validates a steering message, and puts it to the input guardrails. */
  steer(request: { message: number }): Done<{ entry: Entries.UserEntry }>;

  /** One attempt at one model call. `owner` is the plan entry of the run's own agent, after a handoff. */
  model(request: ModelTask & { model: string; summary?: number; owner?: number }): ModelOutcome & Billing;

  /** Validates a call, and asks its guardrails and its `approval`. With `edited`, a person's arguments instead. */
  check(
    request: CallRef & { ask?: true; edited?: Stored },
  ): Done<{ input?: Stored; request?: Stored<Request>; childInput?: Stored }> | { status: 'refused'; message: string };

  /** `approved` is the fingerprint of the tool that a person approved. On the `last` attempt, an error is a result. */
  tool(request: CallRef & AttemptRequest & { approved?: string; summary?: number; last?: true; checked?: true }):
    | Done<{ entry: Entries.ResultEntry; digest: string; stop?: Failure }>
    /** `unchecked`: since the plan was made, the tool has gained an approval or a guardrail. */
    | { status: 'refused'; message: string; unchecked?: true }
    | Setback;

  /** Puts a child's output to the tool-result guardrails. */
  screen(request: { result: number }): Done<{ entry: Entries.ResultEntry; stop?: Failure }>;

  /** Puts an answer to the output guardrails, the schema and, if `gated`, the `accept` of the `active` plan's agent. */
  review(request: {
    reply: number;
    gated?: true;
    withheld?: true;
    active: number;
  }):
    | (Done<{ structured?: Stored }> & Reviewed)
    | ({ status: 'invalid' | 'denied' | 'halted' | 'rejected'; message: string } & Reviewed);

  /** Asks a goal's `judge` function. */
  judge(request: { answer: number; first: number; structured?: Stored }): Done<{ verdict: Verdict }>;

  /** Runs a node's pure closure, and checks its value for that kind of node. `cases` are the plan's, and `ask` forces an approval. */
  closure(request: {
    path: string;
    type: string;
    role: 'value' | 'until';
    scope: number;
    cases?: string[];
    ask?: true;
  }): Done<{
    value: Stored<Json | undefined>;
    /** Of a map's items. */
    length?: number;
    request?: Stored<Request>;
    /** Of the tool that the request is about. */
    fingerprint?: string;
  }>;

  /** Validates an event, an answer or edited arguments against a node's schema. */
  validate(request: {
    path: string;
    value: Source;
    unchecked?: true;
  }): Done<{ value: Stored }> | { status: 'refused'; message: string };

  /** Runs a step, a tool node (with `input`) or an undo (with `undo`). It is refused if the tool is not the `approved` one. */
  step(
    request: AttemptRequest & {
      path: string;
      type: string;
      scope: number;
      input?: number;
      approved?: string;
      undo?: { value?: Source };
    },
  ): Done<{ value: Stored<Json | undefined>; durationMs: number }> | { status: 'refused'; message: string } | Setback;

  /** Reads back a sealed entry. */
  recall(request: { index: number }): Done<{ entry: Entries.Entry }>;

  /** Moves the journal's tail to the store. */
  seal(request: object): Done<{ segments: Entries.Segment[] }>;

  /** Builds a result from sealed or stored parts, within `limit` bytes. */
  finish(request: { ending: Ending; limit: number }): Done<{ result: WireResult }>;
}

export type OperationName = keyof Operations;
export type RequestOf<Name extends OperationName> = Parameters<Operations[Name]>[0];
export type ReplyOf<Name extends OperationName> = ReturnType<Operations[Name]>;

export const ACTIVITY_PREFIX = 'perdure.';
