import { setTimeout as sleep } from 'node:timers/promises';
import type { JournalPage } from '../agent/entries';
import { PerdureError } from '../agent/errors';
import { MESSAGES } from '../agent/protocol';
import { type JournalView, TailCopy } from '../store/journal';
import { type Backend, GRPC, grpcCode } from './backend';

const WORKER_DEADLINE_MS = 20_000;
const RETRY_MS = 500;

export function noWorker({ settings }: Backend): string {
  return `No worker is serving the task queue "${settings.taskQueue}" at ${settings.address}. Start one with: perdure worker <module>`;
}

/** Makes a request that only a worker can answer, such as a query or an update. */
export async function viaWorker<T>(
  backend: Backend,
  subject: string,
  request: () => Promise<T>,
  deadlineMs = WORKER_DEADLINE_MS,
): Promise<T> {
  const deadline = Date.now() + deadlineMs;
  for (;;) {
    try {
      return await backend.call(() => backend.client.withDeadline(deadline, request), { subject });
    } catch (error) {
      const code = grpcCode(error);
      // Temporal says this when no worker is polling, and while a run's tasks keep timing out, as when workers die.
      const unserved = code === GRPC.precondition;
      if (backend.closed.aborted || !(unserved || code === GRPC.deadline || code === GRPC.cancelled)) throw error;
      if (!unserved || Date.now() + RETRY_MS >= deadline) {
        throw new PerdureError('no_worker', `No worker answered for ${subject}. ${noWorker(backend)}`, {
          cause: error,
        });
      }
      await sleep(RETRY_MS);
    }
  }
}

export function query<T>(
  backend: Backend,
  id: string,
  name: string,
  args: unknown[] = [],
  deadlineMs?: number,
): Promise<T> {
  return viaWorker(
    backend,
    `run "${id}"`,
    () => backend.client.workflow.getHandle(id).query<T, unknown[]>(name, ...args),
    deadlineMs,
  );
}

/** A run's whole journal. It needs a worker, also after the run has ended. */
export async function readJournal(backend: Backend, id: string): Promise<JournalView> {
  const copy = new TailCopy();
  await copy.fill((from) => query<JournalPage>(backend, id, MESSAGES.journal, [from]));
  return copy.view(backend.values);
}
