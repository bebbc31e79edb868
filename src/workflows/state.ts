import type { DefinitionId } from '../agent/definition';
import type { RunContext } from '../agent/effect';
import type { WireResult } from '../agent/ending';
import type { JournalSeed, Stored } from '../agent/entries';
import type { Failure } from '../agent/errors';
import type { Action, Request } from '../agent/events';
import type { RequestOf } from '../agent/operations';
import type { Plan, RunSettings } from '../agent/plan';
import type { Parent, PendingItem, Start, WireOptions } from '../agent/protocol';
import type { Spend } from '../agent/usage';
import type { AgentState } from './agent/state';
import type { FlowState } from './flow/state';

// All that a run knows is in this one JSON value and its journal. A task records each result here before it next waits,
// and picks up from here when it is started again. That is what lets a run continue as new at any quiet moment.

export interface State {
  startedAt: number;
  skew: number;
  /** Operations so far. */
  ops: number;
  failExecution?: true;
  watched?: true;
  parent?: Parent;
  ancestorsSeenAt?: number;
  thread?: Start['thread'];
  /** Until the run is planned. */
  request?: { input: Stored<unknown>; options: WireOptions; context?: Stored<RunContext> } & Pick<
    Start,
    'fork' | 'override' | 'refusal'
  >;

  definition?: DefinitionId;
  kind?: Plan['kind'];
  settings: RunSettings;
  /** The run's plan entry, where its own part of the journal begins. */
  first: number;
  context?: Stored<RunContext>;
  agent?: AgentState;
  flow?: FlowState;

  stopped?: Failure;
  /** How often an operation that is still blocked has been refused, so that its pauses go on growing. */
  refusals?: number;
  spend: Spend;
  /** Started by this run and all beneath it, where a budget counts them. */
  toolCalls: number;
  /** Why a budget has refused a call, after which it allows none. */
  overspent?: Failure;
  /** The `read` tools and steps that are tried as local activities. */
  quick: string[];
  /** Digests of the `once` tool calls whose outcome is unknown, in this run and as far as it knows in those around it. */
  unknown: string[];
  /** One of them is this agent's own or a child's, or a `once` call took effect after the run was told to stop. */
  doubt?: true;
  children: Record<string, Child>;
  pending: Record<string, Waiting>;
  /** Steering messages, and with `event`, outside events. A payload moves to the journal when it must. */
  inbox: { event?: string; payload: Stored<unknown> | number }[];
}

export interface Resume {
  state: State;
  journal: JournalSeed;
}

export type CallKind = 'model' | 'tool';

export interface Child {
  /** As of its last question. */
  spend: Spend;
  asks: { id: number; kind: CallKind }[];
  result?: WireResult;
  doubt?: true;
  cancelled?: true;
  probes?: number;
}

/** How a person's value is validated. */
export type Validation = { check: RequestOf<'check'>; plan: number } | { path: string; unchecked?: true };

export interface Waiting {
  item: PendingItem;
  kind: Request['kind'];
  validation: Validation;
  decided?: Decided;
}

export interface Decided {
  action: Action | 'expire';
  digest?: string;
  reason?: string;
  /** Entries with the validated value, and the input that it makes for a child. */
  value?: number;
  childInput?: number;
}

/** The attempts at one call. */
export interface Tries {
  attempts?: number;
  failures?: number;
  crashes?: number;
  /** The time of the first failure. */
  since?: number;
  notBefore?: number;
  /** An attempt may have acted, and its result is unknown. */
  acted?: true;
  /** The next attempt is to find out what happened. */
  recovering?: true;
}
