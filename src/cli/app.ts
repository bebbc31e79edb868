import { connect, launch } from '..';
import type { ClientOptions } from '../client/backend';
import type { App } from '../client/types';
import type { LaunchOptions } from '../worker/options';
import { note, warn } from './output';

const SLOW_CLOSE_MS = 1500;

/** Connects with no worker, and closes the app afterwards. */
export async function withClient<T>(use: (app: App) => Promise<T>, options?: ClientOptions): Promise<T> {
  const app = await connect({ onWarning: warn, ...options });
  return use(app).finally(() => app.close());
}

/** Launches a client and a worker, and closes them afterwards. */
export async function withWorker<T>(use: (app: App) => Promise<T>, options: LaunchOptions): Promise<T> {
  const app = await launch({ onWarning: warn, ...options });
  return use(app).finally(() => {
    const slow = setTimeout(note, SLOW_CLOSE_MS, 'Letting the calls in flight finish. Ctrl-C stops at once.');
    return app.close().finally(() => clearTimeout(slow));
  });
}
