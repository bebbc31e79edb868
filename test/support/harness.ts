import { randomUUID } from 'node:crypto';
import path from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { type App, connect, launch, type LaunchOptions, type RunEvent } from 'perdure';
import { backendOf } from '../../src/client/app';
import { startLoopbackProvider } from './loopback-provider';

export { sleep };

/** A task queue and a store of their own, on the server that all tests share. */
export function freshQueue() {
  const taskQueue = randomUUID();
  return {
    address: process.env.TEST_TEMPORAL_ADDRESS!,
    taskQueue,
    store: path.join(process.env.TEST_HOME!, taskQueue),
  };
}

/** The same, as the environment of another process. */
export function envOf({ address, taskQueue, store }: ReturnType<typeof freshQueue>) {
  return { TEMPORAL_ADDRESS: address, PERDURE_TASK_QUEUE: taskQueue, PERDURE_STORE: store };
}

/** A loopback provider for the file, and apps that close after each test. A request that it rejects fails the test. */
export function useHarness(providerOptions?: Parameters<typeof startLoopbackProvider>[1]) {
  const apps: App[] = [];
  const harness = {
    provider: undefined as unknown as Awaited<ReturnType<typeof startLoopbackProvider>>,
    queue: undefined as unknown as ReturnType<typeof freshQueue>,
    warnings: [] as string[],
    /** Starts a worker on the test's queue. */
    async serve(definitions: LaunchOptions['definitions'], options: Partial<LaunchOptions> = {}) {
      const providers = { ...harness.provider.settings, ...options.providers };
      const onWarning = (message: string) => harness.warnings.push(message);
      const app = await launch({
        ...harness.queue,
        definitions,
        shutdownGrace: '1s',
        onWarning,
        ...options,
        providers,
      });
      apps.push(app);
      return app;
    },
    async connect(options: Parameters<typeof connect>[0] = {}) {
      const app = await connect({
        ...harness.queue,
        onWarning: (message) => harness.warnings.push(message),
        ...options,
      });
      apps.push(app);
      return app;
    },
    /** Takes the provider's rejections, for a test that expects some. */
    rejections: () => harness.provider.rejections.splice(0),
  };
  beforeAll(async () => {
    harness.provider = await startLoopbackProvider(undefined, providerOptions);
  });
  beforeEach(() => {
    harness.provider.reset();
    harness.queue = freshQueue();
    harness.warnings = [];
  });
  afterEach(async () => {
    await Promise.all(apps.splice(0).map((app) => app.close()));
    if (harness.provider.rejections.length > 0)
      throw new Error(`The provider rejected: ${JSON.stringify(harness.provider.rejections).slice(0, 2000)}`);
  });
  afterAll(() => harness.provider.close());
  return harness;
}

/** Polls until `read` gives something truthy. Jest's own timeout bounds it. */
export async function eventually<T>(read: () => T | Promise<T>, timeoutMs = 50_000): Promise<NonNullable<T>> {
  for (const deadline = Date.now() + timeoutMs; Date.now() < deadline; await sleep(25)) {
    const value = await read();
    if (value) return value;
  }
  throw new Error(`Never came true: ${read.toString()}`);
}

export function pendingOf(handle: { pending(): Promise<any[]> }, count = 1) {
  return eventually(async () => {
    const pending = await handle.pending();
    return pending.length >= count ? pending : undefined;
  });
}

/** Waits until Temporal's listing, which lags behind history, has each run's latest execution and no other as open. */
export async function untilListed(app: App, ...ids: string[]) {
  const { workflow } = backendOf(app).client;
  for (const id of ids) {
    await eventually(async () => {
      const listed = [];
      for await (const execution of workflow.list({ query: `WorkflowId = '${id}'` })) listed.push(execution);
      const latest = await workflow.getHandle(id).describe();
      return (
        listed.some(({ runId, status }) => runId === latest.runId && status.name === latest.status.name) &&
        listed.every(({ runId, closeTime }) => runId === latest.runId || closeTime)
      );
    });
  }
}

export async function collect(events: AsyncIterable<RunEvent>) {
  const all: RunEvent[] = [];
  for await (const event of events) all.push(event);
  return all;
}

/** The text that a reader ends up with. */
export function textFrom(events: RunEvent[]) {
  let text = '';
  for (const event of events.filter(({ depth }) => depth === 0)) {
    if (event.type === 'text') text += event.text;
    if (event.type === 'reset') text = text.slice(0, text.length - event.length);
  }
  return text;
}

export function latch<T = void>() {
  let open!: (value: T) => void;
  const opened = new Promise<T>((resolve) => (open = resolve));
  return { open, opened };
}

export function untilAborted(signal: AbortSignal) {
  return new Promise<never>((_resolve, reject) => signal.addEventListener('abort', () => reject(signal.reason)));
}

/** The size of a run's history, over all its executions. */
export async function historyOf(app: App, id: string) {
  const { client } = backendOf(app);
  const total = { executions: 0, events: 0, bytes: 0 };
  for (let runId: string | undefined = (await client.workflow.getHandle(id).describe()).runId; runId;) {
    const handle = client.workflow.getHandle(id, runId);
    const { historyLength, historySize } = await handle.describe();
    total.executions++;
    total.events += historyLength;
    total.bytes += historySize!;
    const request = { namespace: 'default', execution: { workflowId: id, runId }, maximumPageSize: 1 };
    const [first] = (await client.workflowService.getWorkflowExecutionHistory(request)).history!.events!;
    runId = first.workflowExecutionStartedEventAttributes!.continuedExecutionRunId || undefined;
  }
  return total;
}
