import type { DefinitionId } from './definition';
import type { Duration } from './duration';
import type { RunContext } from './effect';
import type { WireResult } from './ending';
import type { JournalPage, JournalSeed, ReplyEntry, ResultEntry, Stored } from './entries';
import type { ErrorCode, Failure } from './errors';
import type { Action, NodeProgress, PlainEvent, Request } from './events';
import { fingerprint } from './hash';
import { canonicalJson, type Json, type JsonObject, type JsonSchema } from './json';
import type { Billing, Envelope, OperationName } from './operations';
import type { Plan } from './plan';
import type { Outcome } from './result';
import type { Budget, Spend, UsageTotals } from './usage';

// What passes between a run and its clients, its parent and its worker.

/** The second argument of a run, as any Temporal client may give it. */
export interface WireOptions {
  output?: JsonSchema;
  context?: RunContext;
  budget?: Budget;
  timeout?: Duration;
  failExecution?: boolean;
  version?: number;
}

export interface Parent {
  id: string;
  /** The top run's id and key. */
  rootId: string;
  rootKey: string;
  /** The ids of the runs above, from the top run to the parent. */
  ancestors: string[];
  /** A budget applies from above, so each call needs the parent's leave. */
  budgeted?: true;
  priced?: true;
}

/** Where a conversation stands, for the run that takes it up. */
export interface Conversation {
  journal: JournalSeed;
  summary?: number;
}

/** Starts a run partway through another's work. */
export type Fork =
  /** `active` had the conversation after a handoff. `unknown` has the digests of calls that must not be repeated. */
  | (Conversation & { kind: 'agent'; task: number; turn: number; active?: DefinitionId; unknown: string[] })
  /** By path: `done` has the entry of each node that is not to run again, and `children` how a node's run begins. */
  | {
      kind: 'workflow';
      journal: JournalSeed;
      scope: number;
      done: Record<string, number>;
      children: Record<string, Pick<Start, 'fork' | 'override'>>;
    };

/** What a fork gives an agent in place of its own. */
export interface Override {
  model?: string;
  instructions?: string;
}

/** The third argument of a run, which only Perdure gives. */
export interface Start {
  format: number;
  /** Stand in for the first argument and for `options.context`. */
  input?: Stored<unknown>;
  context?: Stored<RunContext>;
  parent?: Parent;
  /** Digests of the tool calls that must not be repeated. */
  unknown?: string[];
  /** The run answers a message of this thread. Without a conversation, it waits for its turn. */
  thread?: { id: string; conversation?: Conversation };
  fork?: Fork;
  override?: Override;
  /** The client found the input too large to send, so the run only fails. */
  refusal?: Failure;
  /** Someone reads the text as it comes. */
  watched?: true;
  /** The state of the execution that continued as this one. */
  resume?: unknown;
}

export const THREAD_TYPE = 'perdure.thread';
export const THREAD_PREFIX = 'thread:';
export const STATUS_ATTRIBUTE = 'PerdureStatus';
/** One of 4,096 buckets, by `metadata.owner`: enough that listing an owner's runs reads few others, and too few to name anyone. */
export const OWNER_ATTRIBUTE = 'PerdureOwner';

export function ownerAttributes(
  tag: string | undefined,
): { key: { name: string; type: 'KEYWORD' }; value: string }[] | undefined {
  return tag === undefined ? undefined : [{ key: { name: OWNER_ATTRIBUTE, type: 'KEYWORD' }, value: tag }];
}

/** A child's workflow id: recognisable, and short at any depth. */
export function childIdOf(rootId: string, hash: string): string {
  return `${Array.from(rootId).slice(0, 200).join('')}~${hash}`;
}

export const MESSAGES = {
  /** Update or signal, with a `Decision`. */
  decide: 'perdure.decide',
  /** Signal, with a `Stored` input. */
  send: 'perdure.send',
  /** Signal, with an event's name and its `Stored` payload. A signal of the event's own name works too. */
  event: 'perdure.event',
  /** Signal, with milliseconds. Only runs of a test app heed it. */
  advance: 'perdure.advance',
  /** Query, with an index; gives a `JournalPage`. */
  journal: 'perdure.journal',
  /** Query; gives `Progress`. */
  progress: 'perdure.progress',
  /** Query: asks for text to be sent as it comes, at no cost to history. */
  watch: 'perdure.watch',
  /** Signal to a thread, with the `attempt` of a message. */
  withdraw: 'perdure.withdraw',
  // Signals between a run and its parent or thread.
  report: 'perdure.report',
  ask: 'perdure.ask',
  grant: 'perdure.grant',
  probe: 'perdure.probe',
  turn: 'perdure.turn',
  /** A thread's update, with a `ThreadMessage`; gives the id of the run that answers. */
  message: 'perdure.message',
  /** A thread's query; gives its `ThreadState`. */
  conversation: 'perdure.conversation',
  /** A thread's signal. */
  close: 'perdure.close',
} as const;

export interface Decision {
  id: string;
  action: Action;
  /** An answer, or edited arguments. */
  value?: Json;
  reason?: string;
  by?: string;
}

/** Equal for a decision and its repeat. */
export function decisionDigest({ action, value }: Decision): string {
  return fingerprint(canonicalJson([action, value]));
}

export type DecisionReply = { status: 'accepted' | 'absent' } | { status: 'refused'; failure: Failure };

export interface ThreadMessage {
  id: string;
  input: Stored<unknown>;
  options: WireOptions;
  context?: Stored<RunContext>;
  metadata?: JsonObject;
  owner?: string;
  /** Names this try at sending it, which the client withdraws if it gives up. */
  attempt: string;
  refusal?: Failure;
  watched?: true;
}

export interface ThreadState {
  format: number;
  agent: string;
  conversation?: Conversation;
  /** The runs that have yet to report, in order. */
  queue?: Queued[];
  closed?: true;
}

export interface Queued {
  id: string;
  started?: true;
  /** It has the conversation. */
  briefed?: true;
}

export interface Report {
  id: string;
  /** A child's result. A thread needs none. */
  result?: WireResult;
  unknown?: Start['unknown'];
  /** A `once` call of the child's may have taken effect, and nothing has settled or undone it. */
  doubt?: true;
  conversation?: Conversation;
}

export interface PendingItem {
  id: string;
  request: Stored<Request>;
  since: number;
  expiresAt?: number;
}

export type RunState = 'running' | 'waiting' | 'blocked' | Outcome;

/** The memo under `MEMO.run`. It lets a client see a run's state with no worker. */
export interface RunMemo extends Partial<Pick<UsageTotals, 'tokensUsed' | 'estimatedCostUsd'>> {
  format: number;
  kind?: Plan['kind'] | 'thread';
  state: RunState;
  /** Of the first execution. */
  startedAt?: number;
  /** Of a child. */
  rootId?: string;
  threadId?: string;
  /** `'many'` if they are too large for a memo, and must be queried. */
  pending?: PendingItem[] | 'many';
  blocked?: string;
  /** Open children that an earlier execution started. */
  children?: string[];
  errorCode?: ErrorCode;
}

export const MEMO = { run: 'perdure', notes: 'perdure.notes', metadata: 'perdure.metadata' } as const;

export interface Progress {
  definition?: DefinitionId;
  plan?: Plan;
  spend: Spend;
  pending: PendingItem[];
  turn?: number;
  nodes?: NodeProgress[];
}

/**
 * A durable event as the workflow writes it. Content that an activity's reply already put in history is referred to
 * by that operation's number.
 */
export type Note =
  | PlainEvent
  /** The input is in the plan's reply or else, unchanged, in the run's arguments. */
  | { type: 'start'; kind: Plan['kind']; op: number }
  /** The reply of a model call. `withheld` leaves out its text and reasoning; `release` has a review's passed text. */
  | { type: 'reply'; op: number; withheld?: true }
  | { type: 'release'; op: number }
  | ({ type: 'billed'; model: string } & Billing)
  | { type: 'withdraw'; op: number }
  | { type: 'result'; id: string; name: string; op?: number; entry?: ResultEntry }
  | { type: 'pending'; item: PendingItem };

/** What a reply may hold for the note that refers to it. */
export interface Content {
  op?: number;
  entry?: ReplyEntry | ResultEntry;
  passed?: Stored<string>;
  input?: Stored;
}

/** One-way calls from a workflow to the worker that runs it. History records none of them. */
export interface WorkerSinks {
  /** Fills the worker's cache, so that an activity here needs no query. */
  journal(page: JournalPage): void;
  /** Never called on replay. `reply` is the one that the note refers to. */
  note(
    note: Note | { type: 'end'; result: WireResult; rootKey: string },
    origin: { depth: number },
    reply?: Content,
  ): void;
  /** Aborts an activity here sooner than its next heartbeat would. */
  abort(op: number): void;
  watch(): void;
  /** Only on replay: an operation as it was asked and answered. */
  trace(name: OperationName, request: Envelope, reply: unknown): void;
}
