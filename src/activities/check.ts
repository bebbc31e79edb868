import type { Stored } from '../agent/entries';
import type { Request } from '../agent/events';
import { deniedMessage, guard } from '../agent/guardrails';
import { clone, type Json, looseJson } from '../agent/json';
import { LIMITS } from '../agent/limits';
import { mcpNeedsApproval } from './agent-plan';
import { calleeOf, effectiveArguments, invalidArguments, needsApproval, validateCall } from './callee';
import { type Handler } from './context';

/** All that stands between a model's call and its work, apart from the person. */
export const check: Handler<'check'> = async (request, operation) => {
  const callee = await calleeOf(request, operation);
  const { agent, name: toolName, target } = callee;
  if (callee.permission === 'deny') return { status: 'refused', message: deniedMessage(toolName) };
  let input = request.edited ? await operation.host.values.load(request.edited) : callee.input;
  let parsed = await validateCall(callee, input);
  if (!parsed.ok) return invalidArguments(parsed.message);

  const subjectOf = async (value: Json): Promise<{ toolName: string; input: Json }> => ({
    toolName,
    input: clone(await effectiveArguments(target, value)),
  });
  const verdict = await guard(agent.guardrails?.toolCall, input, subjectOf, await operation.checkContext());
  if (verdict.action !== 'allow') {
    if (verdict.action === 'deny' || request.edited)
      return { status: 'refused', message: `The call was denied: ${verdict.reason}` };
    return {
      status: 'failed',
      failure: {
        code: 'guardrail',
        message: `A guardrail stopped the run at a call to "${toolName}": ${verdict.reason}`,
      },
    };
  }
  if (verdict.rewritten) {
    input = looseJson(verdict.value);
    parsed = await validateCall(callee, input);
    if (!parsed.ok) return invalidArguments(`A guardrail rewrote them. ${parsed.message}`);
  }

  const asks =
    !request.edited &&
    (request.ask ||
      callee.permission === 'ask' ||
      (target?.kind === 'tool' && (await needsApproval(target, parsed.value, operation))) ||
      (target?.kind === 'mcp' && mcpNeedsApproval(target, request.mcp!.tool)));
  // What a person is shown is what runs, whatever becomes of a default meanwhile.
  const shown = asks ? await effectiveArguments(target, input) : input;
  const filled = shown !== input;
  if (filled && target?.kind === 'workflow') parsed = { ok: true, value: shown };
  const approval: Request = { kind: 'approval', toolName, toolCallId: callee.id, input: shown, schema: callee.schema };
  const isChild = target?.kind === 'agent' || target?.kind === 'workflow';
  return {
    status: 'done',
    input: request.edited || verdict.rewritten || filled ? await operation.pack(shown, 'The input') : undefined,
    request: asks ? await operation.pack(approval, 'The call', LIMITS.waitingInlineBytes) : undefined,
    childInput: isChild ? ((await operation.pack(parsed.value, 'The input')) as Stored) : undefined,
  };
};
