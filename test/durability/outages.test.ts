import { spawnSync } from 'node:child_process';
import { renameSync } from 'node:fs';
import { workflow } from 'perdure';
import { z } from 'zod';
import { backendOf } from '../../src/client/app';
import { collect, envOf, eventually, historyOf, pendingOf, useHarness } from '../support/harness';

const harness = useHarness();
const blocked = (handle) => eventually(async () => (await handle.status()).blocked);
const measuring = workflow({ name: 'measuring', input: z.string() })
  .step('first', { effect: 'once', run: ({ input }) => input.length })
  .human('ok', { answer: z.boolean() })
  .output(({ input, first }) => input.length + first);

test('a run whose store is gone shows as blocked, and goes on when it is back', async () => {
  const app = await harness.serve([measuring], { cacheBytes: 1 });
  const handle = await app.start(measuring, 'x'.repeat(50_000));
  const [item] = await pendingOf(handle);
  const { store } = harness.queue;
  renameSync(store, `${store}-away`);
  await handle.answer(item.id, true);
  expect(await blocked(handle)).toContain('store');
  renameSync(`${store}-away`, store);
  expect((await handle.result()).output).toBe(100_000);
});

test('a run outlives the deletion of its earlier executions', async () => {
  const first = await harness.serve([measuring], { historyEvents: 1 });
  const { id } = await first.start(measuring, 'abc');
  const [item] = await pendingOf(first.get(id));
  await eventually(async () => (await historyOf(first, id)).executions > 2);
  await first.close();

  const app = await harness.serve([measuring]);
  const { client } = backendOf(app);
  const runId = (await client.workflow.getHandle(id).describe()).raw.workflowExecutionInfo!.firstRunId!;
  await client.workflowService.deleteWorkflowExecution({
    namespace: 'default',
    workflowExecution: { workflowId: id, runId },
  });
  await eventually(() =>
    client.workflow
      .getHandle(id, runId)
      .describe()
      .then(
        () => false,
        () => true,
      ),
  );
  await app.get(id).answer(item.id, true);
  expect((await collect(app.get(id).events())).at(-1)).toMatchObject({
    result: { output: 6, nodes: [{ name: 'first' }, {}, {}] },
  });
});

test('a hundred calls that no worker can start show as blocked, across continue-as-new', async () => {
  const start = workflow({ name: 'wide' }).human('ok', { answer: z.boolean() });
  const over = (name: string) =>
    start.map(
      'all',
      () => [...Array(100).keys()],
      (flow) => flow.step(name, { effect: 'once', run: () => 1 }),
      { concurrency: 100 },
    );
  const old = await harness.serve([over('work')]);
  const { id } = await old.start('wide');
  const [item] = await pendingOf(old.get(id));
  await old.close();

  const app = await harness.serve([over('renamed')]);
  await app.get(id).answer(item.id, true);
  expect(await blocked(app.get(id))).toContain('"all/work"');
  expect((await historyOf(app, id)).executions).toBeGreaterThan(1);
  await backendOf(app).client.workflow.getHandle(id).terminate();
});

test.each([
  ['ends the process', '', 1],
  ['goes to its own listener', `process.on('unhandledRejection', () => undefined);`, 0],
])("beside a worker, the program's own unhandled rejection %s, as it would without", (_how, listener, status) => {
  const program = `${listener}
    require('perdure').launch({ definitions: [] }).then((app) => {
      Promise.reject(new Error('Stray'));
      setTimeout(() => app.close(), 100);
    });`;
  const ended = spawnSync(process.execPath, ['-e', program], {
    env: { ...process.env, ...envOf(harness.queue) },
    encoding: 'utf8',
  });
  expect([ended.status, ended.stderr.includes('Error: Stray')]).toEqual([status, status === 1]);
});
