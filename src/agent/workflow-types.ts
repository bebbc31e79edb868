import type { z } from 'zod';
import type { Agent } from './agent';
import type { Duration } from './duration';
import type { CallContext, EffectOptions, Recovery, Retry, RunContext } from './effect';
import type { Failure } from './errors';
import type { Json, MustBeJson } from './json';
import type { AgentInput } from './messages';
import type { NodePlan } from './plan';
import type { Awaitable, Tool } from './tool';
import type { Budget } from './usage';

export interface WorkflowOptions<Schema extends z.ZodType = z.ZodType> {
  name: string;
  /** What an agent is told about this workflow, as a tool. */
  description?: string;
  /** Default: any JSON. */
  input?: Schema;
  /** The whole run's deadline. When it passes, the run stops, undoes and fails. Default: none. */
  timeout?: Duration;
  budget?: Budget;
  /** Serve an old version beside a new one, for the runs that it started. New runs get the highest. Default: 1. */
  version?: number;
}

export type Closure = (...args: never[]) => unknown;

/** What a closure is for. `value` is the one that gives a node its input, items, case, prompt, time or output. */
export type Role = 'value' | 'until' | 'run' | 'recover' | 'undo';

/** A node as it was defined: its plan, and the code and schemas that stay on the worker. */
export interface FlowNode {
  plan: NodePlan;
  closures: Partial<Record<Role, Closure>>;
  /** Nested flows, by branch. */
  flows?: Record<string, readonly FlowNode[]>;
  /** Names that the node adds to the scope of its nested flows. */
  binds?: readonly string[];
  target?: Agent | Workflow | Tool;
  /** Validates an event or an answer. */
  schema?: z.ZodType;
}

export interface Workflow<Input = unknown, Output = unknown> {
  readonly kind: 'workflow';
  readonly name: string;
  readonly options: WorkflowOptions;
  readonly nodes: readonly FlowNode[];
  /** Only in the type. */
  readonly types?: { input: Input; output: Output };
}

export interface UndoContext<Value> extends CallContext {
  /** The node's value, if it is known. */
  value: Value | undefined;
  /** `unknown` if the step was cut short and may or may not have acted. */
  outcome: 'done' | 'unknown';
  /** The `idempotencyKey` that the step ran with. `idempotencyKey` here is the undo's own. */
  stepKey: string;
}

export interface Undoable<Scope, Value> {
  /** Reverses the node if the workflow later fails or is cancelled. It may run more than once, with one key. */
  undo?: (scope: Scope, call: UndoContext<NoInfer<Value>>) => unknown;
}

export interface StepOptions<Scope, Value> extends EffectOptions, Undoable<Scope, Value> {
  run: (scope: Scope, call: CallContext) => Awaitable<Value>;
  /** Finds out what became of a `once` step whose result was lost. After `not_done` the step starts afresh. */
  recover?: (scope: Scope, call: CallContext) => Awaitable<Recovery<NoInfer<Value>>>;
}

export interface Timed {
  /** For the whole node. Default: none. */
  timeout?: Duration;
}

export interface ChildOptions<Scope, Value> extends Timed, Undoable<Scope, Value> {
  /** Each attempt is a new run, whose side effects happen anew. Default: no retry. */
  retry?: Retry;
}

export interface MapOptions<As extends string, Errors> extends Timed {
  /** Items at work at once, up to 500. Default: 10. */
  concurrency?: number;
  /** `'fail'` stops at the first failed item. `'collect'` gives each item a `Settled` value. Default: `'fail'`. */
  errors?: Errors;
  /** The item's name in the scope. Default: `item`. */
  as?: As;
}

export type Settled<Value> = { ok: true; value: Value } | { ok: false; error: Failure };

export interface LoopOptions<Scope> extends Timed {
  /** The most rounds. */
  max: number;
  /** Asked before each round. Without it, the loop runs `max` rounds. */
  until?: (scope: Scope) => Awaitable<boolean>;
  /** If `until` is still false after `max` rounds: fail, or go on with the last state. Default: `'fail'`. */
  onMax?: 'fail' | 'continue';
}

/** A length of time, or a moment as a `Date`, ISO 8601 text or epoch milliseconds. */
export type Wake = Duration | { until: Date | string | number };

export interface Deadline<Value> {
  /** Default: it waits for as long as the run lasts. */
  timeout?: Duration;
  /** The node's value if the time runs out. Without it, the node fails. */
  default?: Value;
}

export type Read<Scope, Value> = (scope: Scope) => Awaitable<Value>;
type Nested<Scope, Value = unknown> = (flow: Flow<Scope, null, unknown>) => Workflow<unknown, Value>;
type ValueOf<Build> = Build extends (flow: never) => Workflow<unknown, infer Value> ? Value : never;
/** The compiler first tries a call with `Case` at its whole constraint, which must pass. */
type MustBeClosed<Case> = string | number extends Case
  ? unknown
  : string extends Case
    ? { 'select must give a union of literals, not any string': never }
    : unknown;
/** JSON has no `undefined` in a list. */
type Listed<Value> = Value extends void ? null : Value;
type Shadow<Scope, Added> = Omit<Scope, keyof Added> & Added;
type Round<Scope, State> = Shadow<Scope, { state: State; round: number }>;

export interface RootScope<Input> {
  input: Input;
  context: RunContext;
}

/**
 * A workflow under construction, and already a whole one. Each method adds a node, whose value later closures find in
 * their scope under its name. Return types spell out `Scope & Record<...>`: behind an alias, 100 nodes hit TS2589.
 */
export interface Flow<Scope, Last, Input> extends Workflow<Input, Last> {
  /** Runs your code. */
  step<Name extends string, Value>(
    name: Name,
    options: StepOptions<Scope, Value> & MustBeJson<NoInfer<Value>>,
  ): Flow<Scope & Record<Name, Value>, Value, Input>;

  /** Runs an agent, and gives its output. Fails if the run fails or its goal is unmet. */
  agent<Name extends string, Value>(
    name: Name,
    agent: Agent<Value>,
    input: Read<Scope, AgentInput>,
    options?: ChildOptions<Scope, Value>,
  ): Flow<Scope & Record<Name, Value>, Value, Input>;

  /** Calls a tool, with its own effect, timeout, retry and approval. */
  tool<Name extends string, Schema extends z.ZodType, Value>(
    name: Name,
    tool: Tool<Schema, Value> & MustBeJson<NoInfer<Value>>,
    input: Read<Scope, z.input<Schema>>,
    options?: Undoable<Scope, Value>,
  ): Flow<Scope & Record<Name, Value>, Value, Input>;

  /** Runs another workflow as a child, and gives its output. */
  workflow<Name extends string, ChildInput, Value>(
    name: Name,
    workflow: Workflow<ChildInput, Value>,
    input: Read<Scope, NoInfer<ChildInput>>,
    options?: ChildOptions<Scope, Value>,
  ): Flow<Scope & Record<Name, Value>, Value, Input>;

  /** Runs named flows at once, and gives an object of their values. */
  parallel<Name extends string, Branches extends Record<string, Nested<Scope>>>(
    name: Name,
    branches: Branches,
    options?: Timed,
  ): Flow<
    Scope & Record<Name, { [Key in keyof Branches]: ValueOf<Branches[Key]> }>,
    { [Key in keyof Branches]: ValueOf<Branches[Key]> },
    Input
  >;

  /** Runs the flow that `select` names. Every case that it can give needs one. */
  branch<Name extends string, Case extends string | number | boolean, Cases extends Record<`${Case}`, Nested<Scope>>>(
    name: Name,
    select: Read<Scope, Case>,
    cases: Cases & MustBeClosed<Case>,
    options?: Timed,
  ): Flow<Scope & Record<Name, ValueOf<Cases[keyof Cases]>>, ValueOf<Cases[keyof Cases]>, Input>;

  /** Runs a flow for each item, with `item` and `index` in scope, and gives their values in order. */
  map<Name extends string, Item, Value, As extends string = 'item', Errors extends 'fail' | 'collect' = 'fail'>(
    name: Name,
    items: Read<Scope, readonly Item[]> & MustBeJson<NoInfer<Item>>,
    body: Nested<Shadow<Scope, Record<NoInfer<As>, Item> & { index: number }>, Value>,
    options?: MapOptions<As, Errors>,
  ): Flow<
    Scope & Record<Name, (Errors extends 'collect' ? Settled<Value> : Listed<Value>)[]>,
    (Errors extends 'collect' ? Settled<Value> : Listed<Value>)[],
    Input
  >;

  /** Repeats a flow, with `state` and `round` in scope. Each round's value is the next state; the last is the node's. */
  loop<Name extends string, State>(
    name: Name,
    initial: Read<Scope, State> & MustBeJson<NoInfer<State>>,
    body: Nested<Round<Scope, State>, NoInfer<State>>,
    options: LoopOptions<Round<Scope, State>>,
  ): Flow<Scope & Record<Name, State>, State, Input>;

  /** Waits, holding no worker. */
  sleep<Name extends string>(name: Name, wake: Wake | Read<Scope, Wake>): Flow<Scope & Record<Name, null>, null, Input>;

  /** Waits for `handle.signal(event, payload)`, and gives the payload. An event that comes early is kept. */
  waitFor<Name extends string, Value = Json, Default = never>(
    name: Name,
    options?: { /** Default: the node's name. */ event?: string; payload?: z.ZodType<Value> } & Deadline<Default> &
      MustBeJson<NoInfer<Value | Default>>,
  ): Flow<Scope & Record<Name, Value | Default>, Value | Default, Input>;

  /** Waits in `pending()` for a person's answer. */
  human<Name extends string, Value>(
    name: Name,
    options: { prompt?: string | Read<Scope, string>; answer: z.ZodType<Value> } & Deadline<NoInfer<Value>> &
      MustBeJson<NoInfer<Value>>,
  ): Flow<Scope & Record<Name, Value>, Value, Input>;

  /** Runs a flow. If it fails, undoes what it did and runs the fallback, with `error` in scope. `timeout` bounds the first. */
  attempt<Name extends string, Value, Fallback>(
    name: Name,
    body: Nested<Scope, Value>,
    fallback: Nested<Shadow<Scope, { error: Failure }>, Fallback>,
    options?: Timed,
  ): Flow<Scope & Record<Name, Value | Fallback>, Value | Fallback, Input>;

  /** Ends the flow with a value. Without it, a flow's value is its last node's. */
  output<Value>(value: Read<Scope, Value> & MustBeJson<NoInfer<Value>>): Workflow<Input, Value>;
}
