import { setTimeout as sleep } from 'node:timers/promises';
import type { Pending, RunEvent } from '../agent/events';
import type { RunResult } from '../agent/result';
import type { RunHandle } from '../client/types';
import { interview } from './interview';
import { LiveText } from './live-text';
import { printOutcome } from './outcome';
import { note } from './output';
import { commandsFor, describePending } from './pending';
import { Progress } from './progress';
import { canAsk } from './prompt';
import type { Session } from './session';

const RECHECK_MS = 200;

export interface WatchOptions {
  json?: boolean;
  /** Stops watching, and leaves the run as it is. */
  signal?: AbortSignal;
}

/** Shows a run as it goes, asks for what it needs, and prints its outcome. Undefined if `signal` came first. */
export async function watch(
  session: Session,
  handle: RunHandle,
  options: WatchOptions,
): Promise<RunResult | undefined> {
  const progress = new Progress();
  const text = options.json ? undefined : new LiveText();
  /** Items that no decision has been seen for, with the way to end their prompt. */
  const open = new Map<string, AbortController>();
  const failed = new AbortController();
  const signal = AbortSignal.any([failed.signal, ...(options.signal ? [options.signal] : [])]);
  let attending = Promise.resolve();
  /** Events wait here while a person is typing. */
  let held: RunEvent[] | undefined;
  let result: RunResult | undefined;

  const show = (event: RunEvent): void => {
    if (held) return void held.push(event);
    if (event.depth === 0 && event.type === 'turn') text?.begin();
    if (event.depth === 0 && event.type === 'text') text?.add(event.text);
    if (event.depth === 0 && event.type === 'reset') text?.withdraw();
    progress.show(event);
  };

  const attend = async (item: Pending, settled: AbortSignal): Promise<void> => {
    // A run that is joined late replays requests that were decided long ago.
    const isPending = async (): Promise<boolean> =>
      (await session.app.get(item.runId).pending()).some(({ id }) => id === item.id);
    while (!settled.aborted && !(await isPending()))
      await sleep(RECHECK_MS, undefined, { signal: settled }).catch(() => {});
    if (settled.aborted) return;
    note(describePending(item));
    if (!canAsk()) return note(commandsFor(session, handle.id, item));
    progress.pause();
    const events: RunEvent[] = (held = []);
    const decided = await interview(handle, item, settled).finally(() => (held = undefined));
    if (!decided && !settled.aborted) note(commandsFor(session, handle.id, item));
    events.forEach(show);
    progress.resume();
  };

  progress.resume();
  try {
    for await (const event of handle.events({ signal })) {
      show(event);
      if (event.type === 'end') result = event.result;
      if (event.type === 'decision') open.get(event.id)?.abort();
      if (event.type === 'approval') {
        const settled = new AbortController();
        open.set(event.id, settled);
        attending = attending.then(() => attend(event, settled.signal)).catch((error: unknown) => failed.abort(error));
      }
    }
    failed.signal.throwIfAborted();
  } finally {
    for (const settled of open.values()) settled.abort();
    await attending;
    progress.pause();
  }
  if (result) printOutcome(result, options.json, (answer) => text?.finish(answer));
  return result;
}
