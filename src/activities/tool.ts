import type { Recovery } from '../agent/effect';
import { isRef, type ResultEntry } from '../agent/entries';
import { type Failure, isPerdureError, messageOf } from '../agent/errors';
import { guard, type Guarded } from '../agent/guardrails';
import { fingerprint } from '../agent/hash';
import { clone, canonicalJson, isPlainObject, type Json, looseJson } from '../agent/json';
import { READ_MORE } from '../agent/limits';
import { type ContentPart, textOf } from '../agent/messages';
import type { Lost, ReplyOf, RequestOf, Setback } from '../agent/operations';
import type { Tool } from '../agent/tool';
import { mcpNeedsApproval, toolFingerprint } from './agent-plan';
import { type Callee, calleeOf, invalidArguments, validateCall } from './callee';
import { type Acted, Blocked, type Handler, type Operation } from './context';
import { readMore } from './read-more';
import { windowOf } from './transcript';

interface Output {
  output: Json;
  content?: ContentPart[];
  isError?: boolean;
  durationMs: number;
}

type ToolRequest = RequestOf<'tool'>;

export const tool: Handler<'tool'> = async (request, operation) => {
  const callee = await calleeOf(request, operation);
  const { agent, name, target } = callee;
  if (target?.kind === 'agent' || target?.kind === 'workflow' || (!target && name !== READ_MORE)) {
    throw new Blocked(`In agent "${agent.name}", "${name}" is no longer the kind of tool that this run needs.`);
  }
  if (target && !request.checked) {
    const approval = target.kind === 'mcp' ? mcpNeedsApproval(target, request.mcp!.tool) : target.approval;
    const guarded = approval || agent.guardrails?.toolCall || callee.permission !== 'allow';
    if (guarded) return { status: 'refused', message: '', unchecked: true };
  }
  if (target?.kind === 'tool') {
    if (request.approved && request.approved !== toolFingerprint(target)) {
      return {
        status: 'refused',
        message: `The call was approved but not run: the tool "${name}" has changed since it was asked for.`,
      };
    }
    const outdated = effectOutdated(target.effect, request, operation);
    if (outdated) return outdated;
  }
  const parsed = await validateCall(callee, callee.input);
  if (!parsed.ok) return invalidArguments(parsed.message);

  // After a reset, another call can stand at the same place. With other arguments, it gets another key.
  const path = `${request.reply}.${request.call}/${fingerprint(canonicalJson([name, callee.input]))}`;
  const outcome = await (target?.kind === 'tool'
    ? runTool(target, parsed.value, path, request, operation)
    : runOther(callee, path, request, operation));
  // Only a call's last result meets the guardrails, and this error would go into events.
  if ('message' in outcome && agent.guardrails?.toolResult) return { ...outcome, message: 'It threw an error.' };
  if ('status' in outcome) return outcome;
  if (request.effect === 'read') operation.noteDuration(agent.name, name, outcome.durationMs);
  return record(callee, request, outcome, operation);
};

/** A deploy may have given the code a stronger effect than the run's plan has for it. */
export function effectOutdated(
  effect: string,
  request: { repeat?: true },
  { local }: Operation,
): { status: 'regular' } | Setback | undefined {
  if (local && effect !== 'read') return { status: 'regular' };
  return effect === 'once' && request.repeat
    ? { status: 'unknown', reason: 'it was cut short, and may no longer run twice' }
    : undefined;
}

/** Reads what `recover` answered. Anything unclear is unknown. */
export function recovered<T>(acted: Acted<unknown>): Acted<T> | Setback {
  if (acted.status !== 'returned') return acted;
  const recovery = (isPlainObject(acted.value) ? acted.value : {}) as Recovery<T>;
  if (recovery.outcome === 'done') return { ...acted, value: recovery.value };
  return recovery.outcome === 'not_done' ? { status: 'not_done' } : { status: 'unknown' };
}

async function runTool(
  target: Tool,
  input: unknown,
  path: string,
  request: ToolRequest,
  operation: Operation,
): Promise<Output | Setback | Lost> {
  const acted =
    request.mode === 'recover'
      ? recovered(await operation.act(request, path, (call) => target.recover?.(input, call)))
      : await operation.act(request, path, (call) => target.run(input, call));
  if (acted.status === 'threw') {
    const { message, durationMs } = acted;
    return request.last && !request.mode
      ? { output: message, isError: true, durationMs }
      : { status: 'threw', message, durationMs };
  }
  if (acted.status !== 'returned') return acted;
  try {
    return { output: looseJson(acted.value), durationMs: acted.durationMs };
  } catch (error) {
    const output = `The tool "${target.name}" ran, but its result cannot be recorded: ${messageOf(error)}. Do not repeat the call.`;
    return { output, isError: true, durationMs: acted.durationMs };
  }
}

/** An MCP tool, or the paging tool. */
async function runOther(
  { target, input, model }: Callee,
  path: string,
  request: ToolRequest,
  operation: Operation,
): Promise<Output | Lost> {
  const { host } = operation;
  const acted = await operation.act(request, path, async ({ signal }) => {
    if (target?.kind === 'mcp') return host.mcp.call(target, request.mcp!.tool, input as Record<string, Json>, signal);
    const { contextWindow } = await host.values.load((await operation.plan()).prompt!);
    const window = await windowOf(operation, model, request.summary, contextWindow);
    return { status: 'done' as const, output: await readMore(input, operation, window) };
  });
  if (acted.status === 'lost') return acted;
  const { durationMs } = acted;
  if (acted.status === 'threw') return { output: acted.message, isError: true, durationMs };
  const { value } = acted;
  if (value.status === 'not_started') throw new Blocked(value.message);
  if (value.status === 'lost') return { status: 'lost' };
  if (value.status === 'invalid') return { output: value.message, isError: true, durationMs };
  const plain =
    !('content' in value) ||
    (value.content.every(({ type }) => type === 'text') && textOf(value.content) === value.output);
  return {
    output: value.output,
    content: plain ? undefined : value.content,
    isError: 'isError' in value && value.isError,
    durationMs,
  };
}

/** Puts an output to the guardrails before anything stores it, and makes the entry. */
async function record(
  { agent, name: toolName, input }: Callee,
  { reply, call, input: changed }: { reply: number; call: number; input?: unknown },
  { output, content, isError = false, durationMs }: Output,
  operation: Operation,
): Promise<Extract<ReplyOf<'tool'>, { status: 'done' }>> {
  let stop: Failure | undefined;
  if (agent.guardrails?.toolResult && toolName !== READ_MORE) {
    const subjectOf = (value: Json): { toolName: string; input: Json; output: Json; isError: boolean } =>
      clone({ toolName, input, output: value, isError });
    const screenOne = async (value: Json): Promise<Guarded<Json>> =>
      guard(agent.guardrails!.toolResult, value, subjectOf, await operation.checkContext());
    let verdict = await screenOne(output);
    // Beside structured output, an MCP server sends text of its own for the model.
    if (verdict.action === 'allow' && !verdict.rewritten && content) verdict = await screenOne(textOf(content));
    if (verdict.action === 'stop')
      stop = {
        code: 'guardrail',
        message: `A guardrail stopped the run at a result of "${toolName}": ${verdict.reason}`,
      };
    if (verdict.action !== 'allow')
      [output, content, isError] = [`The tool ran, but its result was withheld: ${verdict.reason}`, undefined, true];
    else if (verdict.rewritten) [output, content] = [looseJson(verdict.value), undefined];
  }

  const entry: ResultEntry = {
    kind: 'result',
    reply,
    call,
    output: { value: null },
    isError: isError || undefined,
    durationMs,
  };
  if (changed !== undefined) entry.input = await operation.pack(input, 'The input');
  try {
    const what = `The result of "${toolName}"`;
    entry.output = await operation.pack(output, what);
    entry.content = content && (await operation.pack(content, what));
  } catch (error) {
    if (!isPerdureError(error) || error.code !== 'too_large') throw error;
    Object.assign(entry, { output: { value: error.message }, isError: true });
    stop = { code: 'too_large', message: error.message };
  }
  const digest = fingerprint(
    isRef(entry.output) && entry.output.bytes > 1e6 ? entry.output.$ref : JSON.stringify(output),
  );
  return { status: 'done', entry, digest, stop };
}

/** A child's output meets the same guardrails as a tool's. */
export const screen: Handler<'screen'> = async ({ result }, operation) => {
  const entry = (await operation.journal.resolve({ entry: result })) as unknown as ResultEntry;
  const { values } = operation.host;
  const callee = await calleeOf({ reply: entry.reply, call: entry.call }, operation);
  if (entry.input) callee.input = await values.load(entry.input);
  return record(
    callee,
    entry,
    { output: await values.load(entry.output), isError: entry.isError, durationMs: entry.durationMs! },
    operation,
  );
};
