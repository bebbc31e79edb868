import assert from 'node:assert/strict';
import { Readable } from 'node:stream';
import { createInterface } from 'node:readline';
import { researcher } from '../harness/definitions.mjs';
import { median, quantile } from '../harness/report.mjs';
import { startRedis } from '../harness/servers.mjs';
import { eventually, inPool, now, promptFor, range, timed, verifyResult } from '../harness/workload.mjs';

/** Each delta is the time at which it left the provider. */
async function latenciesOn(app, count) {
  const stream = app.stream('researcher', promptFor({ deltas: count, gap: 20 }));
  const latencies = [];
  let text = '';
  for await (const event of stream) {
    if (event.type !== 'text') continue;
    const arrived = now();
    text += event.text;
    latencies.push(
      ...text
        .split(';')
        .slice(latencies.length, -1)
        .map((left) => arrived - Number(left)),
    );
  }
  assert.equal(text, (await stream.result()).output);
  assert.equal(latencies.length, count);
  return latencies;
}

export async function deltas({ launch, worker, connect, scaled }) {
  const apart = async (options) => (await Promise.all([connect(options), worker(options)]))[0];
  const routes = {
    'In one process': () => launch({ definitions: [researcher], taskQueue: 'together' }),
    'Through Redis': async () => apart({ taskQueue: 'redis', redisUrl: await startRedis() }),
    'Through Temporal alone': () => apart({ taskQueue: 'heartbeats' }),
  };
  const rows = [];
  for (const [route, open] of Object.entries(routes)) {
    const app = await open();
    await latenciesOn(app, 5);
    const latencies = await latenciesOn(app, scaled(150));
    rows.push([`${route}, median ms`, median(latencies)], [`${route}, 95th percentile, ms`, quantile(latencies, 0.95)]);
  }
  return rows;
}

async function serveHttp(worker) {
  const { call } = await worker();
  const { url, token } = await call('listen');
  const headers = { authorization: `Bearer ${token}`, 'content-type': 'application/json' };
  const request = async (path, body) => {
    const response = await fetch(url + path, { headers, ...(body && { method: 'POST', body: JSON.stringify(body) }) });
    if (!response.ok) assert.fail(`${path}: ${response.status} ${await response.text()}`);
    return response;
  };
  return { call, request };
}

export async function http({ worker, scaled }) {
  const { call, request } = await serveHttp(worker);
  const script = { turns: 1 };
  const run = { name: 'researcher', input: promptFor(script) };
  const ways = [
    () => call('run', run),
    async () => (await (await request('/runs', { ...run, wait: true })).json()).result,
  ];
  const rounds = await inPool(range(5 + scaled(40)), 1, () =>
    inPool(ways, 1, async (way) => {
      const { ms, value } = await timed(way);
      verifyResult(value, script);
      return ms;
    }),
  );
  const [direct, served] = ways.map((_way, index) => median(rounds.slice(5).map((times) => times[index])));
  return [
    ['A run of one turn through the library, median ms', direct],
    ['Through HTTP, median ms', served],
    ['What HTTP adds, ms', served - direct],
  ];
}

/** Each stream follows a run of its own, which an approval holds open until all of them are. */
export async function streams({ worker, connect, scaled }) {
  const count = scaled(500);
  const script = { turns: 1 };
  const [{ call, request }, app] = await Promise.all([serveHttp(worker), connect()]);
  const start = async () => (await (await request('/runs', { name: 'careful', input: promptFor(script) })).json()).id;
  const ids = await inPool(range(count), 40, start);
  await eventually(async () => (await app.pending()).length === count, 250);
  const before = await call('usage');

  const opening = await timed(() =>
    inPool(ids, 40, async (id) => {
      const { body } = await request(`/runs/${id}/events`);
      const lines = createInterface({ input: Readable.fromWeb(body) })[Symbol.asyncIterator]();
      const until = async (type) => {
        for (;;) {
          const { value: line, done } = await lines.next();
          assert.ok(!done, `The stream ended before its ${type} event.`);
          const event = line.startsWith('data: ') && JSON.parse(line.slice('data: '.length));
          if (event.type === type) return event;
        }
      };
      return { id, until, approval: await until('approval') };
    }),
  );
  const open = await call('usage');
  const probes = await inPool(range(11), 1, () => timed(async () => (await request(`/runs/${ids[0]}`)).json()));
  const ending = await timed(() =>
    inPool(opening.value, 40, async ({ id, until, approval }) => {
      await app.get(id).approve(approval.id);
      verifyResult((await until('end')).result, script);
    }),
  );
  return [
    [`Opening ${count} event streams, s`, opening.ms / 1000],
    ['Memory with the runs waiting and no stream, MiB', before.mb],
    ['With every stream open, MiB', open.mb],
    ['A status request meanwhile, median ms', median(probes.map(({ ms }) => ms))],
    ['Approving all, until each stream has its end, s', ending.ms / 1000],
  ];
}
