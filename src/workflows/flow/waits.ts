import { loadInline } from '../../agent/ending';
import type { Source, Stored } from '../../agent/entries';
import { nodeId, type NodePlan, type Waiting } from '../../agent/plan';
import { keep, obtain } from '../invoke';
import { decisionOn, post } from '../pending';
import { halt } from '../stop';
import type { Task } from './state';
import { evaluate } from './work';

// Nodes that wait, for a time, an event or a person. They hold nothing but their place in the state.

export async function sleep(task: Task<'sleep'>): Promise<Source> {
  const { run, node, state, stop } = task;
  if (state.wakeAt === undefined) {
    type Wake = NonNullable<(NodePlan & { type: 'sleep' })['wake']>;
    const wake = node.wake ?? loadInline((await evaluate(task)).value as Stored<Wake>);
    state.wakeAt = 'at' in wake ? wake.at : state.startedAt + wake.ms;
  }
  await run.pause(state.wakeAt, stop);
  return { value: null };
}

export async function waitFor({ run, flow, node, state, path, stop }: Task<'waitFor'>): Promise<Source> {
  const { inbox } = run.state;
  const next = (): number => inbox.findIndex(({ event }) => event === node.event);
  const deadline = node.waitMs === undefined ? undefined : state.startedAt + node.waitMs;
  for (;;) {
    if (state.input === undefined) {
      if (!(await run.before(deadline, () => next() >= 0 || stop.requested())))
        return fallback(node, `No "${node.event}" event came`);
      stop.throwIfRequested();
      // Another node that waits for the same event may have been woken first.
      if (next() < 0) continue;
      const { payload } = inbox.splice(next(), 1)[0]!;
      state.input = typeof payload === 'number' ? payload : keep(run, payload);
    }
    const reply = await obtain(
      run,
      'validate',
      { path, value: { entry: state.input } },
      { stop, local: true, summary: path },
    );
    if (reply.status === 'done') return reply.value;
    delete state.input;
    const message = `A "${node.event}" event was dropped. ${reply.message}`;
    flow.progress[nodeId(path)]!.dropped = message;
    run.note({ type: 'warning', message });
  }
}

export async function human(task: Task<'human'>): Promise<Source> {
  const { run, node, state, path, stop } = task;
  if (state.pendingId === undefined) {
    const { request } = await evaluate(task);
    state.pendingId = post(run, path, {
      kind: 'question',
      request: request!,
      validation: { path },
      waitMs: node.waitMs,
    });
  }
  const { action, reason, value } = await decisionOn(run, state.pendingId, stop);
  if (value !== undefined) return { entry: value };
  if (action === 'expire') return fallback(node, 'Nobody answered');
  throw halt('rejected', `A person declined to answer${reason ? `: ${reason}` : '.'}`);
}

function fallback({ fallback: given, waitMs }: Waiting, what: string): Source {
  if (given) return { value: given.value };
  throw halt('timeout', `${what} within ${waitMs} ms.`);
}
