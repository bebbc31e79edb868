import { randomUUID } from 'node:crypto';
import { mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { type Duration, milliseconds } from '../agent/duration';
import { PerdureError } from '../agent/errors';
import { Registry } from '../agent/registry';
import type { App, RunHandle } from '../client/types';
import type { Middleware } from '../worker/activities';
import { type Launched, launchWorker } from '../worker/launch';
import type { LaunchOptions } from '../worker/options';
import { advance } from './clock';
import { checkPoint, type CrashPoint, mortal, type Trap } from './crashes';
import type { ScriptedModel } from './scripted-model';
import { testServer } from './server';
import { checkStandIns, type StandIns, standIns } from './stand-ins';

export interface TestAppOptions extends LaunchOptions, StandIns {
  /** `sleep` nodes and the pauses between retries take no time. Deadlines pass only by `advance`. Default: true. */
  skipSleeps?: boolean;
}

export interface TestApp extends App {
  /** Lets the open runs come to rest, and moves their clocks forward, so that their sleeps and deadlines pass. */
  advance(duration: Duration): Promise<void>;
  /** Arranges for the worker to die at a point and for a new one to take over. Resolves once it has; you need not wait. */
  crash(point: CrashPoint): Promise<void>;
  /** Replaces the worker in good order, as a deploy does. Default: with the same definitions. */
  restart(options?: Pick<LaunchOptions, 'definitions'>): Promise<void>;
  /** Throws, once it has closed, if a scripted model fails `verify()` or a crash point was never reached. */
  close(): Promise<void>;
}

/**
 * An app for a test, with a task queue and a store of its own on a real Temporal server that the whole test run
 * shares. It reads no settings from the environment, and calls no real provider unless it is allowed to.
 */
export async function testApp(options: TestAppOptions): Promise<TestApp> {
  let { definitions } = options ?? {};
  checkStandIns(new Registry(definitions), options);
  const address = options.address ?? (await testServer());
  const folder = await mkdtemp(join(tmpdir(), 'perdure-store-'));
  const { skipSleeps = true, model, models, tools, steps, allowProviders, ...given } = options;
  const settings = { taskQueue: `test-${randomUUID()}`, store: folder, shutdownGrace: 100, ...given, address };
  const stands = { model, models, tools, steps, allowProviders, providers: given.providers };
  const skip = { sleeps: skipSleeps };
  const ids = new Set<string>();
  const traps = new Set<Trap>();
  const workers: Launched[] = [];
  let replacing: Promise<void> = Promise.resolve();

  const track: Middleware = (_name, { runId }, next) => ids.add(runId) && next();
  const hire = async (): Promise<void> => {
    const crashed = mortal(traps, ({ sprung }) => void replace().then(sprung, sprung));
    const middleware = [track, crashed, standIns(new Registry(definitions), stands)];
    workers.push(await launchWorker({ ...settings, definitions }, { middleware, skip, env: {} }));
  };
  // Only the worker stops: the first one's client is the app's.
  const replace = (): Promise<void> =>
    (replacing = replacing.then(async () => {
      const { worker, stopped } = workers.at(-1)!;
      worker.shutdown();
      await stopped;
      await hire();
    }));
  const removeStore = (): Promise<void> => rm(folder, { recursive: true, force: true });
  await hire().catch(async (error: unknown) => {
    await removeStore();
    throw error;
  });

  const { app, backend } = workers[0]!;
  const start = app.start as (...args: unknown[]) => Promise<RunHandle>;
  const closeFirst = app.close.bind(app);
  let closing: Promise<void> | undefined;
  const close = async (): Promise<void> => {
    const [missed] = traps;
    traps.clear();
    try {
      await replacing;
    } finally {
      await Promise.all([closeFirst(), ...workers.slice(1).map((later) => later.app.close())]);
      await removeStore();
    }
    const models = [options.model, ...Object.values({ ...options.providers }), ...Object.values({ ...options.models })];
    for (const model of models) (model as Partial<ScriptedModel> | undefined)?.verify?.();
    if (missed)
      throw new PerdureError('invalid_input', `The crash point ${JSON.stringify(missed.point)} was never reached.`);
  };

  const additions: Omit<TestApp, keyof App> & Pick<App, 'close'> & { start: typeof start } = {
    async start(...args) {
      const handle = await start(...args);
      ids.add(handle.id);
      return handle;
    },
    advance: async (duration) => advance(backend, ids, milliseconds(duration, 'The time to advance', 'invalid_input')),
    crash(point) {
      checkPoint(point);
      return new Promise((sprung) => traps.add({ point, seen: 0, sprung }));
    },
    async restart(given) {
      definitions = new Registry(given?.definitions ?? definitions).definitions;
      await replace();
    },
    close: () => (closing ??= close()),
  };
  // The same object, so that whatever takes an app, such as the HTTP handler, takes this one.
  return Object.assign(app, additions);
}
