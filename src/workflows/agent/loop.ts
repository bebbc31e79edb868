import type { ReplyEntry } from '../../agent/entries';
import type { CallSummary, ModelOutcome } from '../../agent/operations';
import type { AgentPlan } from '../../agent/plan';
import { keep, obtain } from '../invoke';
import type { Run } from '../run';
import { failureIn, halt } from '../stop';
import { judge, review } from './answer';
import { callModel, escalate, withdraw } from './model-call';
import { type AgentState, ask, type Step } from './state';
import { runTools } from './tools';

const MAX_COMPACTIONS_IN_A_ROW = 10;

/** The agent loop. Each step resolves to the next, and a failure is thrown as a `Halt`. */
export async function runAgent(run: Run, agent: AgentState): Promise<void> {
  for (;;) {
    const { step } = agent;
    switch (step.type) {
      case 'ask':
        await takeSteering(run, agent);
        agent.step = await askModel(run, agent, step);
        break;
      case 'compact':
        agent.step = await compact(run, agent, step);
        break;
      case 'tools':
        agent.step = await runTools(run, agent, step);
        break;
      case 'hand_off':
        agent.step = await handOff(run, agent, step);
        break;
      case 'review':
        agent.step = await review(run, agent, step);
        break;
      case 'judge':
        agent.step = await judge(run, agent, step);
        break;
      case 'done':
        await takeSteering(run, agent);
        if (agent.step === step) return;
    }
  }
}

async function askModel(run: Run, agent: AgentState, step: Step & { type: 'ask' }): Promise<Step> {
  const withhold = agent.terms.withhold ?? agent.plan.withhold;
  const task = {
    turn: agent.turn + 1,
    withhold,
    watched: run.state.watched,
    compacted: Boolean(step.compactions) || undefined,
  };
  const reply = await callModel(run, agent, step.tries, { purpose: 'turn', ...task });
  if (reply.status === 'fault') return compaction(run, agent, step.compactions, reply);
  if (!('entry' in reply)) throw new TypeError('A turn was answered with something else.');

  const { entry, calls = [], stop, op } = reply;
  agent.modelName = entry.model;
  const unusable = stop === 'refusal' || (stop === 'length' && calls.length === 0);
  const problem =
    stop === 'refusal' ? 'refused to answer' : reply.blank ? 'said nothing' : 'was cut off at its output limit';
  if ((unusable || stop === 'length' || reply.blank) && escalate(run, agent, `It ${problem}.`)) {
    withdraw(run, op);
    return ask();
  }

  agent.turn++;
  const index = run.journal.append(entry);
  run.note({ type: 'reply', op, withheld: withhold }, reply);
  if (!withhold && calls.length === 0) agent.answer = index;
  if (unusable) {
    // Neither belongs in a conversation that goes on.
    run.journal.append({ kind: 'retract', reply: index });
    if (stop === 'refusal') run.journal.append({ kind: 'rejected' });
    const detail = reply.detail && !withhold ? `: ${reply.detail}` : '.';
    if (stop === 'refusal') throw halt('refused', `${entry.model} ${problem}${detail}`);
    throw halt('truncated', `The answer of ${entry.model} ${problem}. Raise maxTokens, or ask for less.`);
  }
  if (calls.length > 0 || stop === 'pause') return toolsStep(agent, entry, index, calls);
  return agent.terms.review || agent.plan.review ? { type: 'review', reply: index, op } : { type: 'judge', tries: {} };
}

function toolsStep(agent: AgentState, { ids = [] }: ReplyEntry, reply: number, calls: CallSummary[]): Step {
  agent.toolCallsMade += ids.length;
  const step: Step = {
    type: 'tools',
    reply,
    closing: {},
    calls: calls.map((call, at) => ({ ...call, id: ids[at]!, tries: {} })),
  };
  const { maxToolIterations } = agent.plan;
  if (++agent.iterations > maxToolIterations) {
    const message = `The model still called tools after ${maxToolIterations} iterations. Raise maxToolIterations, or narrow the task.`;
    step.closing.stopped = { code: 'max_tool_iterations', message };
  }
  return step;
}

function compaction(
  run: Run,
  agent: AgentState,
  before = 0,
  { message, window, hopeless }: ModelOutcome & { status: 'fault' },
): Step {
  if (before < MAX_COMPACTIONS_IN_A_ROW && !hopeless)
    return { type: 'compact', tries: {}, compactions: before + 1, window };
  if (escalate(run, agent, message)) return ask();
  run.journal.append({ kind: 'rejected' });
  throw halt('context_overflow', message);
}

async function compact(run: Run, agent: AgentState, step: Step & { type: 'compact' }): Promise<Step> {
  const reply = await callModel(run, agent, step.tries, { purpose: 'summary', task: agent.task, window: step.window });
  if (reply.status === 'fault') return compaction(run, agent, step.compactions, reply);
  if ('summary' in reply) agent.summary = run.journal.append(reply.summary);
  run.note({ type: 'compaction' });
  return { type: 'ask', tries: {}, compactions: step.compactions };
}

async function handOff(run: Run, agent: AgentState, { to, override }: Step & { type: 'hand_off' }): Promise<Step> {
  const { state } = run;
  const { key, rootKey, priced } = run;
  const request = {
    definition: to,
    override,
    key,
    rootKey,
    input: { task: agent.task },
    options: {},
    context: state.context,
    priced,
  };
  const { plan, entry } = await obtain(run, 'plan', request, {
    stop: run.stop,
    local: true,
    summary: `Hand off to ${to.name}`,
  });
  Object.assign(agent, { plan: plan as AgentPlan, planEntry: run.journal.append(entry), tier: 0 });
  run.note({ type: 'handoff', to: to.name });
  return ask();
}

/** Adds what `handle.send` has delivered to the conversation. If there was any, the agent has more to do. */
async function takeSteering(run: Run, agent: AgentState): Promise<void> {
  const { inbox } = run.state;
  for (let item; (item = inbox.find(({ event }) => event === undefined)); inbox.splice(inbox.indexOf(item), 1)) {
    if (typeof item.payload !== 'number') item.payload = keep(run, item.payload);
    try {
      const { entry } = await obtain(run, 'steer', { message: item.payload }, { stop: run.stop, local: true });
      run.journal.append(entry);
      Object.assign(agent, { iterations: 0, repairs: 0 }, agent.step.type === 'done' && { step: ask() });
    } catch (error) {
      const { message } = failureIn(error);
      run.stop.throwIfRequested();
      run.note({ type: 'warning', message: `A message was refused. ${message}` });
    }
  }
}
