import type { Start } from '../agent/protocol';
import type { Backend } from './backend';
import { createHandle, createStream } from './handle';
import { listPending, listRuns } from './list';
import { createSchedules } from './schedules';
import { type AnyRunOptions, startRun } from './start';
import { createThread } from './thread';
import type { App, RunHandle, Target } from './types';

const backends = new WeakMap<App, Backend>();

/** For Perdure's own entry points, which take an app and need more than it shows. */
export function backendOf(app: App): Backend {
  return backends.get(app)!;
}

export function createApp(backend: Backend, close: () => Promise<void>): App {
  const start = (target: Target, input: unknown, options?: AnyRunOptions, more?: Partial<Start>): Promise<RunHandle> =>
    startRun(backend, target, input, options, more);
  const { address, namespace, taskQueue } = backend.settings;
  const app = {
    start: (target: Target, input: unknown, options?: AnyRunOptions) => start(target, input, options),
    run: async (target: Target, input: unknown, options?: AnyRunOptions) =>
      (await start(target, input, options)).result(),
    stream: (target: Target, input: unknown, options?: AnyRunOptions) =>
      createStream(start(target, input, options, backend.redis ? {} : { watched: true })),
    get: (id: string) => createHandle(backend, id),
    thread: (agent: Target, id: string) => createThread(backend, agent, id),
    list: (filter) => listRuns(backend, filter),
    pending: (filter) => listPending(backend, filter),
    schedules: createSchedules(backend),
    temporal: { address, namespace, taskQueue },
    close,
  } as App;
  backends.set(app, backend);
  return app;
}
