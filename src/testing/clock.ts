import { setTimeout as sleep } from 'node:timers/promises';
import { MESSAGES } from '../agent/protocol';
import type { Backend } from '../client/backend';
import { type Described, describeRun, ifFound, openTree } from '../client/describe';

/** A call may hang on purpose, to meet a deadline, so a run is not waited for without end. */
const PATIENCE_MS = 2000;
const POLL_MS = 15;

/** Moves the clocks of the open runs among `ids`, and of all beneath them. Runs that have ended leave the set. */
export async function advance(backend: Backend, ids: Set<string>, ms: number): Promise<void> {
  // A deadline counts from the moment a run reaches it, so the run must get there first.
  const runs = await atRest(backend, ids);
  const signal = (id: string): Promise<unknown> =>
    backend.call(() => backend.client.workflow.getHandle(id).signal(MESSAGES.advance, ms)).catch(ifFound);
  await Promise.all(runs.map(signal));
  await atRest(backend, ids);
}

async function atRest(backend: Backend, ids: Set<string>): Promise<string[]> {
  const deadline = performance.now() + PATIENCE_MS;
  for (let before = ''; ;) {
    await sleep(POLL_MS);
    const runs = await openRuns(backend, ids);
    const busy = runs.some(({ description: { raw } }) => raw.pendingWorkflowTask ?? raw.pendingActivities?.length);
    const now = runs.map(({ description }) => `${description.runId}/${description.historyLength}`).join();
    const settled = !busy && `at ${now}` === before;
    if (settled || performance.now() > deadline) return [...new Set(runs.map((run) => run.description.workflowId))];
    before = `at ${now}`;
  }
}

async function openRuns(backend: Backend, ids: Set<string>): Promise<Described[]> {
  const trees = [...ids].map(async (id) => {
    const run = await describeRun(backend, id);
    if (!run.open) ids.delete(id);
    return openTree(backend, run);
  });
  return (await Promise.all(trees)).flat();
}
