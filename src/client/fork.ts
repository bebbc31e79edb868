import type { Entry, JournalSeed, PlanEntry } from '../agent/entries';
import { isPerdureError, PerdureError } from '../agent/errors';
import { jsonBytes, type JsonObject } from '../agent/json';
import { LIMITS, NO_STORE } from '../agent/limits';
import { MEMO, type Override, type Start, THREAD_TYPE } from '../agent/protocol';
import type { Execution } from '../recording/format';
import { agentCut, workflowCut } from '../recording/fork-points';
import { readExecutions, startOf } from '../recording/histories';
import { JournalView } from '../store/journal';
import type { Backend } from './backend';
import { describeRun } from './describe';
import { createHandle } from './handle';
import { readJournal } from './query';
import { startRun } from './start';
import type { RunHandle, RunOptions } from './types';

export interface ForkOptions extends Pick<RunOptions, 'id' | 'budget' | 'timeout' | 'metadata'> {
  /** An agent's turn, from 1, or a workflow's node, by name or path. Default: where the run failed. */
  at?: number | string;
  /** As `provider:model`, for the agent, or for the agent node that the fork starts at. Default: the agent's own. */
  model?: string;
  /** For the same agent. Default: its own. */
  instructions?: string;
}

interface Source {
  executions: Execution[];
  journal: JournalView;
  entries: Entry[];
  /** The run's own plan entry. */
  plan: PlanEntry;
}

/**
 * Starts a new run, on today's definitions, from a point in another. What came before that point is neither run nor
 * paid for again. The budget, timeout and metadata are the first run's unless they are given. It needs a worker.
 */
export async function forkRun(backend: Backend, id: string, options: ForkOptions = {}): Promise<RunHandle> {
  const { at, model, instructions, ...given } = options;
  for (const [option, value] of Object.entries({ model, instructions })) {
    if (value !== undefined && typeof value !== 'string') throw refusal(`${option} must be text.`);
  }
  const { description, memo, open } = await describeRun(backend, id);
  if (description.type === THREAD_TYPE) throw refusal(`"${id}" is a thread. Fork the run of one of its messages.`);
  if (at === undefined && (open || memo.state === 'completed')) {
    const state = open ? 'is still open' : 'has completed';
    throw refusal(`The run "${id}" ${state}, so there is no failure to resume at. Say at which turn or node to fork.`);
  }

  const source = await sourceOf(backend, id);
  const override = model === undefined && instructions === undefined ? undefined : { model, instructions };
  const forked = source && (await forkOf(backend, source, at, override));
  if (!forked) throw refusal(`The run "${id}" did no work that a fork could build on. Start it again.`);
  if (jsonBytes(forked) > LIMITS.payloadBytes)
    throw new PerdureError('too_large', `The run "${id}" is too large to fork. ${NO_STORE}`);

  const { budget, timeout, failExecution } = startOf(source.executions[0]!).options;
  const prompt = source.plan.prompt && (await backend.values.load(source.plan.prompt));
  const output = prompt?.outputPerRun && (await import('zod')).z.fromJSONSchema(prompt.output!);
  const metadata = description.memo?.[MEMO.metadata] as JsonObject | undefined;
  const chosen = Object.fromEntries(Object.entries(given).filter(([, value]) => value !== undefined));
  const settings = { budget, timeout, failExecution, output, metadata, ...chosen };
  if (given.id === id) throw refusal('A fork needs an id of its own.');
  const started = await startRun(backend, description.type, null, settings, {
    ...forked,
    context: source.plan.context,
  });
  return createHandle(backend, started.id);
}

function refusal(message: string): PerdureError {
  return new PerdureError('invalid_input', message);
}

/** Undefined if the run was never planned. */
async function sourceOf(backend: Backend, id: string): Promise<Source | undefined> {
  const [executions, journal] = await Promise.all([readExecutions(backend, id), readJournal(backend, id)]);
  const entries = await journal.slice(0);
  // The journal of a thread's message or of a fork begins with the entries of other runs.
  const { key } = startOf(executions[0]!);
  const plan = entries.find((entry): entry is PlanEntry => entry.kind === 'plan' && entry.key === key);
  return plan && { executions, journal, entries, plan };
}

async function forkOf(
  backend: Backend,
  { executions, journal, entries, plan }: Source,
  at: ForkOptions['at'],
  override: Override | undefined,
): Promise<Pick<Start, 'fork' | 'override'> | undefined> {
  if (plan.prompt) {
    const cut = agentCut(executions, entries, entries.indexOf(plan), at);
    if (!cut) return undefined;
    const { length, ...fork } = cut;
    return { fork: { kind: 'agent', journal: await seedOf(journal, entries, length), ...fork }, override };
  }

  const { scope, done, children, restarted } = workflowCut(executions, entries, entries.indexOf(plan), at);
  if (override && !restarted.some(({ type }) => type === 'agent'))
    throw refusal('In a workflow, another model or other instructions need a fork at an agent node.');
  for (const { path, type, runId, error } of restarted) {
    const own = type === 'agent' ? override : undefined;
    // An answer that missed its goal was the end of that run, which leaves nothing to resume.
    const resumes = at === undefined && runId !== undefined && error?.code !== 'goal_unmet';
    const child = resumes ? await sourceOf(backend, runId) : undefined;
    const resumed = await (child && forkOf(backend, child, undefined, own))?.catch((cause: unknown) => {
      if (!isPerdureError(cause) || cause.code !== 'invalid_input') throw cause;
      throw refusal(
        `The run of "${path}" cannot resume; a fork at "${path}" starts it anew. In ${runId}: ${cause.message}`,
      );
    });
    if (error?.code === 'goal_unmet') delete children[path];
    const start = resumed ?? (own && { ...children[path], override: own });
    if (start) children[path] = start;
  }
  return { fork: { kind: 'workflow', journal: await seedOf(journal, entries, entries.length), scope, done, children } };
}

/** The journal's first `length` entries, in the store if there is one. */
async function seedOf({ segments, values }: JournalView, entries: Entry[], length: number): Promise<JournalSeed> {
  const whole = segments.filter(({ start, count }) => start + count <= length);
  const tail = entries.slice(new JournalView(whole, [], values).length, length);
  return values.store
    ? { segments: await new JournalView(whole, tail, values).seal(), tail: [] }
    : { segments: [], tail };
}
