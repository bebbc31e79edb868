import { randomBytes, randomUUID } from 'node:crypto';
import { join } from 'node:path';
import { bundleWorkflowCode, DefaultLogger, NativeConnection, Worker } from '@temporalio/worker';
import { agent, type App, workerParts, workflow } from 'perdure';
import { z } from 'zod';
import { backendOf } from '../../src/client/app';
import { useHarness } from '../support/harness';

const harness = useHarness();
const workflowsPath = join(__dirname, 'fixtures/workflows.js');
const activities = { shout: async (text: string) => text.toUpperCase() };
const greeter = agent({ name: 'greeter', model: 'openai:gpt-5.6-luna' });
const measure = workflow({ name: 'measure', input: z.string() }).step('length', {
  effect: 'idempotent',
  run: ({ input }) => input.length,
});
const definitions = [greeter, measure];

beforeEach(() => harness.provider.respond(({ prompt }) => (prompt === 'Stall' ? { fault: 'stall' } : 'Hello')));

function execute(app: App, type: string, ...args: unknown[]) {
  const { taskQueue } = harness.queue;
  return backendOf(app).client.workflow.execute(type, { taskQueue, workflowId: randomUUID(), args });
}

test("launch serves a program's own workflows and activities beside the definitions", async () => {
  const app = await harness.serve(definitions, { worker: { workflowsPath, activities } });

  expect(await execute(app, 'ticket', 'Hi')).toEqual(['HELLO', 5]);
  expect(await execute(app, 'impatient')).toBe('cancelled');
  expect(await app.run(greeter, 'Hi')).toMatchObject({ output: 'Hello' });
});

test("a program's own worker and bundle serve the definitions, encrypted", async () => {
  const encryptionKeys = [randomBytes(32).toString('hex')];
  const parts = await workerParts({
    ...harness.queue,
    definitions,
    encryptionKeys,
    providers: harness.provider.settings,
  });
  const connection = await NativeConnection.connect({ address: harness.queue.address });
  const worker = await Worker.create({
    ...parts.options,
    connection,
    taskQueue: harness.queue.taskQueue,
    workflowBundle: await bundleWorkflowCode({ workflowsPath, logger: new DefaultLogger('ERROR') }),
    activities: { ...parts.options.activities, ...activities },
  });
  const client = await harness.connect({ encryptionKeys });
  try {
    await worker.runUntil(async () => {
      expect(await execute(client, 'ticket', 'Hi')).toEqual(['HELLO', 5]);
      expect(await client.thread(greeter, 'chat').run('Hi')).toMatchObject({ output: 'Hello' });
    });
  } finally {
    await parts.close();
    await connection.close();
  }
});
