import type { Source } from '../../agent/entries';
import type { ErrorCode } from '../../agent/errors';
import type { Request } from '../../agent/events';
import type { ReplyOf, RequestOf, Setback } from '../../agent/operations';
import { nodeId } from '../../agent/plan';
import { type AgentResult, failedUndosOf, failureOf } from '../../agent/result';
import { type Json, own } from '../../agent/json';
import { admit } from '../budget';
import { outputOf, runChild } from '../children';
import { invoke, keep, obtain } from '../invoke';
import { decisionOn, post } from '../pending';
import { noteDuration, perform } from '../perform';
import { halt } from '../stop';
import type { Task } from './state';

// Nodes that run code: the user's, a tool's or another definition's.

export type StepReply = Exclude<ReplyOf<'step'>, Setback>;

/** `recover` saying "not done" starts a step afresh, but not without end. */
const FRESH_STARTS = 3;

/** Runs one of a node's pure closures. */
export function evaluate(
  { run, node, path, scope, stop }: Task,
  more?: Partial<RequestOf<'closure'>>,
): Promise<ReplyOf<'closure'>> {
  return obtain(
    run,
    'closure',
    { path, type: node.type, role: 'value', scope, ...more },
    { stop, local: true, summary: path },
  );
}

export async function output(task: Task<'output'>): Promise<Source> {
  return (await evaluate(task)).value;
}

export function step(task: Task<'step'>): Promise<Source> {
  return act(task);
}

export async function tool(task: Task<'tool'>): Promise<Source> {
  const { run, node, state, path, stop } = task;
  if (state.input === undefined) {
    const { value, request, fingerprint } = await evaluate(task, { ask: state.asked !== undefined || undefined });
    Object.assign(state, { input: keep(run, value), asked: fingerprint });
    const question = request && { kind: 'approval' as const, request, validation: { path }, waitMs: node.waitMs };
    if (question) state.pendingId = post(run, `${path}@${state.input}`, question);
  }
  if (state.pendingId !== undefined && !state.tries.attempts) {
    const { action, reason, value } = await decisionOn(run, state.pendingId, stop);
    delete state.pendingId;
    if (action === 'expire') throw halt('rejected', `Nobody approved the call to ${node.tool} in time.`);
    if (action === 'reject')
      throw halt('rejected', `The call to ${node.tool} was rejected${reason ? `: ${reason}` : '.'}`);
    state.input = value ?? state.input;
  }
  if (!state.cleared) await admit(run, 'tool', stop);
  state.cleared = true;
  return act(task);
}

/** Runs a step or a tool under its effect's contract. An outcome that nothing can establish is put to a person. */
async function act(task: Task<'step' | 'tool'>): Promise<Source> {
  const { run, node, state, path, scope, stop } = task;
  const { policy } = node;
  const { tries } = state;
  const quickAs = nodeId(path);
  for (;;) {
    if (state.pendingId !== undefined) {
      const { action, reason, value } = await decisionOn(run, state.pendingId, stop);
      delete state.pendingId;
      if (value !== undefined) return { entry: value };
      if (action !== 'approve')
        throw halt('outcome_unknown', `A person failed it, its outcome unknown${reason ? `: ${reason}` : '.'}`);
      delete tries.recovering;
    }

    const reply = await perform<StepReply>(run, {
      subject: path,
      policy,
      tries,
      stop,
      // With no undo to put it right, what became of the step matters to whatever comes after the group that stops.
      recoverUnless: node.undo ? stop : run.stop,
      quickAs,
      attempt: (attempt, options) => {
        const approved = tries.acted ? undefined : state.asked;
        return invoke(run, 'step', { ...attempt, path, type: node.type, scope, input: state.input, approved }, options);
      },
    });
    if (reply.status === 'refused') {
      run.note({ type: 'warning', message: `"${path}" starts over. ${reply.message}` });
      Object.assign(state, { input: undefined, tries: {} });
      return tool(task as Task<'tool'>);
    }
    if (reply.status === 'done') {
      if (policy.effect === 'read') noteDuration(run, quickAs, reply.durationMs);
      return reply.value;
    }
    if (reply.status === 'unknown') {
      stop.throwIfRequested();
      const prompt = `Step "${path}" may or may not have taken effect: ${reply.message}. Approve to run it again, answer with its value, or reject to fail it.`;
      const request: Request = { kind: 'unknown_outcome', node: path, prompt };
      const question = {
        kind: request.kind,
        request: { value: request },
        validation: { path, unchecked: true as const },
      };
      state.pendingId = post(run, `${path}#${tries.attempts}`, question);
    } else if (reply.status !== 'not_done' || tries.attempts! > FRESH_STARTS) {
      const code: ErrorCode = reply.status === 'timed_out' ? 'timeout' : 'step_failed';
      throw halt(code, reply.status === 'threw' ? reply.message : `The step failed: ${reply.message}.`);
    }
  }
}

export async function child(task: Task<'agent' | 'workflow'>): Promise<Source> {
  const { run, node, state, path, stop } = task;
  const { tries } = state;
  for (;;) {
    if (state.childId === undefined) await run.pause(tries.notBefore, stop);
    const { result, doubt } = await runChild(run, state, {
      path: `${path}#${tries.attempts ?? 0}`,
      kind: node.type,
      target: node.target,
      input: async () => (await evaluate(task)).value,
      origin: { node: path },
      forked: own(task.flow.children, path),
      stop,
    });
    state.record = { runId: state.childId, result: node.type === 'agent' ? (result as AgentResult<Json>) : undefined };
    delete state.childId;
    for (const { node: inner, message } of failedUndosOf(result, state.record.runId!))
      run.journal.append({ kind: 'undone', path: `${path}/${inner}`, error: { code: 'step_failed', message } });

    let failure = failureOf(result);
    if (!failure && 'goalMet' in result && result.goalMet === false) {
      const reason = Array.isArray(result.verdicts) ? result.verdicts.at(-1)?.reason : undefined;
      failure = { code: 'goal_unmet', message: `Its goal was not met${reason ? `: ${reason}` : '.'}` };
    }
    if (doubt) task.undos.doubt ??= path;
    if (!failure) return outputOf(result);
    stop.throwIfRequested();
    const attempts = (tries.attempts = (tries.attempts ?? 0) + 1);
    const message = `${node.target.name} failed${failure.node ? ` at ${failure.node}` : ''}: ${failure.message}`;
    if (attempts >= node.retry.attempts || failure.code === 'cancelled') throw halt(failure.code, message);
    const delayMs = node.retry.delayMs * 2 ** Math.min(attempts - 1, 6);
    tries.notBefore = run.scheduler.now() + delayMs;
    run.note({ type: 'retry', subject: path, attempt: attempts + 1, delayMs, error: message.slice(0, 500) });
  }
}
