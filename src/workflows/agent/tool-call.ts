import { PURE } from '../../agent/effect';
import type { ResultEntry } from '../../agent/entries';
import { deniedMessage } from '../../agent/guardrails';
import { own } from '../../agent/json';
import type { CallRef, ReplyOf, Setback } from '../../agent/operations';
import type { ToolPlan } from '../../agent/plan';
import { failedUndosOf, failureOf } from '../../agent/result';
import { READ_MORE } from '../../agent/limits';
import { admit } from '../budget';
import { outputOf, runChild } from '../children';
import { invoke, keep, kept, obtain } from '../invoke';
import { decisionOn, post } from '../pending';
import { noteDuration, perform } from '../perform';
import type { Run } from '../run';
import { Halt, type Stop } from '../stop';
import type { AgentState, CallState, ToolsStep } from './state';

export interface Turn {
  run: Run;
  agent: AgentState;
  step: ToolsStep;
  /** Stops what has not started. */
  closing: Stop;
  /** Stops what is in flight too. */
  abort: Stop;
  allQuick: boolean;
}

export interface Answered {
  result: Omit<ResultEntry, 'kind' | 'reply' | 'call'>;
  /** The operation whose reply has the result. */
  op?: number;
  digest?: string;
}

const PROBLEMS = {
  unreadable: 'The call was not run: its arguments are not valid JSON. Call it again with a JSON object.',
  cut_off:
    'The call was not run: your reply was cut off at the output limit, in its arguments. Call it again with less.',
};

export function toolOf(agent: AgentState, name: string): ToolPlan | undefined {
  return name === READ_MORE ? { policy: PURE, fingerprint: '' } : own(agent.plan.tools, name);
}

/** With a duration, the call counts as executed. */
export function errorResult(message: string, durationMs?: number): Answered {
  return { result: { output: { value: message }, isError: true, ...(durationMs === undefined ? {} : { durationMs }) } };
}

/** From here on, an identical call is refused. */
export function markUnknown({ state }: Run, { digest }: CallState): void {
  state.unknown.push(digest);
  state.doubt = true;
}

/** Takes one call from the model's request to its result: permission, checks, approval, budget, and then the work. */
export async function runCall(turn: Turn, call: CallState, index: number): Promise<Answered> {
  const { run, agent, step, closing } = turn;
  if (!call.admitted && call.pendingId === undefined) closing.throwIfRequested();
  const tool = toolOf(agent, call.name);
  if (!tool) {
    const names = Object.keys(agent.plan.tools).join(', ').slice(0, 2000) || 'none';
    return errorResult(`There is no tool named "${call.name}". The tools are: ${names}.`);
  }
  if (call.problem) return errorResult(PROBLEMS[call.problem]);
  if (tool.permission === 'deny') return errorResult(deniedMessage(call.name));
  if (run.state.unknown.includes(call.digest) && !call.admitted) {
    return errorResult(
      'The call was refused: the outcome of an identical call is unknown, and it must not happen twice.',
    );
  }

  const where = { reply: step.reply, call: index, mcp: tool.mcp };
  const refusal = tool.check && !call.admitted && (await clear(turn, call, tool, where));
  if (refusal) return errorResult(refusal);
  if (!call.admitted) await admit(run, 'tool', closing);
  call.admitted = true;
  call.startedAt ??= run.scheduler.now();

  if (tool.handoff)
    return { result: { output: { value: `${tool.handoff.name} has the conversation now.` }, durationMs: 0 } };
  return (tool.child ? delegate : execute)(turn, call, tool, { ...where, input: call.input });
}

/** Puts the call to its guardrails and, if need be, a person. Gives the reason if it may not run. */
async function clear(
  { run, agent, closing }: Turn,
  call: CallState,
  tool: ToolPlan,
  where: CallRef,
): Promise<string | undefined> {
  const plan = agent.planEntry;
  if (!call.checked) {
    const check = { ...where, ask: tool.permission === 'ask' || undefined };
    const reply = await obtain(run, 'check', check, {
      stop: closing,
      plan,
      local: true,
      summary: `Check ${call.name}`,
    });
    if (reply.status === 'refused') return reply.message;
    call.checked = true;
    call.input = reply.input && keep(run, reply.input);
    call.childInput = reply.childInput && keep(run, reply.childInput);
    if (reply.request) {
      const question = { request: reply.request, validation: { check, plan }, waitMs: tool.waitMs };
      call.pendingId = post(run, `${where.reply}.${where.call}/${call.digest}`, { kind: 'approval', ...question });
    }
  }
  if (call.pendingId === undefined) return undefined;

  const { action, reason, value, childInput } = await decisionOn(run, call.pendingId, closing);
  delete call.pendingId;
  if (action === 'expire') return 'The call was rejected: nobody approved it in time.';
  if (action === 'reject') return `The call was rejected by a person${reason ? `: ${reason}` : '.'}`;
  Object.assign(call, { approved: true, input: value ?? call.input, childInput: childInput ?? call.childInput });
  return undefined;
}

async function execute(turn: Turn, call: CallState, tool: ToolPlan, where: CallRef): Promise<Answered> {
  const { run, agent, abort, allQuick } = turn;
  const approved = call.approved && tool.fingerprint;
  const summary = call.name === READ_MORE ? agent.summary : undefined;
  const reply = await perform<Exclude<ReplyOf<'tool'>, Setback> & { op: number }>(run, {
    subject: call.name,
    policy: tool.policy,
    tries: call.tries,
    stop: abort,
    quickAs: allQuick ? call.name : undefined,
    attempt: (attempt, options) => {
      const last = (call.tries.failures ?? 0) + 1 >= tool.policy.attempts || undefined;
      return invoke(
        run,
        'tool',
        { ...where, ...attempt, approved, summary, last, checked: call.checked },
        { ...options, plan: agent.planEntry },
      );
    },
  });

  const elapsed = run.scheduler.now() - call.startedAt!;
  switch (reply.status) {
    case 'done':
      if (tool.policy.effect === 'read') noteDuration(run, call.name, reply.entry.durationMs ?? 0);
      if (tool.policy.effect === 'once' && run.stop.requested()) run.state.doubt = true;
      if (reply.stop) abort.trigger(reply.stop);
      return { result: reply.entry, op: reply.op, digest: reply.digest };
    case 'refused':
      if (reply.unchecked) {
        tool.check = true;
        delete call.admitted;
        return runCall(turn, call, where.call);
      }
      if (!call.tries.acted) return errorResult(reply.message);
      return errorResult(`An earlier attempt may have taken effect: its outcome is unknown. ${reply.message}`, elapsed);
    case 'unknown':
      markUnknown(run, call);
      return errorResult(
        `The outcome is unknown: ${reply.message}. It may or may not have taken effect. Do not repeat it.`,
        elapsed,
      );
    case 'not_done':
      return errorResult(`The call did not take effect: ${reply.message}. It is safe to make it again.`, elapsed);
    default: {
      const doubt = tool.policy.effect === 'read' ? '' : ' Whether it took effect is unknown.';
      return errorResult(`The call failed: ${reply.message}.${doubt}`, elapsed);
    }
  }
}

/** Runs an agent or a workflow that stands in `tools`. Its failure is an error result, as a tool's would be. */
async function delegate(
  { run, agent, abort }: Turn,
  call: CallState,
  tool: ToolPlan,
  where: CallRef,
): Promise<Answered> {
  if (call.unscreened === undefined) {
    const input = where.input === undefined ? {} : { input: await kept(run, where.input) };
    const ended = await runChild(run, call, {
      path: `${where.reply}.${where.call}`,
      target: tool.child!,
      input: () => kept(run, call.childInput!),
      origin: { toolCallId: call.id },
      stop: abort,
    }).catch((error: unknown) => {
      if (error instanceof Halt && error.failure.code === 'too_deep') return error.failure;
      throw error;
    });
    if ('code' in ended) return errorResult(`The call was not run. ${ended.message}`);
    const { result } = ended;
    run.state.doubt ??= ended.doubt;

    const durationMs = run.scheduler.now() - call.startedAt!;
    const failure = failureOf(result);
    const unmet = 'goalMet' in result && result.goalMet === false;
    const left = failedUndosOf(result, call.childId!).map(
      ({ node, message }) => `\nUndoing ${node} failed: ${message}`,
    );
    const output = failure
      ? { value: `${call.name} failed (${failure.code}): ${failure.message}${left.join('')}` }
      : outputOf(result);
    const answer: Answered['result'] = { output, durationMs, ...input, ...(failure || unmet ? { isError: true } : {}) };
    if (!agent.plan.screen) return { result: answer };
    call.tries.acted = true;
    call.unscreened = keep(run, { value: { kind: 'result', reply: where.reply, call: where.call, ...answer } });
  }
  const options = { stop: abort, plan: agent.planEntry, local: true, summary: `Screen ${call.name}` };
  const { entry, stop, op } = await obtain(run, 'screen', { result: call.unscreened }, options);
  if (stop) abort.trigger(stop);
  return { result: entry, op };
}
