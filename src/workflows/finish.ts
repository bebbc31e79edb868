import { ApplicationFailure, workflowInfo } from '@temporalio/workflow';
import { bareResult, type Ending, loadInline, resultOf, type WireResult } from '../agent/ending';
import { refsOf, type Segment, type Source } from '../agent/entries';
import type { Failure } from '../agent/errors';
import { type Json, jsonBytes } from '../agent/json';
import { LIMITS, NO_STORE } from '../agent/limits';
import { type Conversation, MESSAGES, type Report } from '../agent/protocol';
import { failureOf, outcomeOf } from '../agent/result';
import { type InvokeOptions, obtain, PATIENCE } from './invoke';
import { workerSinks } from './journal';
import type { Run } from './run';
import { tell } from './signal';
import { failureIn, Halt, Stop } from './stop';

/** Makes the run's result, tells whoever waits for it, and returns it. */
export async function finish(run: Run, failure: Failure | undefined): Promise<WireResult> {
  const { state } = run;
  const conversation = await conversationOf(run);
  if (state.thread && state.agent && !conversation) {
    failure ??= { code: 'too_large', message: `The thread cannot keep this exchange. ${NO_STORE}` };
  }
  const result = await resultFor(run, failure);
  const reason = failureOf(result);

  const waiter = state.parent?.id ?? state.thread?.id;
  const doubt = state.flow ? state.flow.root.undos?.doubt !== undefined || undefined : state.doubt;
  const report: Report = {
    id: workflowInfo().workflowId,
    conversation,
    ...(state.parent && { result, unknown: state.unknown, doubt }),
  };
  if (waiter !== undefined) await run.command(tell(waiter, MESSAGES.report, report));
  const settled = (): boolean => run.busy === 0 && run.scheduler.caughtUp;
  if (!settled()) await run.scheduler.whenIdle(settled);

  if (state.inbox.some(({ event }) => event === undefined)) {
    run.note({ type: 'warning', message: 'A message was sent to this run, which ended without reading it.' });
  }
  const { tokensUsed, estimatedCostUsd } = result;
  run.bulletin.publish({ state: outcomeOf(reason), errorCode: reason?.code, tokensUsed, estimatedCostUsd });
  workerSinks().note({ type: 'end', result, rootKey: run.rootKey }, { depth: state.parent?.ancestors.length ?? 0 });
  if (reason && state.failExecution) {
    // Temporal encrypts a failure's details, but not its message.
    const message = state.settings.encrypted ? `The run failed with ${reason.code}.` : reason.message;
    throw ApplicationFailure.nonRetryable(message, reason.code, result);
  }
  return result;
}

/** Moves the journal's tail to the store, if there is one. */
export async function sealed(run: Run): Promise<Segment[]> {
  if (!run.state.settings.store || run.journal.tail.length === 0) return run.journal.segments;
  const options: InvokeOptions = { stop: Stop.NEVER, urgent: true, local: true, summary: 'Seal the journal' };
  return (await obtain(run, 'seal', {}, options)).segments;
}

/** What a thread's next message starts from. */
async function conversationOf(run: Run): Promise<Conversation | undefined> {
  const { thread, agent } = run.state;
  if (!thread || !agent) return undefined;
  const segments = await sealed(run).catch((error: unknown) => failureIn(error) && run.journal.segments);
  const conversation = { journal: run.journal.seed(segments), summary: agent.summary };
  return jsonBytes(conversation) <= LIMITS.payloadBytes ? conversation : undefined;
}

async function resultFor(run: Run, failure: Failure | undefined): Promise<WireResult> {
  const { agent, flow, spend, first, parent, kind = 'agent' } = run.state;
  if (!agent && !flow) return bareResult(kind, failure!, spend);
  const ending: Ending = agent
    ? {
        kind: 'agent',
        failure,
        spend,
        first,
        answer: agent.answer,
        structured: agent.step.type === 'done' ? agent.step.structured : undefined,
        toolCallsMade: agent.toolCallsMade,
        modelName: agent.modelName,
        goalMet: agent.goal && !failure && agent.verdicts.at(-1)?.met === true,
        verdicts: agent.verdicts,
      }
    : { kind: 'workflow', failure, spend, first, output: flow!.output };

  // A child's result enters its parent's history, so less of it stays inline.
  const limit = parent ? LIMITS.inlineBytes : LIMITS.resultBytes;
  const inline = inlineResult(run, ending);
  if (inline && jsonBytes(inline) <= limit) return inline;
  const options: InvokeOptions = {
    stop: Stop.NEVER,
    summary: 'Make the result',
    // A run that has failed or was cancelled must be able to end even with its store gone.
    giveUp: (_blocked, refusals) => (failure && refusals >= PATIENCE ? new Halt(failure) : undefined),
  };
  try {
    return (await obtain(run, 'finish', { ending, limit }, options)).result;
  } catch (error) {
    return bareResult(kind, failureIn(error), spend);
  }
}

/** Most results need nothing that the workflow does not hold, and so no activity. */
function inlineResult({ journal }: Run, ending: Ending): WireResult | undefined {
  if (ending.first < journal.base) return undefined;
  const entries = journal.tail.slice(ending.first - journal.base);
  if (ending.kind === 'agent') {
    const stored = entries.some(
      (entry) => (entry.kind === 'reply' || entry.kind === 'result') && refsOf(entry).length > 0,
    );
    return stored || (ending.structured && '$ref' in ending.structured)
      ? undefined
      : resultOf(ending, entries, loadInline);
  }
  let source: Source | undefined = ending.output ?? { value: null };
  while (source && 'entry' in source && !('item' in source)) {
    const entry = journal.at(source.entry);
    source = entry && 'value' in entry ? entry.value : undefined;
  }
  return source && 'value' in source ? resultOf(ending, entries, loadInline, source.value as Json) : undefined;
}
