import { clone } from '../agent/json';
import { type Callee, calleeOf, invalidArguments, validateCall } from '../activities/callee';
import { type Host, Operation } from '../activities/context';
import { handle, interruptionOf, type Reply } from '../activities/handlers';
import type { Agent } from '../agent/agent';
import type { Definition } from '../agent/definition';
import { loadInline } from '../agent/ending';
import type { ResultEntry } from '../agent/entries';
import { callsOf } from '../agent/messages';
import type { CallRef, Envelope, ReplyOf, RequestOf } from '../agent/operations';
import { nodeId } from '../agent/plan';
import type { Exchange } from '../recording/histories';
import type { Tool } from '../agent/tool';
import type { JournalView } from '../store/journal';
import { compareReplies } from './compare';
import type { Comparison } from './differences';
import { inlined, recordedMcp } from './offline';
import { withSubstitutes } from './substitutes';

// A workflow is deterministic given its replies. So if today's definitions give each operation the reply that it
// got, they send the same requests and reach the same result.

export interface Rerun extends Required<Exchange> {
  host: Host;
  runId: string;
  journal: JournalView;
  /** What is to run for real. */
  chosen: ReadonlySet<string>;
  /** Told of code that was left alone because it may reach outside. */
  skipped: (what: string) => void;
}

type Planned = Extract<ReplyOf<'plan'>, { status: 'done' }>;

/** These say nothing about the definitions. */
const INTERRUPTED = ['blocked', 'regular', 'lost', 'not_done', 'unknown'];
const VALID = 'They are valid.';

export async function rerun(task: Rerun): Promise<Comparison[]> {
  const { name, request, reply, chosen } = task;
  if (INTERRUPTED.includes(reply.status) || (request as { mode?: string }).mode) return [];
  switch (name) {
    case 'plan':
      return replan(task);
    case 'closure': {
      const node = await nodeOf(task, (request as Envelope & RequestOf<'closure'>).path);
      if (mayApprove(task, node?.target)) return compare(task);
      const target = { ...(node!.target as Tool), approval: 'request' in reply };
      const registry = withSubstitutes(task.host.registry, { node: (found) => ({ ...found, target }) });
      return compare({ ...task, host: { ...task.host, registry } });
    }
    case 'validate':
      return compare(task);
    case 'step': {
      const { path, undo } = request as Envelope & RequestOf<'step'>;
      const node = await nodeOf(task, path);
      const names = [nodeId(path), node?.plan.name, node?.target?.name].map((own) => (undo ? `${own}#undo` : own));
      return names.some((own) => chosen.has(own!)) ? compare(task) : [];
    }
    case 'steer':
      return (await mayAsk(task, 'input')) ? compare(task) : [];
    case 'check': {
      const tool = await toolOf(task);
      const quiet = (await mayAsk(task, 'toolCall')) && mayApprove(task, await toolNamed(task, tool));
      return quiet ? compare(task, tool) : revalidate(task);
    }
    case 'screen':
      return (await mayAsk(task, 'toolResult')) ? compare(task, await toolOf(task)) : [];
    case 'review': {
      const { active, gated } = request as Envelope & RequestOf<'review'>;
      const quiet = (await mayAsk(task, 'output')) && (await mayAsk(task, 'output', active));
      return quiet && (!gated || (await mayAsk(task, 'accept', active))) ? compare(task) : [];
    }
    case 'judge':
      return chosen.has((await task.journal.at<'plan'>(request.plan)).definition.name) ? compare(task) : [];
    case 'tool': {
      const tool = await toolOf(task);
      return chosen.has(tool) && reply.status === 'done' ? compare(task, tool) : revalidate(task);
    }
    default:
      return [];
  }
}

function operationOf({ host, runId, request, journal }: Rerun): Operation {
  return Object.assign(new Operation(host, runId, request, new AbortController().signal, false), { journal });
}

async function compare(task: Rerun, tool?: string, adjust = (reply: Reply): Reply => reply): Promise<Comparison[]> {
  const replies = [task.reply, clone(await handle(task.name, operationOf(task)))];
  const [recorded, today] = await Promise.all(replies.map((reply) => inlined(reply, task.host.values)));
  return compareReplies(task.name, task.request, [adjust(recorded!), adjust(today!)], tool);
}

async function definitionOf({ host, journal, request }: Rerun, plan = request.plan): Promise<Definition | undefined> {
  return host.registry.find((await journal.at<'plan'>(plan)).definition);
}

async function nodeOf(task: Rerun, path: string): Promise<ReturnType<Host['registry']['node']>> {
  const definition = await definitionOf(task);
  return definition?.kind === 'workflow' ? task.host.registry.node(definition, nodeId(path)) : undefined;
}

async function toolOf({ name, request, journal }: Rerun): Promise<string> {
  const { reply, call } =
    name === 'screen'
      ? ((await journal.resolve({
          entry: (request as Envelope & RequestOf<'screen'>).result,
        })) as object as ResultEntry)
      : (request as Envelope & CallRef);
  return callsOf(await journal.values.load((await journal.at<'reply'>(reply)).parts))[call]!.name;
}

type Hook = keyof NonNullable<Agent['guardrails']> | 'accept';

function isAsync(code: unknown): boolean {
  return Object.prototype.toString.call(code) === '[object AsyncFunction]';
}

/** Code that is declared `async` may call a service, so it runs only for an agent that was chosen. */
function mayRun({ chosen, skipped }: Rerun, agent: Agent, hook: Hook): boolean {
  const code: unknown = hook === 'accept' ? Reflect.get(agent, hook) : agent.guardrails?.[hook];
  if (chosen.has(agent.name) || ![code].flat().some(isAsync)) return true;
  skipped(`The async ${hook === 'accept' ? 'accept function' : `${hook} guardrail`} of "${agent.name}"`);
  return false;
}

async function toolNamed(task: Rerun, name: string): Promise<Callee['target']> {
  const agent = await definitionOf(task);
  return agent?.kind === 'agent' ? agent.tools?.find((item) => item.kind === 'tool' && item.name === name) : undefined;
}

function mayApprove({ chosen, skipped }: Rerun, tool: Callee['target']): boolean {
  if (tool?.kind !== 'tool' || chosen.has(tool.name) || !isAsync(tool.approval)) return true;
  skipped(`The async approval function of "${tool.name}"`);
  return false;
}

async function mayAsk(task: Rerun, hook: Hook, plan?: number): Promise<boolean> {
  const agent = await definitionOf(task, plan);
  return agent?.kind !== 'agent' || mayRun(task, agent, hook);
}

/** Whether a call's arguments pass today's schema as they passed, or failed, the recorded one. */
async function revalidate(task: Rerun): Promise<Comparison[]> {
  const operation = operationOf(task);
  const tool = await toolOf(task);
  const request = task.request as Envelope & RequestOf<'check'>;
  const { message = '' } = task.reply as { message?: string };
  const wasInvalid = task.reply.status === 'refused' && message.startsWith(invalidArguments('').message);
  try {
    const callee = await calleeOf(request, operation);
    const parsed = await validateCall(callee, request.edited ? await operation.copy(request.edited) : callee.input);
    const recorded = wasInvalid ? message : VALID;
    const today = parsed.ok ? VALID : invalidArguments(parsed.message).message;
    return [{ kind: 'arguments', subject: `the check of the arguments for "${tool}"`, recorded, today }];
  } catch (error) {
    return compareReplies('tool', request, [task.reply, interruptionOf(error, operation)], tool);
  }
}

async function replan(task: Rerun): Promise<Comparison[]> {
  const request = { ...task.request } as Envelope & RequestOf<'plan'>;
  const recorded = (await inlined(task.reply, task.host.values)) as ReplyOf<'plan'>;
  const planned = recorded.status === 'done' ? recorded : undefined;
  const prompt = planned?.entry.prompt && loadInline(planned.entry.prompt);
  // Prices belong to the worker, not to the definitions.
  if (recorded.status === 'failed' && recorded.failure.code === 'provider_config') return [];
  const plan = planned?.plan.kind === 'agent' ? planned.plan : undefined;
  const host = { ...task.host, mcp: recordedMcp(plan, prompt) };

  const agent = host.registry.find(request.definition);
  if (agent?.kind === 'agent') {
    const waits = typeof agent.instructions === 'function' && (prompt?.retrieved || isAsync(agent.instructions));
    if (waits && !task.chosen.has(agent.name) && request.override?.instructions === undefined) {
      task.skipped(`The async instructions function of "${agent.name}"`);
      if (recorded.status === 'failed' && recorded.failure.code === 'step_failed') return [];
      request.override = { ...request.override, instructions: prompt?.instructions ?? '' };
    }
    if (!('task' in request.input) && !mayRun(task, agent, 'input')) {
      if (!planned) return [];
      request.input = planned.input ?? request.input;
      const unguarded = { ...agent, guardrails: { ...agent.guardrails, input: undefined } };
      host.registry = withSubstitutes(host.registry, { agent: () => unguarded });
    }
  }
  // A reply leaves out an input that it has not changed.
  const input = 'task' in request.input ? undefined : await inlined(request.input, host.values);
  const withInput = (reply: Reply): Reply => ({ ...reply, input: (reply as Planned).input ?? input }) as Reply;
  return compare({ ...task, host, request }, undefined, withInput);
}
