import { randomUUID } from 'node:crypto';
import { WithStartWorkflowOperation } from '@temporalio/client';
import { parseArguments } from '../agent/ending';
import type { Entry } from '../agent/entries';
import { isPerdureError, PerdureError } from '../agent/errors';
import type { Json } from '../agent/json';
import { FORMAT } from '../agent/limits';
import { callsOf, textOf } from '../agent/messages';
import {
  MEMO,
  MESSAGES,
  type RunMemo,
  type Start,
  THREAD_PREFIX,
  THREAD_TYPE,
  type ThreadMessage,
  type ThreadState,
} from '../agent/protocol';
import { partsOf } from '../agent/validation';
import { JournalView } from '../store/journal';
import type { Backend } from './backend';
import { ifFound } from './describe';
import { checkId, createHandle, createStream } from './handle';
import { decode, firstEvent, firstExecution } from './history';
import { viaWorker } from './query';
import { type AnyRunOptions, nameOf, prepare } from './start';
import type { RunHandle, Target, Thread, ThreadEntry } from './types';

/** The sends under way, by thread. They go one at a time, so that they queue in the order they were made. */
const sending = new WeakMap<Backend, Map<string, Promise<unknown>>>();

export function createThread(backend: Backend, agent: Target, id: string): Thread<Json> {
  const name = nameOf(agent);
  if (typeof agent !== 'string' && agent.kind !== 'agent')
    throw new PerdureError('invalid_input', 'A thread is a conversation with an agent.');
  const workflowId = `${THREAD_PREFIX}${name}:${checkId(id, "A thread's id")}`;
  const subject = `thread "${id}"`;
  const temporal = backend.client.workflow.getHandle(workflowId);
  const queues = sending.get(backend) ?? new Map<string, Promise<unknown>>();
  sending.set(backend, queues);

  const enqueue = async (input: unknown, options: AnyRunOptions, watched?: true): Promise<RunHandle> => {
    // By name, so that each message gets the version that is deployed by then.
    const { name: _name, memo: _memo, ...prepared } = await prepare(backend, name, input, options);
    const message: ThreadMessage = {
      ...prepared,
      id: checkId(options.id ?? randomUUID(), "A message's id"),
      attempt: randomUUID(),
      watched,
    };
    const state: ThreadState = { format: FORMAT, agent: name };
    const memo: RunMemo = { format: FORMAT, kind: 'thread', state: 'running' };
    const update = (): Promise<string> =>
      backend.client.workflow.executeUpdateWithStart(MESSAGES.message, {
        args: [message],
        startWorkflowOperation: new WithStartWorkflowOperation(THREAD_TYPE, {
          workflowId,
          taskQueue: backend.settings.taskQueue,
          args: [state],
          memo: { [MEMO.run]: memo },
          workflowIdConflictPolicy: 'USE_EXISTING',
          workflowIdReusePolicy: 'REJECT_DUPLICATE',
        }),
      });
    const runId = await viaWorker(backend, subject, update).catch(async (error: Error) => {
      if (isPerdureError(error) && error.code === 'no_worker')
        await backend.call(() => temporal.signal(MESSAGES.withdraw, message.attempt)).catch(ifFound);
      const closed = ['WorkflowExecutionAlreadyStartedError', 'WorkflowUpdateFailedError'].includes(error.name);
      throw closed
        ? new PerdureError('conflict', `The ${subject} is closed. Start another, with a new id.`, { cause: error })
        : error;
    });
    return createHandle(backend, runId, { output: options.output });
  };
  const start = (input: unknown, options: AnyRunOptions = {}, watched?: true): Promise<RunHandle> => {
    const started = (queues.get(workflowId) ?? Promise.resolve()).then(() => enqueue(input, options, watched));
    const settled: Promise<unknown> = started
      .catch(() => undefined)
      .then(() => queues.get(workflowId) === settled && queues.delete(workflowId));
    queues.set(workflowId, settled);
    return started;
  };
  const look = (): Promise<ThreadState | undefined> =>
    viaWorker(backend, subject, () => temporal.query<ThreadState>(MESSAGES.conversation)).catch(ifFound);

  const thread = {
    id,
    start: (input: unknown, options?: AnyRunOptions) => start(input, options),
    run: async (input: unknown, options?: AnyRunOptions) => (await start(input, options)).result(),
    stream: (input: unknown, options?: AnyRunOptions) =>
      createStream(start(input, options, backend.redis ? undefined : true)),
    open: async () =>
      ((await look())?.queue ?? []).filter(({ started }) => started).map((queued) => createHandle(backend, queued.id)),
    async messages({ unanswered = false } = {}) {
      const { conversation, queue = [] } = (await look()) ?? {};
      const { segments = [], tail = [] } = conversation?.journal ?? {};
      const entries = await new JournalView(segments, tail, backend.values).slice(0);
      const asked = unanswered
        ? queue.filter(({ started }) => started).map((queued) => askedIn(backend, queued.id))
        : [];
      return messagesOf([...entries, ...(await Promise.all(asked)).flat()], backend);
    },
    async close() {
      await queues.get(workflowId);
      await backend.call(() => temporal.signal(MESSAGES.close), { subject }).catch(ifFound);
    },
  };
  return thread as Thread<Json>;
}

/** The message that a run was started with, unless it is one that the run will refuse. */
async function askedIn(backend: Backend, id: string): Promise<Entry[]> {
  const started = await firstEvent(backend, id, await firstExecution(backend, id));
  const start = await decode<Start>(backend, started?.workflowExecutionStartedEventAttributes?.input?.payloads?.[2]);
  const input = start?.input && (await backend.values.load(start.input));
  try {
    return [{ kind: 'user', content: { value: partsOf(input) } }];
  } catch {
    return [];
  }
}

async function messagesOf(entries: Entry[], { values: { load } }: Backend): Promise<ThreadEntry[]> {
  const retracted = new Set(entries.flatMap((entry) => (entry.kind === 'retract' ? entry.reply : [])));
  const messages: ThreadEntry[] = [];
  let toolCalls: (ThreadEntry & { role: 'assistant' })['toolCalls'] = [];
  for (const [index, entry] of entries.entries()) {
    if (entry.kind === 'user' && !entry.guidance) {
      const content = await load(entry.content);
      messages.push({ role: 'user', text: textOf(content), content });
    } else if (entry.kind === 'reply' && !retracted.has(index)) {
      const parts = await load(entry.parts);
      toolCalls = callsOf(parts).map((call, at) => ({
        toolCallId: entry.ids![at]!,
        toolName: call.name,
        input: parseArguments(call) ?? call.arguments,
      }));
      messages.push({
        role: 'assistant',
        text: entry.withheld && entry.ids ? '' : textOf(parts),
        model: entry.model,
        toolCalls,
      });
    } else if (entry.kind === 'result') {
      const { toolCallId, toolName } = toolCalls[entry.call]!;
      messages.push({
        role: 'tool',
        toolCallId,
        toolName,
        output: await load(entry.output),
        isError: entry.isError ?? false,
      });
    }
  }
  return messages;
}
