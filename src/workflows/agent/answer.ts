import { LIMITS } from '../../agent/limits';
import type { Verdict } from '../../agent/result';
import { obtain } from '../invoke';
import type { Run } from '../run';
import { halt } from '../stop';
import { callModel, escalate, withdraw } from './model-call';
import { type AgentState, ask, type Step } from './state';

// What happens between the model's answer and the end of the run: guardrails, the schema, `accept`, and the goal.

/** Tells the model something, in the user's place. */
export function guide(run: Run, text: string): void {
  run.journal.append({ kind: 'user', content: { value: [{ type: 'text', text }] }, guidance: true });
}

export async function review(run: Run, agent: AgentState, step: Step & { type: 'review' }): Promise<Step> {
  const gated = agent.tier < agent.plan.models.length - 1 || undefined;
  const request = {
    reply: step.reply,
    gated,
    withheld: agent.terms.withhold ?? agent.plan.withhold,
    active: agent.planEntry,
  };
  const retract = (): number => run.journal.append({ kind: 'retract', reply: step.reply });
  const options = { stop: run.stop, local: true, summary: 'Review the answer' };
  const reply = await obtain(run, 'review', request, options).catch((error: unknown) => {
    // An answer that no guardrail has passed must not stay in a thread.
    if (request.withheld) retract();
    throw error;
  });
  const mayRepair = agent.repairs < LIMITS.repairs;

  if (reply.status === 'denied' || reply.status === 'halted') {
    retract();
    if (reply.status === 'halted' || !mayRepair)
      throw halt('guardrail', `An output guardrail refused the answer: ${reply.message}`);
    agent.repairs++;
    guide(
      run,
      `Your answer was withheld from the user: ${reply.message}\nGive an answer that does not have this problem.`,
    );
    return ask();
  }
  if (reply.status !== 'done' && escalate(run, agent, reply.message)) {
    retract();
    withdraw(run, step.op);
    delete agent.answer;
    return ask();
  }

  if (reply.rewritten) retract();
  agent.answer = reply.rewritten ? run.journal.append(reply.rewritten) : step.reply;
  if (reply.status !== 'done' && mayRepair) {
    agent.repairs++;
    withdraw(run, step.op);
    guide(run, `Your answer does not match the required schema: ${reply.message}\nAnswer again, with only the JSON.`);
    return ask();
  }
  if (reply.passed) run.note({ type: 'release', op: reply.op }, reply);
  if (reply.status !== 'done' && agent.terms.onInvalidOutput === 'fail') {
    const message = `The answer did not match the output schema, even after ${LIMITS.repairs} repairs: ${reply.message}`;
    throw halt('invalid_output', message);
  }
  return { type: 'judge', tries: {}, structured: reply.status === 'done' ? reply.structured : undefined };
}

export async function judge(
  run: Run,
  agent: AgentState,
  { tries, structured }: Step & { type: 'judge' },
): Promise<Step> {
  const { goal } = agent;
  if (!goal) return { type: 'done', structured };
  const answer = agent.answer!;
  let verdict: Verdict;
  if (goal.judge === 'function') {
    const request = { answer, first: run.state.first, structured };
    ({ verdict } = await obtain(run, 'judge', request, { stop: run.stop, summary: 'Judge the goal' }));
  } else {
    const model = goal.model ?? agent.plan.models[agent.tier];
    const foreign = !agent.plan.models.includes(model!) || undefined;
    const reply = await callModel(run, agent, tries, { purpose: 'judge', foreign }, model);
    if (reply.status === 'fault')
      throw halt('context_overflow', `The evidence does not fit the judge. ${reply.message}`);
    verdict = (reply as { verdict: Verdict }).verdict;
  }

  agent.verdicts.push(verdict);
  run.note({ type: 'verdict', ...verdict });
  if (verdict.met || agent.verdicts.length > goal.maxContinuations) return { type: 'done', structured };
  const unmet = (verdict.criteria ?? [])
    .filter(({ met }) => !met)
    .map(({ criterion, reason }) => `\n- ${criterion}: ${reason}`);
  guide(
    run,
    `An independent judge found that the goal is not met yet: ${verdict.reason}${unmet.join('')}\nKeep working on it.`,
  );
  Object.assign(agent, { iterations: 0, repairs: 0 });
  return ask();
}
