import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { type App, workflow } from 'perdure';
import { z } from 'zod';
import { backendOf } from '../../src/client/app';
import { findTemporalCli } from '../../src/server';
import { eventually, historyOf, pendingOf, useHarness } from '../support/harness';

const harness = useHarness();

/** A build whose steps, and whose child's, say which build ran them. */
function build(buildId: string, behavior?: 'auto-upgrade') {
  const say = { effect: 'idempotent' as const, run: () => buildId };
  const child = workflow({ name: 'child' }).step('say', say);
  const flow = workflow({ name: 'flow' })
    .step('before', say)
    .human('review', { answer: z.boolean() })
    .loop(
      'rounds',
      () => '',
      (round) => round.step('again', say),
      { max: 8 },
    )
    .workflow('child', child, () => null)
    .output(({ before, rounds, child: beneath }) => [before, rounds, beneath]);
  const deployment = { name: harness.queue.taskQueue, buildId, behavior };
  return harness.serve([flow], { deployment, historyEvents: 50 });
}

/** The command that the docs give. It fails until the build's worker has polled, and takes a moment to have effect. */
async function makeCurrent(app: App, buildId: string) {
  const { address, taskQueue } = harness.queue;
  const words = `worker deployment set-current-version --deployment-name ${taskQueue} --build-id ${buildId} --yes`;
  const cli = await findTemporalCli();
  await eventually(() => promisify(execFile)(cli, [...words.split(' '), '--address', address]).catch(() => undefined));
  const COMPLETED = 2;
  await eventually(async () => {
    const request = { namespace: 'default', deploymentName: taskQueue };
    const { workerDeploymentInfo } = await backendOf(app).client.workflowService.describeWorkerDeployment(request);
    return workerDeploymentInfo?.routingConfigUpdateState === COMPLETED;
  });
}

async function finish(app: App, id: string) {
  const handle = app.get(id);
  await handle.answer((await pendingOf(handle))[0].id, true);
  return (await handle.result()).output;
}

test('a pinned run stays on its build, through continue-as-new and in its children, and new runs get the current one', async () => {
  const old = await build('one');
  await old.start('flow', null, { id: 'pinned-early' });
  await makeCurrent(old, 'one');
  await pendingOf(old.get('pinned-early'));
  const fresh = await build('two');
  await makeCurrent(fresh, 'two');
  // Started through the old build's own connection, which must not hand it to its own worker.
  await old.start('flow', null, { id: 'pinned-late' });

  expect(await finish(fresh, 'pinned-early')).toEqual(['one', 'one', 'one']);
  expect(await finish(fresh, 'pinned-late')).toEqual(['two', 'two', 'two']);
  expect(harness.warnings.filter((text) => text.includes('no current build'))).toEqual([
    expect.stringMatching(/set-current-version.*--build-id one/),
  ]);
  expect((await historyOf(fresh, 'pinned-early')).executions).toBeGreaterThan(1);
});

test('with auto-upgrade, a waiting run moves to the current build', async () => {
  const old = await build('one', 'auto-upgrade');
  await makeCurrent(old, 'one');
  await pendingOf(await old.start('flow', null, { id: 'moving' }));
  const fresh = await build('two', 'auto-upgrade');
  await makeCurrent(fresh, 'two');
  await old.close();

  expect(await finish(fresh, 'moving')).toEqual(['one', 'two', 'two']);
});
