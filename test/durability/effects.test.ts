import { agent, tool } from 'perdure';
import { z } from 'zod';
import { backendOf } from '../../src/client/app';
import { latch, sleep, untilAborted, useHarness } from '../support/harness';
import { useTestApps } from '../testing/support';

const harness = useHarness();
const startTestApp = useTestApps();
const agentWith = (options: object) =>
  agent({
    name: 'clerk',
    model: 'anthropic:m',
    tools: [tool({ name: 'work', description: '', input: z.object({}), ...options } as any)],
  });
const callsWork = (times = 1) =>
  harness.provider.respond(({ turn }) => (turn < times ? { calls: [{ name: 'work', input: {} }] } : 'Done'));

test('a once tool that writes and outlasts its timeout writes one row, is reported unknown, and its repeat is refused', async () => {
  const rows: string[] = [];
  const clerk = agentWith({
    effect: 'once',
    timeout: 100,
    run: (_input, { signal }) => (rows.push('row'), untilAborted(signal).catch(() => sleep(300))),
  });
  callsWork(2);
  const result = await (await harness.serve([clerk])).run(clerk, 'Go');
  expect(rows).toEqual(['row']);
  expect(result.toolCallResults).toMatchObject([
    { isError: true, output: expect.stringContaining('outcome is unknown') },
  ]);
  expect(harness.provider.requests[2].last).toContain('refused');
});

test('recover runs with the same key, and only after the aborted call has stopped', async () => {
  const log: string[] = [];
  const clerk = agentWith({
    effect: 'once',
    timeout: 100,
    run: (_input, { signal, idempotencyKey }) =>
      untilAborted(signal).catch(() => sleep(300).then(() => log.push(`stopped ${idempotencyKey}`))),
    recover: (_input, { idempotencyKey }) => (
      log.push(`recover ${idempotencyKey}`),
      { outcome: 'done', value: 'found' }
    ),
  });
  callsWork();
  expect((await (await harness.serve([clerk])).run(clerk, 'Go')).toolCallResults).toMatchObject([
    { output: 'found', isError: false },
  ]);
  const key = log[0].split(' ')[1];
  expect(log).toEqual([`stopped ${key}`, `recover ${key}`]);
});

test.each(['read', 'idempotent'])('a %s tool that times out runs again with the same key', async (effect) => {
  const keys: string[] = [];
  const clerk = agentWith({
    effect,
    timeout: 100,
    run: (_input, { signal, idempotencyKey, attempt }) => (
      keys.push(idempotencyKey),
      attempt === 1 ? untilAborted(signal) : 'ok'
    ),
  });
  callsWork();
  expect((await (await harness.serve([clerk])).run(clerk, 'Go')).toolCallResults).toMatchObject([{ output: 'ok' }]);
  expect(keys).toEqual([keys[0], keys[0]]);
});

test('a thrown error is retried only with retry', async () => {
  const run = jest.fn((_input, { attempt }) => (attempt < 3 ? Promise.reject(new Error('Busy')) : 'ok'));
  const clerk = agentWith({ effect: 'idempotent', retry: { attempts: 3, delay: 1 }, run });
  callsWork();
  expect((await (await harness.serve([clerk])).run(clerk, 'Go')).toolCallResults).toMatchObject([{ output: 'ok' }]);
  expect(run).toHaveBeenCalledTimes(3);
});

test('a workflow id that a plain client reuses gets new keys', async () => {
  const clerk = agentWith({ effect: 'idempotent', run: (_input, { idempotencyKey }) => idempotencyKey });
  callsWork();
  const { client } = backendOf(await harness.serve([clerk]));
  const { taskQueue } = harness.queue;
  const key = async () =>
    (await client.workflow.execute('clerk', { taskQueue, workflowId: taskQueue, args: ['Go'] })).toolCallResults[0]
      .output;
  expect(await key()).not.toBe(await key());
});

test('a read that was quick and turns slow still finishes, as a regular activity', async () => {
  let calls = 0;
  const clerk = agentWith({ effect: 'read', polling: true, run: () => (++calls > 3 ? sleep(1300, 'slow') : 'quick') });
  callsWork(4);
  const handle = await (await harness.serve([clerk])).start(clerk, 'Go');
  expect((await handle.result()).toolCallResults.map(({ output }) => output)).toEqual([
    'quick',
    'quick',
    'quick',
    'slow',
  ]);
});

describe.each([
  ['cancelled', {}],
  ['timeout', { timeout: '1h' as const }],
])('a run that ends as %s', (errorCode, options) => {
  // The timeout passes when the clock is moved, so it cannot come before the call has begun.
  async function begin(clerk: ReturnType<typeof agentWith>) {
    if (errorCode === 'cancelled') {
      const handle = await (await harness.serve([clerk])).start(clerk, 'Go', options);
      return { handle, stop: () => handle.cancel() };
    }
    const app = await startTestApp([clerk], [], {
      model: undefined,
      providers: harness.provider.settings,
      allowProviders: true,
    });
    return { handle: await app.start(clerk, 'Go', options), stop: () => app.advance('1h') };
  }

  test('aborts its tool, and keeps the usage so far', async () => {
    const started = latch<AbortSignal>();
    const clerk = agentWith({
      effect: 'once',
      run: (_input, { signal }) => (started.open(signal), untilAborted(signal)),
    });
    callsWork();
    const { handle, stop } = await begin(clerk);
    const signal = await started.opened;
    await stop();
    expect(await handle.result()).toMatchObject({
      success: false,
      errorCode,
      tokensUsed: harness.provider.billed,
      toolCallResults: [{ isError: true, output: expect.stringContaining('unknown') }],
    });
    expect(signal.aborted).toBe(true);
    expect((await handle.status()).status).toBe(errorCode === 'cancelled' ? 'cancelled' : 'failed');
  });

  test('aborts its model call', async () => {
    const started = latch<AbortSignal>();
    harness.provider.respond(({ signal }) => (started.open(signal), { text: 'Thinking', fault: 'stall' }));
    const clerk = agentWith({ effect: 'read', run: () => 1 });
    const { handle, stop } = await begin(clerk);
    const hungUp = untilAborted(await started.opened).catch(() => true);
    await stop();
    expect(await handle.result()).toMatchObject({ errorCode, usageComplete: false });
    expect(await hungUp).toBe(true);
    expect(harness.provider.requests).toHaveLength(1);
  });
});

test('closing an app lets its call finish, and the next worker goes on without repeating it', async () => {
  const started = latch();
  const run = jest.fn(() => (started.open(), sleep(500, 'saved')));
  const clerk = agentWith({ effect: 'once', run });
  callsWork();
  const first = await harness.serve([clerk], { shutdownGrace: '30s' });
  const { id } = await first.start(clerk, 'Go');
  await started.opened;
  await first.close();
  expect(await (await harness.serve([clerk])).get(id).result()).toMatchObject({
    success: true,
    toolCallResults: [{ output: 'saved' }],
  });
  expect(run).toHaveBeenCalledTimes(1);
});

test('a terminated run gives a failed result', async () => {
  const clerk = agentWith({ effect: 'read', run: () => 1 });
  const app = await harness.connect();
  const handle = await app.start(clerk, 'Go');
  await backendOf(app).client.workflow.getHandle(handle.id).terminate('By an operator');
  expect(await handle.result()).toMatchObject({ success: false, errorCode: 'terminated', usageComplete: false });
});

test("a run's timeout also bounds its instructions", async () => {
  const slow = agent({
    name: 'slow',
    model: 'openai:m',
    instructions: (_input, _context, { signal }) => untilAborted(signal),
  });
  expect((await (await harness.serve([slow])).run(slow, 'Go', { timeout: 300 })).errorCode).toBe('timeout');
});
