import { existsSync } from 'node:fs';
import { connect } from '..';
import { PerdureError } from '../agent/errors';
import type { ClientOptions } from '../client/backend';
import type { App } from '../client/types';
import { resolveSettings } from '../config/settings';
import type { Middleware } from '../worker/activities';
import type { LaunchOptions } from '../worker/options';
import { note, warn } from './output';

const SLOW_CLOSE_MS = 1500;

/** Connects with no worker, and closes the app afterwards. */
export async function withClient<T>(use: (app: App) => Promise<T>, options?: ClientOptions): Promise<T> {
  const app = await connect({ onWarning: warn, ...options });
  return use(app).finally(() => app.close());
}

/** The same for a command about earlier runs, to which a new, empty server would give a false answer. */
export async function withExisting<T>(use: (app: App) => Promise<T>, options?: ClientOptions): Promise<T> {
  const { address, home } = resolveSettings(options);
  if (address || existsSync(home)) return withClient(use, options);
  const remedy = "Run this in your project's folder, or set PERDURE_HOME or TEMPORAL_ADDRESS.";
  throw new PerdureError('not_found', `Nothing has run here: there is no ${home}. ${remedy}`);
}

/** A worker that is up for one command cannot say that no worker knows a name, so it lets such a run wait. */
const leaveOthersWaiting: Middleware = async (_name, _operation, next) => {
  const reply: { status: string; code?: string } = await next();
  return reply.code === 'unknown_definition' ? { ...reply, code: undefined } : reply;
};

/** Launches a client and a worker for one command, and closes them afterwards. */
export async function withWorker<T>(use: (app: App) => Promise<T>, options: LaunchOptions): Promise<T> {
  const { launchWorker } = await import('../worker/launch');
  const { app } = await launchWorker(
    { onWarning: warn, ...options },
    { middleware: [leaveOthersWaiting], passing: true },
  );
  return use(app).finally(() => {
    const slow = setTimeout(note, SLOW_CLOSE_MS, 'Letting the calls in flight finish. Ctrl-C stops at once.');
    return app.close().finally(() => clearTimeout(slow));
  });
}
