import assert from 'node:assert/strict';
import { historyOf, withClient } from '../harness/history.mjs';
import { eventually, inPool, promptFor, range, timed, verifyResult } from '../harness/workload.mjs';

const GIGABYTE_IN_MIB = 1e9 / 2 ** 20;

export async function concurrent({ worker, scaled, provider }) {
  const { call } = await worker();
  const runs = scaled(1000);
  const script = { turns: 2, bytes: 2048, delay: 2000 };
  const run = () => call('run', { name: 'researcher', input: promptFor(script) });
  const { ms, value } = await timed(() => Promise.all(range(runs).map(run)));
  for (const result of value) verifyResult(result, script);
  const [{ peakMb, executions }, { requests, peakOpen }] = await Promise.all([
    call('usage'),
    provider.call('takeCounts'),
  ]);
  assert.equal(executions, runs * script.turns);
  return [
    [`${runs} runs at once, of 3 model calls at 2 s each, s`, ms / 1000],
    ['Most model calls open at once', peakOpen],
    ['Model calls made again', requests - runs * 3],
    ['Worker peak memory, MiB', peakMb, GIGABYTE_IN_MIB],
  ];
}

export async function workers({ worker, connect, scaled, place }) {
  const script = { turns: scaled(50), bytes: 4096 };
  const measure = async (count, options) => {
    const taskQueue = `workers-${count}`;
    const crew = await Promise.all(range(count).map(() => worker({ taskQueue, ...options })));
    const app = await connect({ taskQueue });
    const { ms, value: ids } = await timed(() =>
      inPool(range(3), 1, async () => {
        const handle = await app.start('researcher', promptFor(script));
        verifyResult(await handle.result(), script);
        return handle.id;
      }),
    );
    const sizes = await withClient(place, (client) => Promise.all(ids.map((id) => historyOf(client, id))));
    const usages = await Promise.all(crew.map(({ call }) => call('usage')));
    const busy = usages.filter(({ executions }) => executions > 0).length;
    return { ms: ms / ids.length, bytes: Math.max(...sizes.map(({ bytes }) => bytes)), busy };
  };
  const one = await measure(1);
  // A limit on the task queue's rate, however high, switches eager dispatch off.
  const four = await measure(4, { worker: { maxTaskQueueActivitiesPerSecond: 1_000_000 } });
  assert.ok(four.busy > 1, 'The calls are spread over the workers.');
  return [
    [`History of ${script.turns} turns of 4 KB on one worker, KB`, one.bytes / 1000],
    ['On four with no eager dispatch, KB', four.bytes / 1000],
    ['Ratio of histories', four.bytes / one.bytes, 1.5],
    ['Workers that ran tools', four.busy],
    ['Ratio of times', four.ms / one.ms],
  ];
}

export async function approvals({ worker, connect, scaled }) {
  const runs = scaled(2000);
  const script = { turns: 1 };
  const [first, app] = await Promise.all([worker(), connect()]);
  const idle = await first.call('usage');
  const starting = await timed(async () => {
    const handles = await inPool(range(runs), 40, async () => {
      const handle = await app.start('careful', promptFor(script));
      for await (const event of handle.events()) if (event.type === 'approval') break;
      return handle;
    });
    await eventually(async () => (await app.pending()).length === runs, 500);
    return handles;
  });
  const waiting = await first.call('usage');
  assert.equal(waiting.executions, 0, 'No tool runs before it is approved.');

  await first.kill('SIGKILL');
  const second = await worker();
  const listing = await timed(() => app.pending());
  const restarted = await second.call('usage');
  assert.deepEqual(new Set(listing.value.map(({ rootId }) => rootId)), new Set(starting.value.map(({ id }) => id)));

  // Each run's next task first waits out the dead worker's sticky queue, so no approval waits for another's result.
  const finishing = await timed(async () => {
    await inPool(listing.value, 200, ({ rootId, id }) => app.get(rootId).approve(id));
    await inPool(starting.value, 40, async (handle) => verifyResult(await handle.result(), script));
  });
  const finished = await second.call('usage');
  assert.equal(finished.executions, runs);
  return [
    [`Until ${runs} runs wait for approval, s`, starting.ms / 1000],
    ['Worker memory before them, MiB', idle.mb],
    ['While they wait, MiB', waiting.mb],
    ['After a kill and a restart, MiB', restarted.mb],
    ['`app.pending()` lists them all, ms', listing.ms],
    ['Approving and finishing them all, s', finishing.ms / 1000],
    ['Peak memory of the two workers, MiB', Math.max(waiting.peakMb, finished.peakMb)],
  ];
}
