import { connect, launch } from '..';
import type { ClientOptions } from '../client/backend';
import type { App } from '../client/types';
import type { LaunchOptions } from '../worker/options';

/** Connects with no worker, and closes the app afterwards. */
export async function withClient<T>(use: (app: App) => Promise<T>, options?: ClientOptions): Promise<T> {
  return closing(await connect(options), use);
}

/** Launches a client and a worker, and closes them afterwards. */
export async function withWorker<T>(use: (app: App) => Promise<T>, options: LaunchOptions): Promise<T> {
  return closing(await launch(options), use);
}

async function closing<T>(app: App, use: (app: App) => Promise<T>): Promise<T> {
  try {
    return await use(app);
  } finally {
    await app.close();
  }
}
