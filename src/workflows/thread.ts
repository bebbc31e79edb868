import {
  allHandlersFinished,
  ApplicationFailure,
  CancellationScope,
  condition,
  continueAsNew,
  defineQuery,
  defineSignal,
  defineUpdate,
  setHandler,
  startChild,
  workflowInfo,
} from '@temporalio/workflow';
import { fingerprint } from '../agent/hash';
import { FORMAT } from '../agent/limits';
import type { Conversation, Queued, Report, RunMemo, Start, ThreadMessage, ThreadState } from '../agent/protocol';
import { childIdOf, MEMO, MESSAGES, ownerAttributes } from '../agent/protocol';
import { probeDelayMs, reached, tell } from './signal';

// A thread only keeps a conversation and a queue. Each message is an ordinary run of the agent, with its own result,
// events and approvals, which borrows the conversation and hands it back. A thread stays open, so retention spares it.

const HISTORY_EVENTS = 1000;
const HISTORY_BYTES = 4 * 1024 * 1024;

export function thread(state: ThreadState): Promise<void> {
  CancellationScope.current().cancelRequested.catch(() => (state.closed = true));
  return CancellationScope.nonCancellable(() => serve(state));
}

async function serve(state: ThreadState): Promise<void> {
  const queue = (state.queue ??= []);
  const conversation = (): Conversation => state.conversation ?? { journal: { segments: [], tail: [] } };
  /** The runs whose closing Temporal reports to this execution. */
  const watched = new Set<string>();
  const remove = (id: string): void => {
    const index = queue.findIndex((queued) => queued.id === id);
    if (index >= 0) queue.splice(index, 1);
    watched.delete(id);
  };

  // Temporal keeps an update whose sender has given up on it, and delivers it after the signal that says so.
  const withdrawn = new Set<string>();
  setHandler(defineSignal<[string]>(MESSAGES.withdraw), (attempt) => void withdrawn.add(attempt));

  const enqueue = async (message: ThreadMessage): Promise<string> => {
    const { workflowId, firstExecutionRunId } = workflowInfo();
    const id = childIdOf(workflowId, fingerprint(`${firstExecutionRunId}/${message.id}`));
    const known = queue.find((queued) => queued.id === id);
    if (known) return condition(() => known.started === true || !queue.includes(known)).then(() => id);
    if (withdrawn.has(message.attempt)) throw ApplicationFailure.nonRetryable('It was withdrawn.', 'no_worker');
    if (state.closed) throw ApplicationFailure.nonRetryable('The thread is closed.', 'conflict');

    const queued: Queued = queue.length === 0 ? { id, briefed: true } : { id };
    queue.push(queued);
    const { input, context, refusal, watched: streamed } = message;
    const own = { id: workflowId, conversation: queued.briefed && conversation() };
    const start: Start = { format: FORMAT, input, context, refusal, watched: streamed, thread: own };
    const memo: RunMemo = { format: FORMAT, kind: 'agent', state: 'running', threadId: workflowId };
    try {
      const handle = await startChild(state.agent, {
        workflowId: id,
        args: [null, message.options, start],
        memo: { [MEMO.run]: memo, [MEMO.metadata]: message.metadata },
        typedSearchAttributes: ownerAttributes(message.owner),
        // A message that is sent again finds its first run, also after that has ended.
        workflowIdReusePolicy: 'REJECT_DUPLICATE',
        parentClosePolicy: 'ABANDON',
        cancellationType: 'ABANDON',
      });
      queued.started = true;
      watched.add(id);
      void reached(handle.result()).then(() => remove(id));
    } catch (error) {
      remove(id);
      if ((error as Error).name !== 'WorkflowExecutionAlreadyStartedError') throw error;
    }
    return id;
  };
  setHandler(defineUpdate<string, [ThreadMessage]>(MESSAGES.message), (message) =>
    CancellationScope.nonCancellable(() => enqueue(message)),
  );
  setHandler(defineSignal<[Report]>(MESSAGES.report), (report) => {
    if (!report) return;
    if (queue[0]?.id === report.id && report.conversation) state.conversation = report.conversation;
    remove(report.id);
  });
  setHandler(defineSignal(MESSAGES.close), () => void (state.closed = true));
  setHandler(defineQuery<ThreadState>(MESSAGES.conversation), () => state);

  const full = (): boolean =>
    workflowInfo().historyLength > HISTORY_EVENTS || workflowInfo().historySize > HISTORY_BYTES;
  const over = (): boolean => allHandlersFinished() && (full() || (state.closed === true && queue.length === 0));
  for (let probes = 0; !over();) {
    const [head] = queue;
    const started = head?.started;
    const moved = (): boolean => over() || queue[0] !== head || head?.started !== started;
    if (!head || !started) await condition(moved);
    else if (!head.briefed) {
      head.briefed = true;
      if (!(await tell(head.id, MESSAGES.turn, conversation()))) remove(head.id);
    } else if (watched.has(head.id)) await condition(moved);
    else if (await condition(moved, probeDelayMs(probes++))) probes = 0;
    else if (!(await tell(head.id, MESSAGES.probe))) remove(head.id);
  }
  if (!state.closed || queue.length > 0) await continueAsNew<typeof thread>(state);
}
