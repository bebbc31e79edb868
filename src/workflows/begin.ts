import { workflowInfo } from '@temporalio/workflow';
import { isRef, NONE, type Stored } from '../agent/entries';
import { jsonBytes } from '../agent/json';
import { LIMITS, NO_STORE, TIMING } from '../agent/limits';
import type { ContentPart } from '../agent/messages';
import type { RequestOf } from '../agent/operations';
import type { Conversation } from '../agent/protocol';
import { agentState } from './agent/state';
import { flowState } from './flow/state';
import { type InvokeOptions, outlast, PATIENCE } from './invoke';
import { Journal } from './journal';
import type { Run } from './run';
import type { State } from './state';
import { Halt, halt } from './stop';

/** Leaves room to hand the conversation back with one more answer in it. */
const THREAD_INLINE_BYTES = 1400 * 1024;

/** Gets the run's plan from a worker, and lays the start of its journal and state. */
export async function begin(run: Run, request: NonNullable<State['request']>): Promise<void> {
  const { state } = run;
  const { input, options, context, fork, override, refusal } = request;
  if (refusal) throw new Halt(refusal);
  if (workflowInfo().cronSchedule) {
    throw halt(
      'invalid_input',
      'A cronSchedule would give every firing the same idempotency keys. Use a Temporal Schedule.',
    );
  }
  if (jsonBytes([input, options]) > LIMITS.payloadBytes) {
    const message = `The input is over ${LIMITS.payloadBytes} bytes. Start the run with Perdure's client. ${NO_STORE}`;
    throw halt('too_large', message);
  }
  const earlier = fork ?? (await conversationOf(run));
  if (earlier) run.journal = new Journal(earlier.journal);

  const planning: RequestOf<'plan'> = {
    definition: { name: workflowInfo().workflowType, version: options.version },
    key: run.key,
    rootKey: run.rootKey,
    input: fork ? { task: fork.kind === 'agent' ? fork.task : fork.scope } : input,
    override: fork?.kind === 'agent' && fork.active ? undefined : override,
    options,
    context,
    priced: run.priced,
  };
  const how: InvokeOptions = {
    stop: run.stop,
    local: true,
    summary: 'Plan the run',
    // A parent's plan named this child, so its absence is a deploy to wait out, not a mistake.
    giveUp: ({ reason, code }, refusals) =>
      code && refusals >= PATIENCE && !(state.parent && code === 'unknown_definition') ? halt(code, reason) : undefined,
  };
  // The plan has yet to read the timeout, but it may itself be what takes too long.
  const { timeout } = options;
  const timeoutMs =
    typeof timeout === 'number' && timeout >= 0 && timeout <= TIMING.callTimeoutMs ? timeout : undefined;
  const reply = await run.inTime(timeoutMs, () => outlast(run, 'plan', planning, how));
  if (reply.status === 'failed') {
    if ('kind' in reply) Object.assign(state, { kind: reply.kind, settings: reply.settings });
    throw new Halt(reply.failure);
  }

  const { plan, entry, settings, quick = [] } = reply;
  Object.assign(state, { definition: entry.definition, kind: plan.kind, settings, quick, context: entry.context });
  state.first = run.journal.append(entry);
  const value = reply.input ?? (input as Stored);
  if (plan.kind === 'workflow') {
    const scope =
      fork?.kind === 'workflow' ? fork.scope : run.journal.append({ kind: 'bind', names: { input: value }, up: NONE });
    state.flow = flowState(plan, scope, fork?.kind === 'workflow' ? fork : undefined);
  } else {
    const task = fork?.kind === 'agent' ? fork.task : run.journal.append({ kind: 'user', content: partsOf(value) });
    state.agent = agentState(plan, state.first, task);
    if (earlier && 'summary' in earlier) state.agent.summary = earlier.summary;
    if (fork?.kind === 'agent') {
      state.agent.turn = fork.turn - 1;
      state.unknown.push(...fork.unknown);
      if (fork.active) state.agent.step = { type: 'hand_off', to: fork.active, override };
    }
  }
  delete state.request;
  delete state.thread?.conversation;
  run.note({ type: 'start', kind: plan.kind, op: reply.op }, { input: value });
}

/** The plan has validated the input, and has put a large one in the store as parts. */
function partsOf(input: Stored): Stored<ContentPart[]> {
  if (isRef(input)) return input;
  const { value } = input;
  return { value: typeof value === 'string' ? [{ type: 'text', text: value }] : (value as unknown as ContentPart[]) };
}

/** A thread's message waits here until the messages before it are answered. */
async function conversationOf(run: Run): Promise<Conversation | undefined> {
  const { thread } = run.state;
  if (!thread) return undefined;
  if (!thread.conversation) {
    await run.before(undefined, () => thread.conversation !== undefined || run.stop.requested());
    run.stop.throwIfRequested();
    run.state.startedAt = run.scheduler.now();
  }
  if (jsonBytes(thread.conversation) > THREAD_INLINE_BYTES) {
    throw halt('too_large', `The thread no longer fits a Temporal payload. ${NO_STORE}`);
  }
  return thread.conversation;
}
