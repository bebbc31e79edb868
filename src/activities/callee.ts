import { isDeepStrictEqual } from 'node:util';
import { type Agent, handoffsOf } from '../agent/agent';
import type { Definition } from '../agent/definition';
import { parseArguments } from '../agent/ending';
import { permissionFor } from '../agent/guardrails';
import { canonicalJson, isPlainObject, type Json, type JsonSchema, looseJson, own } from '../agent/json';
import { READ_MORE } from '../agent/limits';
import type { McpServer } from '../agent/mcp';
import { callsOf } from '../agent/messages';
import type { CallRef } from '../agent/operations';
import type { Tool } from '../agent/tool';
import { childSchema, handoffName } from './agent-plan';
import { Blocked, type Operation } from './context';
import { parse, type Parsed } from '../agent/validation';

/** A tool call, with what today's definition has for it. */
export interface Callee {
  agent: Agent;
  name: string;
  id: string;
  /** The model that made the call. */
  model: string;
  input: Json;
  /** By today's rules, which apply beside those in the run's plan. */
  permission: ReturnType<typeof permissionFor>;
  /** As the run's plan has it. */
  schema?: JsonSchema;
  /** Undefined for a handoff and for the paging tool. */
  target?: Tool | Definition | McpServer;
}

export async function calleeOf(ref: CallRef, operation: Operation): Promise<Callee> {
  const { journal, host } = operation;
  const agent = await operation.agent();
  const reply = await journal.at<'reply'>(ref.reply);
  const call = callsOf(await host.values.load(reply.parts))[ref.call]!;
  const { name } = call;
  const input = (ref.input === undefined ? parseArguments(call) : await journal.resolve({ entry: ref.input })) ?? null;
  const { tools } = await host.values.load((await operation.plan()).prompt!);
  const target = agent.tools?.find((item) =>
    ref.mcp ? item.kind === 'mcp' && item.name === ref.mcp.server : item.kind !== 'mcp' && item.name === name,
  );
  if (!target && name !== READ_MORE && !handoffsOf(agent).some((to) => handoffName(to) === name)) {
    throw new Blocked(
      `Agent "${agent.name}" no longer has the tool "${name}", which this run needs. Deploy it again, or cancel the run.`,
    );
  }
  return {
    agent,
    name,
    id: reply.ids![ref.call]!,
    model: reply.model,
    permission: permissionFor(agent.permissions ?? [], name, ref.mcp?.tool ?? name),
    input,
    schema: tools.find((spec) => spec.name === name)?.input,
    target,
  };
}

/** Gives what the tool's code receives or, for an agent or a workflow, its input. */
export async function validateCall({ target, schema }: Callee, input: Json): Promise<Parsed> {
  if (!isPlainObject(input)) return { ok: false, message: 'They must be a JSON object.' };
  if (target?.kind === 'tool') return parse(target.input, input);
  if (target?.kind === 'agent' || target?.kind === 'workflow') {
    const value = childSchema(target).wrapped ? input.input : input;
    if (target.kind === 'workflow')
      return parse(target.options.input, value).then((parsed) => (parsed.ok ? { ok: true, value } : parsed));
    return typeof value === 'string' && value.trim() !== ''
      ? { ok: true, value }
      : { ok: false, message: 'input: expected the task as text.' };
  }
  const mistake = target && schema && (await import('./mcp/schemas')).violation(schema, input);
  return mistake ? { ok: false, message: mistake } : { ok: true, value: input };
}

/**
 * Arguments as the code will get them, with defaults and trimming applied, for a guardrail or a person to judge. They
 * are parsed again before the call, so a field stays as it was given if that would change it a second time.
 */
export async function effectiveArguments(target: Callee['target'], input: Json): Promise<Json> {
  const isBare = target?.kind === 'workflow' && !childSchema(target).wrapped;
  const schema = target?.kind === 'tool' ? target.input : isBare ? target.options.input : undefined;
  const once = await parse(schema, input);
  if (!once.ok || !isPlainObject(once.value) || !isPlainObject(input)) return input;
  let shown = input;
  for (const [field, value] of Object.entries(once.value)) {
    if (value === undefined || canonicalJson(asJson(value)) === canonicalJson(own(input, field))) continue;
    const filled = { ...shown, [field]: asJson(value) };
    const twice = await parse(schema, filled);
    if (twice.ok && isDeepStrictEqual((twice.value as typeof input)[field], value)) shown = filled;
  }
  return shown;
}

function asJson(value: unknown): Json {
  try {
    return looseJson(value);
  } catch {
    return null;
  }
}

export function invalidArguments(message: string): { status: 'refused'; message: string } {
  return { status: 'refused', message: `The call was not run, because its arguments are invalid. ${message}` };
}

/** A function that throws asks for approval, which is the safe side. */
export async function needsApproval({ approval }: Tool, input: unknown, operation: Operation): Promise<boolean> {
  if (typeof approval !== 'function') return Boolean(approval);
  const call = await operation.checkContext();
  try {
    return Boolean(await approval(input, call));
  } catch {
    return true;
  }
}
