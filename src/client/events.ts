import { setMaxListeners } from 'node:events';
import type { EventBody, RunEvent } from '../agent/events';
import { childIdOf } from '../agent/protocol';
import type { RunResult } from '../agent/result';
import type { Backend } from './backend';
import { decodeCursor, encodeCursor } from './cursor';
import { describeRun, ifFound } from './describe';
import { Follower, type Mark } from './follower';
import { warnOfNoWorker } from './result';

export interface FollowOptions {
  after?: string;
  signal?: AbortSignal;
  /** The run's first execution, if the caller has just started it. */
  execution?: string;
  result: () => Promise<RunResult>;
}

function isMarks(marks: Mark[]): boolean {
  const isCount = (count: number): boolean => Number.isSafeInteger(count) && count >= 0;
  const isMark = ({ item, part, text, reasoning, execution, child }: Mark, index: number): boolean =>
    [item, part, text, reasoning].every(isCount) &&
    /^[\w-]*$/.test(execution ?? '') &&
    (index === 0 || /^[\da-f]+$/.test(child ?? ''));
  return marks.length > 0 && marks.every(isMark);
}

/** The events of a run and of all beneath it. Nothing here can hold up the run: it only reads. */
export async function* followRun(backend: Backend, id: string, options: FollowOptions): AsyncGenerator<RunEvent> {
  const fresh = (): Mark => ({ item: 0, part: 0, text: 0, reasoning: 0 });
  const marks = options.after ? decodeCursor(options.after, isMarks) : [{ ...fresh(), execution: options.execution }];
  const over = new AbortController();
  setMaxListeners(0, over.signal);
  let woken = false;
  let resume = (): void => undefined;
  const wake = (): void => {
    woken = true;
    resume();
  };
  const followers = new Map<string, Follower>();
  const follow = (runId: string, mark: Mark): unknown =>
    followers.set(runId, new Follower(backend, runId, mark, over.signal, wake));
  const stamp = (body: EventBody, { id: runId, name, mark }: Follower): RunEvent => {
    const cursor = encodeCursor([...followers.values()].map((follower) => follower.mark));
    return { ...body, runId, name, depth: mark.depth ?? 0, cursor };
  };

  options.signal?.addEventListener('abort', wake);
  if (!backend.hasWorker) void warnOfNoWorker(backend, id, over.signal);
  try {
    follow(id, marks[0]!);
    // A cursor holds only the end of a child's id, so that a forged one cannot lead out of this run.
    const rootId = marks.length > 1 ? ((await describeRun(backend, id)).memo.rootId ?? id) : id;
    for (const mark of marks.slice(1)) follow(childIdOf(rootId, mark.child!), mark);

    while (!options.signal?.aborted) {
      woken = false;
      for (const follower of followers.values()) {
        // Retention may have removed a child of a long run.
        if (follower.error && follower.id === id) throw follower.error.cause;
        if (follower.error) ifFound(follower.error.cause);
        const item = follower.error ? ({ kind: 'closed' } as const) : follower.peek();
        if (!item) {
          for (const body of follower.live()) yield stamp(body, follower);
          continue;
        }
        // A child's events all come before its outcome.
        const note = item.kind === 'note' ? item.note : undefined;
        if (note?.type === 'child' && note.status !== 'started' && followers.has(note.childId)) continue;
        woken = true;
        if (item.kind === 'closed') {
          follower.close();
          if (follower.id === id) return yield stamp({ type: 'end', result: await options.result() }, follower);
          followers.delete(follower.id);
          continue;
        }
        for await (const body of follower.take(item)) {
          if (body.type === 'child' && body.status === 'started') {
            follow(body.childId, {
              ...fresh(),
              child: body.childId.split('~').at(-1),
              depth: (follower.mark.depth ?? 0) + 1,
            });
          }
          yield stamp(body, follower);
        }
      }
      if (!woken) await new Promise<void>((resolve) => (resume = resolve));
    }
  } finally {
    over.abort();
    options.signal?.removeEventListener('abort', wake);
    for (const follower of followers.values()) follower.close();
  }
}
