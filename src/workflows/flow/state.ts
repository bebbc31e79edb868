import { NONE, type Source } from '../../agent/entries';
import type { Failure } from '../../agent/errors';
import type { NodeProgress } from '../../agent/events';
import type { NodePlan, WorkflowPlan } from '../../agent/plan';
import type { Fork, Start } from '../../agent/protocol';
import type { NodeRecord } from '../../agent/result';
import type { Run } from '../run';
import type { Tries } from '../state';
import type { Stop } from '../stop';

// Only what is under way is in the state. Values, finished nodes and undos are in the journal, so that the state
// stays the same size however long a map or a loop runs.

export interface FlowState {
  plan: WorkflowPlan;
  root: Frame;
  progress: Record<string, NodeProgress>;
  /** In a fork: the entry of each node that is not to run again, by path. */
  done?: Record<string, number>;
  /** In a fork: how a node's first run begins, by path. */
  children?: Record<string, Pick<Start, 'fork' | 'override'>>;
  output?: Source;
}

/** A flow under way. */
export interface Frame {
  /** The current node. */
  at: number;
  /** The newest entry of its scope. */
  scope: number;
  node?: NodeState;
  /** For a flow that is undone on its own if it fails. */
  undos?: Undos;
  failure?: Failure;
  stopped?: Failure;
}

export interface Undos {
  /** The next entry to undo. */
  head: number;
  /** Where to go on when a nested chain is done. */
  rest: number[];
  tries: Tries;
  /** The path of a node that was cut short in a `once` call which may have acted, and which nothing can undo. */
  doubt?: string;
}

export interface NodeState {
  startedAt: number;
  stopped?: Failure;
  tries: Tries;
  /** Nested flows that are under way, by branch or index. */
  frames?: Record<string, Frame>;
  /** The entry with a tool's arguments, a map's items or a loop's state. */
  input?: number;
  /** The values of a parallel's finished branches. */
  values?: Record<string, Source>;
  /** A map's or a loop's next index, a map's size, and its newest result. */
  next?: number;
  length?: number;
  cells?: number;
  wakeAt?: number;
  childId?: string;
  pendingId?: string;
  /** The fingerprint of the tool that a person was asked about. */
  asked?: string;
  /** A tool node has been admitted by the budget, or a loop's round has passed `until`. */
  cleared?: true;
  /** More for the node's record. */
  record?: Pick<NodeRecord, 'runId' | 'result'>;
}

/** Where a flow runs. */
export interface Place {
  run: Run;
  flow: FlowState;
  /** Of its nodes' paths. */
  prefix: string;
  stop: Stop;
  undos: Undos;
}

/** A node at work. */
export interface Task<Type extends NodePlan['type'] = NodePlan['type']> extends Place {
  node: NodePlan & { type: Type };
  path: string;
  scope: number;
  state: NodeState;
}

export function noUndos(): Undos {
  return { head: NONE, rest: [], tries: {} };
}

export function flowState(plan: WorkflowPlan, scope: number, fork?: Fork & { kind: 'workflow' }): FlowState {
  return { plan, root: { at: 0, scope }, progress: {}, done: fork?.done, children: fork?.children };
}
