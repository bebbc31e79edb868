import type { z } from 'zod';
import { checkBudget, checkCount, checkKeys, checkName, invalid, jsonSchemaOf } from './checks';
import { type Duration, optionalMilliseconds } from './duration';
import type { RunContext } from './effect';
import type { CheckContext, Guardrails, Permission } from './guardrails';
import type { Json, JsonObject, MustBeJson } from './json';
import type { McpServer } from './mcp';
import type { ContentPart } from './messages';
import type { ToolCallRecord, Verdict } from './result';
import type { Awaitable, Tool } from './tool';
import type { Budget } from './usage';
import type { Workflow } from './workflow-types';

/** `provider:model`, such as `anthropic:claude-sonnet-5-6`. */
export type ModelName = string;

/** An answer that the agent would finish with. */
export interface Answer<Output = Json> {
  text: string;
  output: Output;
  model: ModelName;
}

export interface Evidence<Output = Json> extends Answer<Output> {
  objective: string;
  criteria: readonly string[];
  toolCallResults: ToolCallRecord[];
}

/** Written as a method, so that an agent of any output is also a plain `Agent`. */
type Judge<Output> = { judge(evidence: Evidence<Output>, call: CheckContext): Awaitable<Verdict> }['judge'];

export interface Goal<Output = Json> {
  objective: string;
  /** The goal is met only if each of these is. */
  criteria?: readonly string[];
  /** A model, or a function such as one that runs a test suite. Default: the model that answered. */
  judge?: ModelName | Judge<Output>;
  /** How often the agent is sent back to work. 0 judges once. Default: 8. */
  maxContinuations?: number;
}

export interface AgentOptions<Output = unknown> {
  name: string;
  /** What other agents are told about this one, as a tool or a handoff. */
  description?: string;
  /** A list is a cascade: a run moves on to the next model when one fails it, and stays there. */
  model: ModelName | readonly ModelName[];
  /** A function runs once per run, with the input's text. It is the place for retrieval. */
  instructions?:
    | string
    | ((input: string, context: RunContext, call: { parts: ContentPart[]; signal: AbortSignal }) => Awaitable<string>);
  /** An agent or a workflow here runs as a child of the run. */
  tools?: readonly (Tool | Agent | Workflow | McpServer)[];
  /** Agents that this one may pass the conversation to. A function allows cycles. */
  handoffs?: readonly Agent[] | (() => readonly Agent[]);
  output?: z.ZodType<Output>;
  /** `'text'` makes an answer that still fails `output` after repair a success, with the raw text. Default: `'fail'`. */
  onInvalidOutput?: 'fail' | 'text';
  /** Turns with tool calls, counted afresh at each goal continuation. Default: 10. */
  maxToolIterations?: number;
  temperature?: number;
  maxTokens?: number;
  /** In tokens. Default: the model's, where it is known. */
  contextWindow?: number;
  /** Extra fields for the request body, by provider. */
  providerOptions?: Record<string, JsonObject>;
  goal?: Goal<NoInfer<Output>>;
  /** In a cascade, whether to keep an answer or ask the next model. The last model is not gated. */
  accept?(answer: Answer<NoInfer<Output>>, call: CheckContext): Awaitable<boolean>;
  budget?: Budget;
  guardrails?: Guardrails;
  permissions?: readonly Permission[];
  /** Bounds the retries of one model call after passing faults. Default: any number, for 10 minutes. */
  retry?: { attempts?: number; for?: Duration };
  /** Serve an old version beside a new one, for the runs that it started. New runs get the highest. Default: 1. */
  version?: number;
}

export interface Agent<Output = unknown> extends AgentOptions<unknown> {
  readonly kind: 'agent';
  readonly models: readonly ModelName[];
  /** Only in the type. */
  readonly types?: { output: Output };
}

const KEYS = [
  'name description model instructions tools handoffs output onInvalidOutput maxToolIterations temperature maxTokens',
  'contextWindow providerOptions goal accept budget guardrails permissions retry version',
].flatMap((line) => line.split(' '));

/** Defines an agent: a model, its instructions and its tools. */
export function agent<Output = string, Fallback extends 'fail' | 'text' = 'fail'>(
  options: AgentOptions<Output> & { onInvalidOutput?: Fallback } & MustBeJson<NoInfer<Output>>,
): Agent<Fallback extends 'text' ? Output | string : Output>;
export function agent(options: AgentOptions): Agent {
  const subject = checkName('Agent', options?.name);
  checkKeys(subject, options, KEYS);
  const { model, goal, retry, guardrails, output } = options;
  const models = [model].flat();
  if (models.length === 0 || models.some((name) => typeof name !== 'string' || name === '')) {
    throw invalid(subject, `model must be 'provider:model', or a list of them.`);
  }
  if (output) jsonSchemaOf(output, `${subject}, output`);
  checkCount(subject, 'maxToolIterations', options.maxToolIterations, 0);
  checkCount(subject, 'maxTokens', options.maxTokens, 1);
  checkCount(subject, 'contextWindow', options.contextWindow, 1000);
  checkCount(subject, 'version', options.version, 1);
  checkBudget(subject, options.budget);
  if (guardrails) checkKeys(`${subject}, guardrails`, guardrails, ['input', 'output', 'toolCall', 'toolResult']);
  for (const rule of options.permissions ?? []) checkKeys(`${subject}, permissions`, rule, ['allow', 'deny', 'ask']);
  if (retry) {
    checkKeys(`${subject}, retry`, retry, ['attempts', 'for']);
    checkCount(subject, 'retry.attempts', retry.attempts, 1);
    optionalMilliseconds(retry.for, `${subject}: retry.for`);
  }
  if (goal) {
    checkKeys(`${subject}, goal`, goal, ['objective', 'criteria', 'judge', 'maxContinuations']);
    if (!goal.objective) throw invalid(subject, 'goal.objective must say what the agent is to achieve.');
    checkCount(subject, 'goal.maxContinuations', goal.maxContinuations, 0);
  }
  checkTools(subject, options.tools ?? []);
  return { ...options, kind: 'agent', models };
}

function checkTools(subject: string, tools: NonNullable<AgentOptions['tools']>): void {
  if (!Array.isArray(tools as unknown)) throw invalid(subject, 'tools must be a list.');
  const names = new Set<string>();
  for (const [index, item] of tools.entries()) {
    if (!['tool', 'agent', 'workflow', 'mcp'].includes(item?.kind)) {
      throw invalid(subject, `tools[${index}] was not made by tool(), agent(), workflow() or mcp().`);
    }
    const name = item.kind === 'mcp' ? `MCP server ${item.name}` : item.name;
    if (names.has(name)) throw invalid(subject, `two of its tools are named "${name}".`);
    names.add(name);
  }
}

export function handoffsOf({ handoffs = [] }: Agent): readonly Agent[] {
  return typeof handoffs === 'function' ? handoffs() : handoffs;
}
