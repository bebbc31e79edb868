import type { History } from '@temporalio/common/lib/proto-utils';
import type { z } from 'zod';
import type { Agent } from '../agent/agent';
import type { Definition } from '../agent/definition';
import type { Duration } from '../agent/duration';
import type { RunContext } from '../agent/effect';
import type { ErrorCode } from '../agent/errors';
import type { NodeProgress, Pending, RunEvent } from '../agent/events';
import type { Json, JsonObject } from '../agent/json';
import type { AgentInput, ContentPart } from '../agent/messages';
import type { TokenUsage } from '../agent/model';
import type { RunState } from '../agent/protocol';
import type { AgentResult, RunResult, WorkflowResult } from '../agent/result';
import type { Budget } from '../agent/usage';
import type { Workflow } from '../agent/workflow-types';
import type { ExportOptions } from '../recording/export';
import type { Recording } from '../recording/format';
import type { ForkOptions } from './fork';

/** A definition, or its name. */
export type Target = Definition | string;

export interface RunOptions {
  /** Starting the same id again attaches to the first run, also after it has ended. Default: a new one. */
  id?: string;
  /** JSON that tools, steps and instructions receive and the model does not. */
  context?: RunContext;
  /** Applies beside the definition's own: the tighter limit holds. */
  budget?: Budget;
  /** When it passes, the run stops as on a cancel, and fails with `timeout`. Default: none. */
  timeout?: Duration;
  /** A failed run also fails its Temporal execution, for Temporal's alerts and schedules. Default: false. */
  failExecution?: boolean;
  /** A small object of your own, which `status()` and `list()` give back. */
  metadata?: JsonObject;
}

export interface OutputOption<Output> extends RunOptions {
  /** A schema for this run's answer, in place of the agent's. */
  output: z.ZodType<Output>;
}

export interface RunSummary {
  id: string;
  /** The definition's. */
  name: string;
  /** Unknown for a run that another client has started and that is still at work. */
  kind: 'agent' | 'workflow' | null;
  /** `waiting` is for a person, and `blocked` for a deploy or a store. Both include the run's children. */
  status: RunState;
  /** ISO 8601. */
  startedAt: string;
  endedAt: string | null;
  errorCode: ErrorCode | null;
  /** In a list, null until the run has ended. */
  tokensUsed: TokenUsage | null;
  estimatedCostUsd: number | null;
  /** Of a child: the top run. */
  rootId: string | null;
  /** Of a thread's message: the thread's workflow id. */
  threadId: string | null;
  metadata: JsonObject | null;
}

export interface RunStatus extends RunSummary {
  pending: Pending[];
  /** Why the run is blocked. */
  blocked: string | null;
  /** An agent's model turns so far. This and `nodes` need a worker. */
  turn: number | null;
  /** A workflow's nodes that have started. */
  nodes: NodeProgress[];
}

export interface ListFilter {
  name?: string;
  status?: RunState;
  /** Only runs whose metadata has these fields. */
  metadata?: JsonObject;
  /** Also list sub-agents and child workflows. Default: false. */
  children?: boolean;
  /** Default: 100. */
  limit?: number;
  /** The `cursor` of the last run of the page before. */
  after?: string;
}

export interface DecisionOptions {
  /** Who decided. It is recorded in the `decision` event. */
  by?: string;
}

export interface RunHandle<Result = RunResult> {
  readonly id: string;
  /** Waits for the end. A failed run resolves too. */
  result(): Promise<Result>;
  status(): Promise<RunStatus>;
  /** The run's events and those of all beneath it, from the start or after a cursor, up to `end`. */
  events(options?: { after?: string; signal?: AbortSignal }): AsyncIterable<RunEvent>;
  /** What waits for a person, in this run and all beneath it. */
  pending(): Promise<Pending[]>;
  /** `input` replaces the call's arguments, and is validated first. The same decision is safe to send twice. */
  approve(id: string, options?: DecisionOptions & { input?: Json }): Promise<void>;
  reject(id: string, reason?: string, options?: DecisionOptions): Promise<void>;
  answer(id: string, value: Json, options?: DecisionOptions): Promise<void>;
  /** Steers an agent: it reads the message at its next turn. */
  send(message: AgentInput): Promise<void>;
  /** Delivers an event to a workflow's `waitFor` node. */
  signal(event: string, payload?: Json): Promise<void>;
  /** Does nothing to a run that has ended. */
  cancel(): Promise<void>;
  /** The Temporal history of the run's latest execution. */
  history(): Promise<History>;
  /** The run and all beneath it as one JSON value, decrypted, which `replay` from `perdure/testing` takes. */
  export(options?: ExportOptions): Promise<Recording>;
  /** Starts a new run from a turn or a node of this one, or from where it failed. */
  fork(options?: ForkOptions): Promise<RunHandle<Result>>;
}

/** The run starts at once, whether or not anything reads its events. */
export interface RunStream<Result = RunResult> extends AsyncIterable<RunEvent> {
  result(): Promise<Result>;
  handle(): Promise<RunHandle<Result>>;
}

interface Kinds<Result> {
  run: Promise<Result>;
  start: Promise<RunHandle<Result>>;
  stream: RunStream<Result>;
}

export interface Starter<Kind extends keyof Kinds<unknown>> {
  <Output>(agent: Agent | string, input: AgentInput, options: OutputOption<Output>): Kinds<AgentResult<Output>>[Kind];
  <Output>(agent: Agent<Output>, input: AgentInput, options?: RunOptions): Kinds<AgentResult<Output>>[Kind];
  <Result extends RunResult = RunResult>(name: string, input?: unknown, options?: RunOptions): Kinds<Result>[Kind];
  <Input, Output>(
    workflow: Workflow<Input, Output>,
    input: NoInfer<Input>,
    options?: RunOptions,
  ): Kinds<WorkflowResult<Output>>[Kind];
}

export interface MessageOptions extends Omit<RunOptions, 'id'> {
  /** Sending the same id again gives the first answer. Default: a new one. */
  id?: string;
}

export type ThreadEntry =
  | { role: 'user'; text: string; content: ContentPart[] }
  | {
      role: 'assistant';
      text: string;
      model: string;
      toolCalls: { toolCallId: string; toolName: string; input: Json }[];
    }
  | { role: 'tool'; toolCallId: string; toolName: string; output: Json; isError: boolean };

/** A durable conversation. Each message is a run of its own, and they are answered in the order they were sent. */
export interface Thread<Output = string> {
  readonly id: string;
  run(input: AgentInput, options?: MessageOptions): Promise<AgentResult<Output>>;
  start(input: AgentInput, options?: MessageOptions): Promise<RunHandle<AgentResult<Output>>>;
  stream(input: AgentInput, options?: MessageOptions): RunStream<AgentResult<Output>>;
  /** The whole conversation up to the last answered message, summarised turns included. `unanswered` adds those that wait. */
  messages(options?: { unanswered?: boolean }): Promise<ThreadEntry[]>;
  /** The runs of the messages that have yet to be answered, in order. */
  open(): Promise<RunHandle<AgentResult<Output>>[]>;
  /** Ends the thread once its queue is answered. It then takes no messages, and retention applies to it. */
  close(): Promise<void>;
}

export interface ScheduleOptions extends Omit<RunOptions, 'id'> {
  id: string;
  target: Target;
  input?: unknown;
  /** Give `cron` or `every`. */
  cron?: string;
  every?: Duration;
  /** An IANA name, for `cron`. Default: UTC. */
  timeZone?: string;
  /** When the last run is still open. Default: `'skip'`. */
  overlap?: 'skip' | 'buffer' | 'allow';
}

export interface ScheduleSummary {
  id: string;
  name: string;
  /** Such as `0 9 * * * (Europe/Paris)` or `every 1h`. */
  when: string;
  paused: boolean;
  /** ISO 8601. */
  nextAt: string | null;
  /** The ids of its latest runs, oldest first. */
  recentRuns: string[];
}

export interface Schedules {
  /** Creates the schedule, or updates the one with this id. */
  create(options: ScheduleOptions): Promise<ScheduleSummary>;
  get(id: string): Promise<ScheduleSummary>;
  list(): Promise<ScheduleSummary[]>;
  pause(id: string): Promise<void>;
  resume(id: string): Promise<void>;
  /** Starts a run now. */
  trigger(id: string): Promise<void>;
  delete(id: string): Promise<void>;
}

export interface App {
  /** Runs an agent or a workflow to its end. It throws only for misuse or an unreachable Temporal. */
  run: Starter<'run'>;
  start: Starter<'start'>;
  stream: Starter<'stream'>;
  get<Result = RunResult>(id: string): RunHandle<Result>;
  thread<Output = string>(agent: Agent<Output> | string, id: string): Thread<Output>;
  /** Open runs first, then the latest to end. A list can lag a moment behind. */
  list(filter?: ListFilter): Promise<(RunSummary & { cursor: string })[]>;
  /** What waits for a person, across all runs. `rootId` is the top run. */
  pending(filter?: Pick<ListFilter, 'metadata'>): Promise<(Pending & { rootId: string; name: string })[]>;
  readonly schedules: Schedules;
  /** Where Temporal is, for a plain client. */
  readonly temporal: { address: string; namespace: string; taskQueue: string };
  /** Lets calls in flight finish, and disconnects. Open runs go on with the next worker. */
  close(): Promise<void>;
}
