import { workflow } from 'perdure';
import { z } from 'zod';
import { backendOf } from '../../src/client/app';
import { eventually, useHarness } from '../support/harness';

const harness = useHarness();

test('schedules start runs by interval or cron, and can be listed, paused, changed and deleted', async () => {
  const tick = workflow({ name: 'tick', input: z.number() }).output(({ input }) => input + 1);
  const app = await harness.serve([tick]);
  const id = harness.queue.taskQueue;
  await app.schedules.create({ id, target: tick, input: 1, every: '1s' });
  const runId = await eventually(async () => (await app.schedules.get(id)).recentRuns[0]);
  expect((await app.get(runId).result()).output).toBe(2);

  const changed = await app.schedules.create({
    id,
    target: 'tick',
    input: 2,
    cron: '30 9 1 1 *',
    timeZone: 'Asia/Tokyo',
  });
  expect(changed).toMatchObject({ when: '30 9 1 1 * (Asia/Tokyo)', nextAt: expect.stringMatching(/-01-01T00:30:00/) });
  await app.schedules.pause(id);
  expect(await eventually(async () => (await app.schedules.list())[0])).toMatchObject({
    id,
    name: 'tick',
    paused: true,
  });
  await app.schedules.delete(id);
  await expect(app.schedules.get(id)).rejects.toMatchObject({ code: 'not_found' });
  await expect(app.schedules.create({ id: `${id}-bad`, target: tick, cron: 'often' })).rejects.toMatchObject({
    code: 'invalid_input',
  });
  await expect(
    app.schedules.create({ id: `${id}-bad`, target: tick, cron: '* * * * *', timeZone: 'Mars/Olympus' }),
  ).rejects.toMatchObject({ code: 'invalid_input' });
});

test.each(['pause', 'resume', 'trigger', 'delete'] as const)(
  "%s leaves another program's schedule alone",
  async (action) => {
    const app = await harness.connect();
    const foreign = await backendOf(app).client.schedule.create({
      scheduleId: harness.queue.taskQueue,
      spec: { cronExpressions: ['0 0 1 1 *'] },
      action: { type: 'startWorkflow', workflowType: 'billing', taskQueue: 'billing' },
    });
    await expect(app.schedules[action](foreign.scheduleId)).rejects.toMatchObject({ code: 'not_found' });
    expect(await foreign.describe()).toMatchObject({ state: { paused: false }, info: { numActionsTaken: 0 } });
  },
);

test('a cron line means what it means in a crontab, or is refused', async () => {
  const app = await harness.connect();
  const create = (cron: string) => app.schedules.create({ id: harness.queue.taskQueue, target: 'tick', cron });
  await expect(create('0 0 9 * * *')).rejects.toThrow(/five fields/);
  const [either, day, weekday] = [await create('0 9 13 * 5'), await create('0 9 13 * *'), await create('0 9 * * 5')];
  expect([either.nextAt]).toEqual([day.nextAt!, weekday.nextAt!].sort().slice(0, 1));
  expect(harness.warnings).toEqual([]);
  await create('0 9 31 2 *');
  expect(harness.warnings).toEqual([expect.stringContaining('will never fire')]);
  await app.schedules.delete(harness.queue.taskQueue);
});

test("a listing passes over another queue's encrypted schedule, and overlapping runs are not made up for long", async () => {
  const id = harness.queue.taskQueue;
  const other = await harness.connect({ taskQueue: `${id}-other`, encryptionKeys: ['ab'.repeat(32)] });
  const app = await harness.connect();
  await other.schedules.create({ id: `${id}-other`, target: 'tick', every: '30d' });
  await app.schedules.create({ id, target: 'tick', every: '30d', overlap: 'allow' });
  await eventually(async () => (await other.schedules.list()).length && (await app.schedules.list()).length);
  expect(await app.schedules.list()).toMatchObject([{ id }]);
  expect((await backendOf(app).client.schedule.getHandle(id).describe()).policies.catchupWindow).toBe(60_000);
  await Promise.all([app.schedules.delete(id), other.schedules.delete(`${id}-other`)]);
});
