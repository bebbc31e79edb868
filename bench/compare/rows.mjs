import assert from 'node:assert/strict';
import { setTimeout as sleep } from 'node:timers/promises';
import { actionsIn, bytesIn, historyOf, withClient } from '../harness/history.mjs';
import { cpuOf, scratch } from '../harness/processes.mjs';
import { median } from '../harness/report.mjs';
import { startDevServer } from '../harness/servers.mjs';
import { inPool, range } from '../harness/workload.mjs';

export const LIGHT = { runs: 40, turns: 5, bytes: 2048 };
const TEN_TURNS = { turns: 10, bytes: 2048 };
/** A variant's load takes as long as a peer's, and no target rests on it. */
const VARIANT_REPEATS = 3;

/** Lets the server finish what a batch left it, so that the next contender is not charged for that. */
async function settle({ pid }) {
  for (let tries = 0; tries < 10; tries++) {
    const before = cpuOf(pid);
    await sleep(60);
    if (!(cpuOf(pid) - before > 10)) return;
  }
}

async function underLoad(bench, name, workload) {
  const { server, provider, options } = bench;
  const runs = bench.scaled(workload.runs);
  await bench.warm();
  await bench.interleave(async (contender, repeat) => {
    const repeats = contender.role === 'variant' && !options.full ? VARIANT_REPEATS : Infinity;
    if (repeat >= repeats) return;
    await provider.call('takeCounts');
    const before = cpuOf(server.pid);
    const { ms, cpuMs, peakMb } = await contender.process.call('batch', { ...workload, runs });
    await settle(server);
    const { requests, bytes } = await provider.call('takeCounts');
    assert.equal(requests, runs * (workload.turns + 1), 'Each model call is made once.');
    contender.record({
      [`${name}.rate`]: (runs * 1000) / ms,
      [`${name}.cpu`]: cpuMs / runs,
      [`${name}.sent`]: bytes / runs / 1000,
      ...(contender.role !== 'context' && { [`${name}.server`]: (cpuOf(server.pid) - before) / runs }),
      ...(repeat === Math.min(repeats, options.repeats) - 1 && { [`${name}.memory`]: peakMb }),
    });
  });
}

async function countActions(bench, name, script) {
  const before = await bench.server.requests();
  const runs = await Promise.all(bench.entrants.map(({ process }) => process.call('batch', script)));
  const after = await bench.server.requests();
  for (const [index, contender] of bench.entrants.entries()) {
    const { namespace } = contender.place;
    const calls = (operation) => after(namespace, operation) - before(namespace, operation);
    assert.equal(calls('StartWorkflowExecution'), 1, "The server's counters show the run.");
    const history = await withClient(contender.place, (client) =>
      client.workflow.getHandle(runs[index].ids[0]).fetchHistory(),
    );
    const unrecorded = calls('QueryWorkflow') + calls('RecordActivityTaskHeartbeat');
    contender.record({ [name]: actionsIn(history) + unrecorded, [`${name}.unrecorded`]: unrecorded });
  }
}

/** In the order that they run. Peak memory only rises, so the light load comes before the heavy one. */
export const ROWS = {
  async startup(bench) {
    await bench.interleave(async (contender) => {
      await contender.process?.stop();
      const { readyMs, call } = await bench.launch(contender);
      // Libraries that load on first use are paid for here.
      const { ms } = await call('batch', { turns: 1, bytes: 64 });
      contender.record({ 'startup.ready': readyMs, 'startup.answer': readyMs + ms });
    });
  },

  light: (bench) => underLoad(bench, 'light', LIGHT),

  async single(bench) {
    await bench.warm();
    await bench.interleave(async ({ process, record }) => {
      const times = await inPool(range(3), 1, async () => (await process.call('batch', TEN_TURNS)).ms);
      record({ single: median(times) });
    });
  },

  heavy: (bench) => underLoad(bench, 'heavy', { runs: bench.options.full ? 20 : 8, turns: 25, bytes: 8192 }),

  async history(bench) {
    await bench.ready();
    for (const { process, place, record } of bench.entrants) {
      const before = bytesIn(place.store);
      const { ids, ms } = await process.call('batch', { turns: bench.scaled(50), bytes: 4096 });
      const { bytes } = await withClient(place, (client) => historyOf(client, ids[0]));
      const stored = bytes + bytesIn(place.store) - before;
      record({ 'history.bytes': bytes / 1000, 'history.stored': stored / 1000, 'history.time': ms });
    }
  },

  async actions(bench) {
    await bench.warm();
    await countActions(bench, 'actions.quick', TEN_TURNS);
    await countActions(bench, 'actions.slow', { turns: 2, bytes: 2048, delay: 5000 });
  },

  async docs(bench) {
    const server = await startDevServer();
    for (const contender of bench.entrants) {
      await contender.process?.stop();
      await bench.launch(contender, contender.role === 'perdure' ? { home: scratch() } : { address: server.address });
    }
    await bench.warm();
    await bench.interleave(async ({ process, record }) =>
      record({ docs: (await process.call('batch', TEN_TURNS)).ms }),
    );
    for (const { process } of bench.entrants) await process.stop();
    await server.stop();
  },
};
