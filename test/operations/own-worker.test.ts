import { spawn } from 'node:child_process';
import { randomBytes, randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { join } from 'node:path';
import { workerParts, workflow } from 'perdure';
import { backendOf } from '../../src/client/app';
import { envOf, useHarness } from '../support/harness';

const harness = useHarness();

test.each(['launch', 'workerParts'])(
  "through %s, one encrypted worker serves a program's own workflows and Perdure's definitions",
  async (way) => {
    harness.provider.respond(({ prompt }) => (prompt === 'Stall' ? { fault: 'stall' } : 'Hello'));
    const key = randomBytes(32).toString('hex');
    const client = await harness.connect({ encryptionKeys: [key] });
    const { taskQueue } = harness.queue;
    const execute = (type: string, ...args: unknown[]) =>
      backendOf(client).client.workflow.execute(type, { taskQueue, workflowId: randomUUID(), args });

    const args = [join(__dirname, 'fixtures/own-worker.js'), way, JSON.stringify(harness.provider.settings)];
    const env = { ...process.env, ...envOf(harness.queue), PERDURE_ENCRYPTION_KEYS: key };
    const worker = spawn(process.execPath, args, {
      env,
      stdio: ['pipe', 'ignore', 'pipe'],
      timeout: 110_000,
      killSignal: 'SIGKILL',
    });
    let errors = '';
    worker.stderr.on('data', (text) => (errors += text));
    const exited = once(worker, 'exit');
    const died = exited.then(() => Promise.reject(new Error(errors)));
    try {
      expect(await Promise.race([execute('ticket', 'Hi'), died])).toEqual(['HELLO', 5]);
      expect(await execute('impatient')).toBe('cancelled');
      expect(await client.thread('greeter', taskQueue).run('Hi')).toMatchObject({ output: 'Hello' });
    } finally {
      worker.stdin.end();
    }
    expect(await exited).toEqual([0, null]);
  },
  120_000,
);

const one = workflow({ name: 'one' }).output(() => 1);

test('workerParts hands on the namespace, the grace for calls in flight and the deployment', async () => {
  const deployment = { name: 'shop', buildId: 'b1' };
  const parts = await workerParts({ ...harness.queue, definitions: [one], namespace: 'prod', deployment });
  await parts.close();
  expect(parts.options).toMatchObject({
    namespace: 'prod',
    shutdownGraceTime: 600_000,
    workerDeploymentOptions: { version: { deploymentName: 'shop', buildId: 'b1' } },
  });
});

test('a hook that never ends does not keep a worker from closing', async () => {
  const app = await harness.serve([one], { onEvent: () => new Promise(() => undefined) });
  await app.run(one, null);
  await app.close();
  expect(harness.warnings).toEqual([expect.stringContaining('onEvent was still at work')]);
});
