import { randomBytes } from 'node:crypto';
import { tsToMs } from '@temporalio/common';
import { connect, launch, type WorkflowResult, workflow } from 'perdure';
import { backendOf } from '../../src/client/app';
import { activitiesOf, readExecution } from '../../src/recording/histories';
import { eventually, freshQueue, pendingOf } from '../support/harness';
import { dropTask } from '../support/tasks';
import { inScene, NO_EAGER } from './scene';

jest.setTimeout(180_000);

/** As a worker polls a server on another machine. */
const REMOTE = { maxConcurrentActivityTaskPolls: 10 };
const WORKFLOWS_ONLY = { worker: { ...REMOTE, enableNonLocalActivities: false } };

test.concurrent(
  'a once step whose task was dropped runs on the next worker, and a fork would not doubt it',
  inScene(async (scene) => {
    await scene.worker({ label: 'workflows', options: WORKFLOWS_ONLY });
    const run = await scene.app.start<WorkflowResult>('charge', null);
    expect(await dropTask(scene.app)).toBe('perdure.step');
    await scene.worker({ label: 'next' });

    expect(await run.result()).toMatchObject({ status: 'completed', output: 'card by next' });
    expect(scene.trail(run.id)).toEqual(['card by next']);
    const attempts = activitiesOf(await readExecution(backendOf(scene.app), run.id));
    expect(attempts.filter(({ name }) => name === 'step')).toMatchObject([
      { request: { attempt: 1 }, reply: { status: 'done' } },
    ]);
  }),
);

test.concurrent(
  'a worker that was frozen with the task does not act when it wakes',
  inScene(async (scene) => {
    const { client, settings } = backendOf(scene.app);
    const worker = { workflowBundle: null as never, maxConcurrentActivityTaskExecutions: 1 };
    await scene.worker({ label: 'workflows', options: WORKFLOWS_ONLY });
    const frozen = await scene.worker({ label: 'frozen', options: { worker } });
    const run = await scene.app.start<WorkflowResult>('order', null);
    await scene.reached(run.id, 'first');
    await eventually(async () => (await run.status()).nodes.some(({ id }) => id === 'go'));
    const queue = { namespace: settings.namespace, taskQueue: { name: settings.taskQueue }, taskQueueType: 2 };
    await eventually(async () => {
      const { lastAccessTime } = (await client.workflowService.describeTaskQueue(queue)).pollers[0];
      return tsToMs(lastAccessTime) >= scene.calls(run.id)[0].at;
    });

    frozen.child.kill('SIGSTOP');
    await run.signal('go');
    await eventually(async () => {
      const { raw } = await client.workflow.getHandle(run.id).describe();
      return raw.pendingActivities?.[0]?.lastStartedTime;
    });
    await scene.worker({ label: 'next' });
    expect(await run.result()).toMatchObject({ status: 'completed', output: 'last by next' });

    frozen.child.kill('SIGCONT');
    await frozen.kill('SIGTERM');
    expect(scene.trail(run.id)).toEqual(['first by frozen', 'last by next']);
  }),
);

test.concurrent(
  'a once step that has claimed its task and lost its worker at once is in doubt, also under encryption',
  inScene(async (scene) => {
    const encryptionKeys = [randomBytes(32).toString('base64')];
    const options = { encryptionKeys, worker: REMOTE };
    const first = await scene.worker({ label: 'first', hang: true, options });
    const { address, taskQueue } = backendOf(scene.app).settings;
    const app = await connect({ address, taskQueue, encryptionKeys });
    const run = await app.start('charge', null);
    await scene.reached(run.id, 'card');
    await first.kill();
    await scene.worker({ label: 'second', options });

    expect(await pendingOf(run).finally(() => app.close())).toMatchObject([{ kind: 'unknown_outcome', node: 'card' }]);
    expect(scene.trail(run.id)).toEqual(['card by first']);
  }),
);

test.concurrent.each([
  ['on loopback', {}],
  ['as on a remote server', REMOTE],
])('workers that stop one after another under load leave no once step in doubt, %s', async (_, polls) => {
  const keys: string[] = [];
  let enough = false;
  const busy = workflow({ name: 'busy' }).loop(
    'rounds',
    () => 0,
    (round) => round.step('act', { effect: 'once', run: (_scope, call) => keys.push(call.idempotencyKey) }),
    { until: () => enough, max: 10_000 },
  );
  const options = { ...freshQueue(), definitions: [busy], worker: { ...NO_EAGER.worker, ...polls } };
  let app = await launch(options);
  try {
    const runs = await Promise.all(Array.from({ length: 15 }, () => app.start(busy, null)));
    for (let restarts = 0; restarts < 8; restarts++) {
      const [old, done] = [app, keys.length];
      app = await launch(options);
      await eventually(() => keys.length > done + 10);
      await old.close();
    }
    enough = true;

    for (const { id } of runs) {
      await eventually(async () => (await app.get(id).status()).status !== 'running');
      expect(await app.get(id).status()).toMatchObject({ status: 'completed' });
    }
    expect(new Set(keys).size).toBe(keys.length);
  } finally {
    await app.close();
  }
});
