import { once } from 'node:events';
import { type AddressInfo, connect, createServer, type Socket } from 'node:net';
import { agent, tool } from 'perdure';
import { z } from 'zod';
import { freePort } from '../../src/server/ports';
import { eventually, latch, useHarness } from '../support/harness';

const harness = useHarness();
const model = 'openai:gpt-5.6-luna';
const lookup = tool({
  name: 'lookup',
  description: 'Looks up.',
  input: z.object({ word: z.string() }),
  effect: 'idempotent',
  run: ({ word }) => Promise.reject(new Error(`No ${word}`)),
});
const clerk = agent({ name: 'clerk', model, instructions: 'SECRET instructions', tools: [lookup] });

function script() {
  const usage = { inputTokens: 100, outputTokens: 10 };
  harness.provider.respond(({ turn, prompt }) => {
    if (prompt.includes('fail')) return { fault: { status: 400, message: 'SECRET complaint' } };
    return turn === 0 ? { calls: [{ name: 'lookup', input: { word: 'SECRET' } }], usage } : { text: 'SECRET', usage };
  });
}

function logs() {
  const lines: any[] = [];
  return { lines, logDestination: { write: (line: string) => lines.push(JSON.parse(line)) } };
}

async function get(port: number, path: string) {
  const response = await fetch(`http://127.0.0.1:${port}${path}`);
  return `${response.status} ${await response.text()}`;
}

afterEach(() => {
  for (const name of Object.keys(process.env)) if (name.startsWith('PERDURE_')) delete process.env[name];
});

test('logs tell of runs and calls in JSON, with no prompt, value, error text or key', async () => {
  script();
  const { lines, logDestination } = logs();
  const providers = { openai: { ...harness.provider.settings.openai, headers: { 'x-token': 'SECRET-key' } } };
  const app = await harness.serve([clerk], { logLevel: 'debug', logDestination, providers });
  await app.run(clerk, 'SECRET prompt', { id: 'logged' });
  await app.run(clerk, 'SECRET fail', { failExecution: true });
  await app.close();

  expect(lines.filter(({ source }) => !source).map(({ level, msg }) => `${level} ${msg}`)).toEqual([
    'info worker started',
    'info run started',
    'debug model call finished',
    'warn tool call failed',
    'debug model call finished',
    'info run completed',
    'info run started',
    'warn model call failed',
    'error run failed',
    'info worker stopped',
  ]);
  // Temporal's runtime takes its logger from the first worker of the process, which this is.
  expect(lines).toContainEqual(expect.objectContaining({ source: 'temporal', msg: 'Workflow failed' }));
  expect(lines[5]).toMatchObject({ runId: 'logged', definition: 'clerk', usage: { inputTokens: 200 } });
  expect(JSON.stringify(lines)).not.toContain('SECRET');
});

test('the level comes from a variable, and with none nothing is logged', async () => {
  script();
  const { lines, logDestination } = logs();
  const quiet = await harness.serve([clerk], { logDestination });
  await quiet.run(clerk, 'fail');
  await quiet.close();
  expect(lines).toEqual([]);

  process.env.PERDURE_LOG_LEVEL = 'ERROR';
  await (await harness.serve([clerk], { logDestination })).run(clerk, 'fail');
  expect(lines).toMatchObject([{ msg: 'run failed', errorCode: 'provider_error' }]);
});

test('metrics count runs, calls, tokens and cost, on loopback', async () => {
  script();
  process.env.PERDURE_METRICS_PORT = '0';
  const { lines, logDestination } = logs();
  const prices = { [model]: { input: 1000, output: 15_000 } };
  const app = await harness.serve([clerk], { prices, logLevel: 'info', logDestination });
  await app.run(clerk, 'Go');
  await app.run(clerk, 'fail');

  const [{ host, port }] = lines;
  expect(host).toBe('127.0.0.1');
  expect((await get(port, '/metrics')).split('\n')).toEqual(
    expect.arrayContaining([
      'perdure_runs_started_total{definition="clerk"} 2',
      'perdure_runs_ended_total{definition="clerk",outcome="completed",error=""} 1',
      'perdure_runs_ended_total{definition="clerk",outcome="failed",error="provider_error"} 1',
      `perdure_calls_total{kind="model",definition="clerk",name="${model}",outcome="ok"} 2`,
      'perdure_calls_total{kind="tool",definition="clerk",name="lookup",outcome="threw"} 1',
      'perdure_calls_in_flight{kind="model"} 0',
      `perdure_tokens_total{definition="clerk",model="${model}",type="input"} 200`,
      `perdure_cost_usd_total{definition="clerk",model="${model}"} 0.5`,
      'perdure_run_duration_seconds_count{definition="clerk"} 2',
    ]),
  );
  expect(await get(port, '/other')).toMatch(/^404/);
});

test('a worker that is stopping is alive but not healthy, and then frees its port', async () => {
  const answer = latch<string>();
  harness.provider.respond(() => answer.opened);
  const port = await freePort();
  const app = await harness.serve([clerk], { metrics: { port }, shutdownGrace: '30s' });
  expect(await get(port, '/health')).toBe('200 {"status":"ok"}');
  await expect(harness.serve([clerk], { metrics: { port } })).rejects.toThrow(/PERDURE_METRICS_PORT to a free port/);

  await app.start(clerk, 'Go');
  await eventually(() => harness.provider.requests.length);
  expect(await get(port, '/metrics')).toContain('perdure_calls_in_flight{kind="model"} 1');
  const closing = app.close();
  expect(await get(port, '/health')).toBe('503 {"status":"stopping"}');
  expect(await get(port, '/live')).toBe('200 {"status":"stopping"}');
  answer.open('Done');
  await closing;
  await expect(get(port, '/live')).rejects.toThrow('fetch failed');
});

test('health follows the connection to Temporal', async () => {
  const sockets: Socket[] = [];
  let up = true;
  const relay = createServer((socket) => {
    if (!up) return void socket.destroy();
    const upstream = connect(Number(harness.queue.address.split(':')[1]), '127.0.0.1');
    sockets.push(...[socket, upstream].map((end) => end.on('error', () => undefined)));
    socket.pipe(upstream).pipe(socket);
  });
  await once(relay.listen(0, '127.0.0.1'), 'listening');
  const port = await freePort();
  const address = `127.0.0.1:${(relay.address() as AddressInfo).port}`;
  const app = await harness.serve([clerk], { metrics: { port }, address });

  up = false;
  for (const socket of sockets) socket.destroy();
  expect(await get(port, '/health')).toBe('503 {"status":"unreachable"}');
  expect(await get(port, '/live')).toMatch(/^200/);
  up = true;
  await eventually(async () => (await get(port, '/health')).startsWith('200'));
  await app.close();
  for (const socket of sockets) socket.destroy();
  relay.close();
});

test.each([
  ['PERDURE_METRICS_PORT', 'http'],
  ['PERDURE_METRICS_PORT', '70000'],
  ['PERDURE_LOG_LEVEL', 'loud'],
  ['PERDURE_TRACE_CONTENT', 'maybe'],
  ['PERDURE_MODEL_CONCURRENCY', '0'],
  ['PERDURE_MODEL_RATE', '500'],
  ['PERDURE_MODEL_RATE', '0/1m'],
  ['PERDURE_MODEL_RATE', '5/1 fortnight'],
  ['PERDURE_DEPLOYMENT', 'a.b'],
])('%s=%s is refused by name', async (name, value) => {
  process.env[name] = value;
  await expect(harness.serve([clerk])).rejects.toMatchObject({
    code: 'invalid_config',
    message: expect.stringContaining(name),
  });
});
