import path from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { connect } from 'perdure';
import { eventually } from '../support/harness';
import { startLoopbackProvider } from '../support/loopback-provider';
import { killWorkers, startWorker } from '../support/processes';
import { Ledger } from './ledger';

export interface Moment {
  run: string;
  what: 'began' | 'aborted';
  at: number;
}

/** Samples begin this far apart, so that they fall all over the 2 seconds between heartbeats. */
const STAGGER_MS = 250;
const SAMPLES = 8;

/** Prints how long a takeover and a cancel take. False if one missed its target. */
export async function timings(folder: string) {
  const home = path.join(folder, 'home');
  const ledger = new Ledger<Moment>(path.join(folder, 'ledger.jsonl'));
  const provider = await startLoopbackProvider(({ prompt: run, signal }) => {
    if (run.startsWith('tool')) return { calls: [{ name: 'wait' }] };
    ledger.write({ run, what: 'began' });
    signal.addEventListener('abort', () => ledger.write({ run, what: 'aborted' }));
    return { text: 'Thinking', fault: 'stall' };
  });
  const app = await connect({ home });
  const serve = (options = {}) =>
    startWorker(
      path.join(__dirname, 'timed-worker.ts'),
      { ...provider.env, PERDURE_HOME: home },
      { ledger: ledger.file, options },
    );
  const moment = async (run: string, what: Moment['what'], nth = 0) =>
    (await eventually(() => ledger.read(`"${run}"`).filter((line) => line.what === what)[nth])).at;

  let met = true;
  function print(what: string, samples: number[], target: number) {
    const seconds = samples.map((ms) => ms / 1000).sort((a, b) => a - b);
    const [median, worst] = [seconds[seconds.length >> 1]!, seconds.at(-1)!];
    met &&= worst <= target;
    console.log(`${what.padEnd(58)} median ${median.toFixed(2)} s, worst ${worst.toFixed(2)} s, target ${target} s`);
  }
  async function begin(call: string, scene: string) {
    const ids = Array.from({ length: SAMPLES }, (_, index) => `${call} ${scene} ${index}`);
    for (const id of ids) {
      await app.start('waiter', id, { id });
      await Promise.all([moment(id, 'began'), sleep(STAGGER_MS)]);
    }
    return ids;
  }
  async function cancel(where: string) {
    for (const call of ['model call', 'tool']) {
      const ids = await begin(call, where);
      const from = Date.now();
      const results = await Promise.all(
        ids.map(async (id) => {
          await app.get(id).cancel();
          const result = await app.get(id).result();
          if (!('success' in result) || result.errorCode !== 'cancelled') throw new Error(`${id} was not cancelled.`);
          return Date.now() - from;
        }),
      );
      const aborts = await Promise.all(ids.map(async (id) => (await moment(id, 'aborted')) - from));
      print(`Cancel to abort signal, ${call} on ${where}`, aborts, 3);
      print(`Cancel to result, ${call} on ${where}`, results, 3);
    }
  }

  try {
    await serve();
    await cancel("the run's worker");
    await killWorkers();

    const noActivities = { enableNonLocalActivities: false, maxEagerActivityReservationsPerWorkflowTask: 0 };
    await Promise.all([serve({ worker: noActivities }), serve({ worker: { workflowBundle: undefined } })]);
    await cancel('another worker');
    await killWorkers();

    const doomed = await serve();
    const calls = { 'model call': await begin('model call', 'killed'), tool: await begin('tool', 'killed') };
    await serve();
    const from = Date.now();
    await doomed.kill();
    for (const [call, ids] of Object.entries(calls)) {
      const delays = await Promise.all(ids.map(async (id) => (await moment(id, 'began', 1)) - from));
      print(`SIGKILL to takeover, ${call}`, delays, 15);
    }
    return met;
  } finally {
    await killWorkers();
    await app.close();
    await provider.close();
  }
}
