import { PerdureError } from '../agent/errors';
import { backendOf } from '../client/app';
import type { App } from '../client/types';
import { warn } from './output';
import { perdureCommand, type Session } from './session';

/** A worker polls at least once a minute, and Temporal remembers it for five. */
const POLL_INTERVAL_MS = 70_000;
const ACTIVITY_QUEUE = 2;

/** The workers that have lately asked the task queue for work. One that has just died may be among them. */
export async function workersOf(app: App): Promise<string[]> {
  const backend = backendOf(app);
  const { namespace, taskQueue } = app.temporal;
  const request = { namespace, taskQueue: { name: taskQueue }, taskQueueType: ACTIVITY_QUEUE };
  const { pollers } = await backend.call(() => backend.client.workflowService.describeTaskQueue(request));
  return pollers
    .filter(({ lastAccessTime }) => Date.now() - Number(lastAccessTime?.seconds) * 1000 < POLL_INTERVAL_MS)
    .map(({ identity }) => identity ?? '');
}

/** Whether the embedded server is up for this command alone, and will stop with it. */
async function isAlone(app: App): Promise<boolean> {
  const { serverStatus } = await import('../server');
  const { address, holders } = await serverStatus(backendOf(app).settings.home);
  return address === app.temporal.address && holders.length === 1;
}

function noWorker({ app, loaded }: Session, consequence: string): string {
  const start = loaded ? perdureCommand('worker', [loaded.file]) : `${perdureCommand('worker', [])} <module>`;
  return `No worker is serving the task queue "${app.temporal.taskQueue}". ${consequence} Start one with: ${start}`;
}

/** Says what follows if there is no worker. */
export async function warnIfNoWorker(session: Session, consequence: string): Promise<void> {
  if ((await isAlone(session.app)) || (await workersOf(session.app)).length === 0) warn(noWorker(session, consequence));
}

/** For a request that only a worker can take. It fails at once where none can be on its way. */
export async function expectWorker(session: Session): Promise<void> {
  if (await isAlone(session.app)) throw new PerdureError('no_worker', noWorker(session, 'A decision needs one.'));
  await warnIfNoWorker(session, 'Waiting a little for one.');
}
