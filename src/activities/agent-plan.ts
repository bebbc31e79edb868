import { type Agent, handoffsOf } from '../agent/agent';
import { invalid, jsonSchemaOf, shapeOf } from '../agent/checks';
import { type Definition, idOf, optionsOf } from '../agent/definition';
import { milliseconds } from '../agent/duration';
import { PURE } from '../agent/effect';
import { isPerdureError, messageOf, PerdureError } from '../agent/errors';
import { type CheckContext, permissionFor } from '../agent/guardrails';
import { fingerprint } from '../agent/hash';
import { clone, canonicalJson, type JsonSchema } from '../agent/json';
import { READ_MORE, TIMING } from '../agent/limits';
import { mcpAliases, type McpServer } from '../agent/mcp';
import { type ContentPart, textOf } from '../agent/messages';
import type { ToolSpec } from '../agent/model';
import type { AgentPlan, Prompt, ToolPlan } from '../agent/plan';
import type { Tool } from '../agent/tool';
import { Blocked, type Operation } from './context';

interface Offered {
  spec: ToolSpec;
  plan: ToolPlan;
}

export interface Briefing {
  parts: ContentPart[];
  call: CheckContext;
  /** The run's own output schema. */
  output?: JsonSchema;
  /** A fork's replacements. */
  model?: string;
  instructions?: string;
}

const offers = new WeakMap<Agent, Offered[]>();

export async function planAgent(
  agent: Agent,
  briefing: Briefing,
  operation: Operation,
): Promise<{ plan: AgentPlan; prompt: Prompt }> {
  if (!offers.has(agent)) offers.set(agent, ownTools(agent));
  const own = offers.get(agent)!;
  const offered = [...own, ...(await mcpTools(agent, own, operation))];
  const { goal, guardrails, retry, temperature, maxTokens, contextWindow, providerOptions } = agent;
  const output = briefing.output ?? (agent.output && jsonSchemaOf(agent.output, agent.name));

  const tools = offered.map(({ spec, plan }) => {
    const permission = permissionFor(agent.permissions ?? [], spec.name, ...(plan.mcp ? [plan.mcp.tool] : []));
    const checked = permission === 'ask' || guardrails?.toolCall ? { check: true } : {};
    return [spec.name, { ...plan, ...checked, ...(permission === 'allow' ? {} : { permission }) }];
  });
  const plan: AgentPlan = {
    kind: 'agent',
    models: briefing.model ? [briefing.model] : [...agent.models],
    tools: Object.fromEntries(tools) as AgentPlan['tools'],
    maxToolIterations: agent.maxToolIterations ?? 10,
    retry: { attempts: retry?.attempts, forMs: milliseconds(retry?.for ?? TIMING.modelRetryMs, 'retry.for') },
    review: output || 'accept' in agent || guardrails?.output ? true : undefined,
    withhold: guardrails?.output && true,
    screen: guardrails?.toolResult && true,
    onInvalidOutput: agent.onInvalidOutput ?? 'fail',
    goal: goal && {
      judge: typeof goal.judge === 'function' ? 'function' : 'model',
      model: typeof goal.judge === 'string' ? goal.judge : undefined,
      maxContinuations: goal.maxContinuations ?? 8,
    },
  };
  const prompt: Prompt = {
    ...(await instructionsOf(agent, briefing)),
    tools: offered.map(({ spec }) => spec),
    output,
    outputPerRun: briefing.output && true,
    temperature,
    maxTokens,
    contextWindow,
    providerOptions,
    goal: goal && { objective: goal.objective, criteria: goal.criteria ?? [] },
  };
  return { plan, prompt };
}

async function instructionsOf(
  { instructions, name }: Agent,
  { parts, call, instructions: given }: Briefing,
): Promise<Pick<Prompt, 'instructions' | 'retrieved'>> {
  if (given !== undefined) return { instructions: given };
  if (typeof instructions !== 'function') return { instructions };
  try {
    const made = instructions(textOf(parts), call.context, { parts: clone(parts), signal: call.signal });
    const text: unknown = await made;
    if (typeof text === 'string') return { instructions: text, retrieved: text !== made || undefined };
    throw new TypeError('it must give text.');
  } catch (error) {
    call.signal.throwIfAborted();
    throw new PerdureError('step_failed', `The instructions function of "${name}" failed: ${messageOf(error)}`);
  }
}

export function toolFingerprint({ input, effect, name }: Tool): string {
  return fingerprint(canonicalJson([name, shapeOf(jsonSchemaOf(input, name)), effect]));
}

export function handoffName({ name }: Agent): string {
  return `transfer_to_${name}`.slice(0, 64);
}

/** Tools take an object, so any other input is passed as its field `input`. */
export function childSchema(child: Definition): { schema: JsonSchema; wrapped: boolean } {
  const task = { type: 'string', description: 'The whole task. The agent sees nothing else of this conversation.' };
  const { $defs, ...own } =
    child.kind === 'agent'
      ? (task as JsonSchema)
      : child.options.input
        ? jsonSchemaOf(child.options.input, child.name)
        : {};
  const wrapped = own.type !== 'object';
  const schema = wrapped ? { type: 'object', properties: { input: own }, required: ['input'] } : own;
  return { schema: $defs ? { ...schema, $defs } : schema, wrapped };
}

function ownTools(agent: Agent): Offered[] {
  const tools = (agent.tools ?? []).flatMap((item): Offered | [] => {
    if (item.kind === 'mcp') return [];
    const { name } = item;
    if (item.kind === 'tool') {
      const extras = { check: item.approval ? (true as const) : undefined, polling: item.polling || undefined };
      return {
        spec: { name, description: item.description, input: jsonSchemaOf(item.input, name) },
        plan: { policy: item.policy, fingerprint: toolFingerprint(item), waitMs: item.approvalTimeoutMs, ...extras },
      };
    }
    const description = optionsOf(item).description ?? `Runs the ${item.kind} "${name}" and gives its output.`;
    return {
      spec: { name, description, input: childSchema(item).schema },
      plan: { policy: PURE, fingerprint: '', check: true, child: idOf(item) },
    };
  });
  const handoffs = handoffsOf(agent).map((to): Offered => {
    const name = handoffName(to);
    if (tools.some(({ spec }) => spec.name === name))
      throw invalid(`Agent "${agent.name}"`, `a tool and a handoff are both named "${name}".`);
    const description = `Passes the conversation to the agent "${to.name}". ${to.description ?? ''}`.trim();
    return {
      spec: { name, description, input: { type: 'object', properties: {} } },
      plan: { policy: PURE, fingerprint: '', handoff: idOf(to) },
    };
  });
  return [...tools, ...handoffs];
}

export function mcpNeedsApproval({ approval }: McpServer, tool: string): boolean {
  return Array.isArray(approval) ? approval.includes(tool) : Boolean(approval);
}

async function mcpTools(agent: Agent, own: Offered[], { host, signal }: Operation): Promise<Offered[]> {
  const servers = (agent.tools ?? []).filter((item) => item.kind === 'mcp');
  if (servers.length === 0) return [];
  const lists = servers.map(async (server) => {
    const tools = await host.mcp.list(server, signal).catch((error: unknown) => {
      if (isPerdureError(error) && error.code === 'invalid_definition') throw error;
      throw new Blocked(messageOf(error), 'unreachable');
    });
    return tools.map((tool) => ({ server, tool }));
  });
  const listed = (await Promise.all(lists)).flat();
  const taken = [READ_MORE, ...own.map(({ spec }) => spec.name)];
  const aliases = mcpAliases(
    taken,
    listed.map(({ server, tool }) => ({ server: server.name, name: tool.name })),
  );
  return listed.map(({ server, tool: { name, description, input, effect } }, index) => {
    const timeoutMs = milliseconds(
      (server.timeout as number | undefined) ?? TIMING.callTimeoutMs,
      `MCP server "${server.name}": timeout`,
    );
    return {
      spec: { name: aliases[index]!, description, input },
      plan: {
        policy: { ...PURE, effect, timeoutMs },
        fingerprint: '',
        check: mcpNeedsApproval(server, name) || undefined,
        mcp: { server: server.name, tool: name },
      },
    };
  });
}
