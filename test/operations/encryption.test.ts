import { type ChildProcess, spawn } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import * as fs from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { agent, type App, tool, workflow } from 'perdure';
import { createClient } from 'redis';
import { z } from 'zod';
import { backendOf } from '../../src/client/app';
import { freePort } from '../../src/server/ports';
import { eventually, latch, pendingOf, useHarness } from '../support/harness';
import { ensureProgram } from '../support/programs';

const harness = useHarness();
const root = fs.mkdtempSync(join(tmpdir(), 'perdure-encryption-'));
const [oldKey, newKey] = [randomBytes(32).toString('base64'), randomBytes(32).toString('hex')];
const model = 'openai:gpt-5.6-luna';
let redisServer: ChildProcess;
let redisUrl: string;
let redis: ReturnType<typeof createClient>;

beforeAll(async () => {
  const port = await freePort();
  const options = ['--bind', '127.0.0.1', '--port', String(port), '--save', '', '--dir', root];
  redisServer = spawn(await ensureProgram('redis-server', 'redis-server'), options, { stdio: 'ignore' });
  redisUrl = `redis://127.0.0.1:${port}`;
  redis = createClient({ url: redisUrl });
  await redis.on('error', () => undefined).connect();
}, 600_000);

afterAll(async () => {
  redis?.destroy();
  if (redisServer?.kill('SIGKILL')) await once(redisServer, 'exit');
  fs.rmSync(root, { recursive: true });
});

const SOURCES = [
  'prompt',
  'instructions',
  'context',
  'metadata',
  'result',
  'large',
  'thrown',
  'arguments',
  'approval',
  'streamed',
  'failure',
  'thread',
  'schedule',
] as const;
const marker = (source: (typeof SOURCES)[number]) => `MARKER-${source}-7f3a9c`;

/** The sources whose marker is there as it is, in hex, or in base64 at any alignment. */
function found(haystacks: Buffer[]) {
  return SOURCES.filter((source) => {
    const text = marker(source);
    const base64 = [0, 1, 2].map((shift) => Buffer.from(text.slice(shift)).toString('base64').slice(0, -4));
    const hex = Buffer.from(text).toString('hex');
    return [text, hex, hex.toUpperCase(), ...base64].some((form) => haystacks.some((bytes) => bytes.includes(form)));
  });
}

function filesIn(folder: string) {
  const entries = fs.readdirSync(folder, { recursive: true, withFileTypes: true });
  return entries.filter((entry) => entry.isFile()).map((entry) => fs.readFileSync(join(entry.parentPath, entry.name)));
}

/** Puts every marker through a server of its own, and says where each can then be found. */
async function exercise(home: string, encryptionKeys: string[]) {
  const input = z.object({ note: z.string() });
  const common = { description: 'A tool.', input, effect: 'idempotent' as const };
  const tools = [
    tool({ ...common, name: 'small', run: () => marker('result') }),
    tool({ ...common, name: 'large', run: () => `${marker('large')} `.repeat(3000) }),
    tool({ ...common, name: 'broken', run: () => Promise.reject(new Error(marker('thrown'))) }),
    tool({ ...common, name: 'guarded', approval: true, run: () => 'Done' }),
  ];
  const clerk = agent({ name: 'clerk', model, instructions: marker('instructions'), tools });
  const doomed = workflow({ name: 'doomed' }).step('fail', {
    effect: 'once',
    run: () => Promise.reject(new Error(marker('failure'))),
  });
  const seen = latch();
  async function* streamed() {
    yield marker('streamed');
    await seen.opened;
    yield '.';
  }
  harness.provider.respond(({ turn, prompt }) => {
    if (prompt === marker('thread')) return 'Hello';
    const calls = tools.map(({ name }) => ({ name, input: { note: marker('arguments') } }));
    return turn === 0 ? { calls } : { text: streamed() };
  });

  await redis.flushAll();
  const app = await harness.serve([clerk, doomed], { address: '', store: '', home, encryptionKeys, redisUrl });
  const options = { id: 'secret', context: { value: marker('context') }, metadata: { value: marker('metadata') } };
  const stream = app.stream(clerk, marker('prompt'), options);
  for await (const event of stream) {
    if (event.type === 'approval') await app.get('secret').reject(event.id, marker('approval'));
    if (event.type === 'text') seen.open();
  }
  expect(await stream.result()).toMatchObject({ output: `${marker('streamed')}.` });
  expect(await app.run(doomed, null, { failExecution: true })).toMatchObject({
    error: { message: expect.stringContaining(marker('failure')) },
  });
  await app.thread(clerk, 'chat').run(marker('thread'));
  await app.schedules.create({ id: 'nightly', target: clerk, input: marker('schedule'), every: '300d' });

  const messages = await Promise.all((await redis.keys('*')).map((key) => redis.lRange(key, 0, -1)));
  expect(messages).not.toEqual([]);
  const whileOpen = filesIn(join(home, 'server'));
  await app.close();
  return {
    server: found([...whileOpen, ...filesIn(join(home, 'server'))]),
    store: found(filesIn(join(home, 'store'))),
    redis: found(messages.flat().map((message) => Buffer.from(message))),
  };
}

test('without keys, the markers are in the database, the store and Redis', async () => {
  expect(await exercise(join(root, 'plain'), [])).toEqual({
    server: expect.arrayContaining(SOURCES.filter((source) => source !== 'large')),
    store: expect.arrayContaining(['large', 'thread']),
    redis: ['streamed'],
  });
});

test('with keys, they are in none of them', async () => {
  expect(await exercise(join(root, 'sealed'), [oldKey])).toEqual({ server: [], store: [], redis: [] });
});

describe('a run that is under way', () => {
  const large = 'x'.repeat(100_000);
  let payments: number;
  beforeEach(() => (payments = 0));
  const saga = workflow({ name: 'saga' })
    .step('load', { effect: 'idempotent', run: () => large })
    .human('review', { answer: z.boolean() })
    .step('pay', { effect: 'once', run: ({ load }) => `${load}${++payments}` });

  async function untilReview(encryptionKeys: string[]) {
    const app = await harness.serve([saga], { encryptionKeys });
    const handle = await app.start(saga, null);
    const [pending] = await pendingOf(handle);
    await app.close();
    return { id: handle.id, review: pending.id as string };
  }
  const historyText = async (app: App, id: string) =>
    JSON.stringify(await backendOf(app).client.workflow.getHandle(id).fetchHistory());

  test.each([
    ['a rotation of keys', [oldKey], [newKey, oldKey]],
    ['encryption being switched on', [], [newKey]],
  ])('outlives %s', async (_, before, after) => {
    const { id, review } = await untilReview(before);
    const app = await harness.serve([saga], { encryptionKeys: after });
    await app.get(id).answer(review, true);

    expect(await app.get(id).result()).toMatchObject({ status: 'completed', output: `${large}1` });
    const stale = await harness.connect({ encryptionKeys: [oldKey] });
    await expect(stale.get(id).result()).rejects.toThrow(/not in PERDURE_ENCRYPTION_KEYS/);
  });

  test('is closed to a client without the key, which is told why', async () => {
    const { id, review } = await untilReview([oldKey]);
    const keyless = await harness.connect();
    const handle = keyless.get(id);
    const refusal = { code: 'invalid_config', message: expect.stringContaining('PERDURE_ENCRYPTION_KEYS') };
    await expect(handle.status()).rejects.toMatchObject(refusal);
    await expect(handle.answer(review, true)).rejects.toMatchObject(refusal);
    await expect(handle.events()[Symbol.asyncIterator]().next()).rejects.toMatchObject(refusal);
    await pendingOf(await harness.connect({ encryptionKeys: [oldKey] }));
    await expect(keyless.pending()).rejects.toMatchObject(refusal);
  });

  test('waits out a worker without the key', async () => {
    const client = await harness.connect({ encryptionKeys: [oldKey] });
    const keyless = await harness.serve([saga]);
    const handle = await client.start(saga, null);
    await eventually(async () => (await historyText(client, handle.id)).includes('Set PERDURE_ENCRYPTION_KEYS'));
    await keyless.close();
    await harness.serve([saga], { encryptionKeys: [oldKey] });
    await handle.answer((await pendingOf(handle))[0].id, true);

    expect(await handle.result()).toMatchObject({ status: 'completed', output: `${large}1` });
  });

  test('loses no `once` step to a worker without the key', async () => {
    const { id, review } = await untilReview([oldKey]);
    const workflowsOnly = await harness.serve([saga], {
      encryptionKeys: [oldKey],
      worker: { enableNonLocalActivities: false },
    });
    const keyless = await harness.serve([saga], { worker: { workflowBundle: undefined } });
    const handle = workflowsOnly.get(id);
    await handle.answer(review, true);
    expect(await eventually(async () => (await handle.status()).blocked)).toContain('PERDURE_ENCRYPTION_KEYS');
    await keyless.close();
    await harness.serve([saga], { encryptionKeys: [oldKey] });

    expect(await handle.result()).toMatchObject({ status: 'completed', output: `${large}1` });
  });
});
