import { randomBytes } from 'node:crypto';
import { readdirSync, statSync } from 'node:fs';
import path from 'node:path';
import { agent, tool } from 'perdure';
import { z } from 'zod';
import { backendOf } from '../../src/client/app';
import { collect, historyOf, useHarness } from '../support/harness';

const harness = useHarness();
const KB = 1000;
const MB = 1000 * KB;
const hex = (size: number) => randomBytes(size / 2).toString('hex');
const fetch = tool({
  name: 'fetch',
  description: '',
  input: z.object({ n: z.number(), size: z.number(), note: z.string().optional() }),
  effect: 'once',
  run: ({ n, size }) => `#${n} ${hex(size)}`.slice(0, size),
});
const reader = agent({ name: 'reader', model: 'anthropic:m', tools: [fetch], maxToolIterations: 1000 });
const isSummary = ({ instructions }) => instructions.startsWith('You summarise');
const oneTurn = (count: number, size: number, noteSize = 0) =>
  harness.provider.respond((request) => {
    if (isSummary(request)) return 'All was fetched.';
    if (harness.provider.requests.length > 1) return 'Done';
    return {
      calls: Array.from({ length: count }, (_, n) => ({ name: 'fetch', input: { n, size, note: hex(noteSize) } })),
    };
  });
const manyTurns = (count: number, size: number) =>
  harness.provider.respond((request) => {
    harness.provider.requests.length = 0;
    if (isSummary(request)) return 'Some pages were fetched.';
    const n = request.toolResults.length > 0 ? Number(/^#(\d+)/.exec(request.last)![1]) + 1 : 0;
    return n < count ? { reasoning: 'Next', calls: [{ name: 'fetch', input: { n, size } }] } : 'Done';
  });
const sizes = ({ toolCallResults }) => toolCallResults.map(({ output }) => output.length);
const storedBytes = () =>
  readdirSync(harness.queue.store, { recursive: true, encoding: 'utf8' })
    .map((file) => statSync(path.join(harness.queue.store, file)))
    .reduce((sum, stats) => sum + (stats.isFile() ? stats.size : 0), 0);

test.each([
  [3, 800 * KB, 0],
  [1, 50 * MB, 0],
  [60, 10, 100 * KB],
  [300, 200 * KB, 0],
])(
  '%i calls in one turn, with results of %i and arguments of %i bytes, finish with whole records',
  async (count, size, noteSize) => {
    oneTurn(count, size, noteSize);
    const result = await (await harness.serve([reader])).run(reader, 'Go');
    expect(result).toMatchObject({ success: true, output: 'Done' });
    expect(sizes(result)).toEqual(Array(count).fill(size));
    expect(result.toolCallResults.map(({ input }: any) => [input.n, input.note.length])).toEqual(
      Array.from({ length: count }, (_, n) => [n, noteSize]),
    );
  },
);

test('an input of 10 MB reaches a model that takes it', async () => {
  harness.provider.respond(({ prompt }) => String(prompt.length));
  expect((await (await harness.serve([reader])).run(reader, hex(10 * MB))).output).toBe('10000000');
});

test('250 turns of 40 KB finish, with storage linear in the content', async () => {
  manyTurns(250, 40 * KB);
  const app = await harness.serve([reader]);
  const handle = await app.start(reader, 'Go');
  expect(sizes(await handle.result())).toEqual(Array(250).fill(40 * KB));
  const history = await historyOf(app, handle.id);
  expect(history.executions).toBeGreaterThan(1);
  expect(history.bytes + storedBytes()).toBeLessThan(2.5 * 250 * 40 * KB);
}, 180_000);

test('a plain client gets a bounded result that says which fields are references, and inline ones where they fit', async () => {
  const { client } = backendOf(await harness.serve([reader]));
  const execute = (workflowId: string) =>
    client.workflow.execute('reader', { taskQueue: harness.queue.taskQueue, workflowId, args: ['Go'] });
  oneTurn(3, 800 * KB);
  expect(await execute(`${harness.queue.taskQueue}-large`)).toMatchObject({
    output: 'Done',
    overflow: ['toolCallResults'],
    toolCallResults: { $refs: [{ $ref: expect.any(String) }] },
  });
  harness.provider.reset();
  oneTurn(3, 100 * KB);
  expect(sizes(await execute(`${harness.queue.taskQueue}-small`))).toEqual(Array(3).fill(100 * KB));
});

test('continue-as-new is unseen: one handle, the whole result, every event once', async () => {
  manyTurns(20, 100);
  const app = await harness.serve([reader], { historyEvents: 40 });
  const stream = app.stream(reader, 'Go');
  const events = await collect(stream);
  expect(sizes(await stream.result())).toEqual(Array(20).fill(100));
  expect(
    events
      .filter((event) => event.type === 'tool_result')
      .map(({ output }) => parseInt(String(output as string).slice(1))),
  ).toEqual([...Array(20).keys()]);
  expect((await historyOf(app, (await stream.handle()).id)).executions).toBeGreaterThan(5);
});

test('a worker whose caches hold nothing reads the journal by query', async () => {
  manyTurns(8, 20 * KB);
  const app = await harness.serve([reader], { cacheBytes: 1, historyEvents: 60 });
  expect(sizes(await app.run(reader, 'Go'))).toEqual(Array(8).fill(20 * KB));
});

test('more calls in a turn than the limit are refused, and none runs', async () => {
  oneTurn(1001, 10);
  const result = await (await harness.serve([reader])).run(reader, 'Go');
  expect(result).toMatchObject({
    errorCode: 'too_large',
    error: expect.stringContaining('1000'),
    toolCallResults: [],
    tokensUsed: harness.provider.billed,
  });
});

describe('with no store', () => {
  const tooLarge = { success: false, errorCode: 'too_large', error: expect.stringContaining('PERDURE_STORE') };

  test('a result of 50 MB and an input of 10 MB fail with too_large', async () => {
    oneTurn(1, 50 * MB);
    const app = await harness.serve([reader], { store: false });
    expect(await app.run(reader, 'Go')).toMatchObject({ ...tooLarge, toolCallResults: [{ isError: true }] });
    expect(await app.run(reader, hex(10 * MB))).toMatchObject(tooLarge);
    expect(harness.provider.requests).toHaveLength(1);
  });

  test("what fits Temporal's limits works, also across continue-as-new", async () => {
    const app = await harness.serve([reader], { store: false, historyEvents: 40 });
    oneTurn(3, 800 * KB);
    expect(sizes(await app.run(reader, 'Go'))).toEqual(Array(3).fill(800 * KB));
    manyTurns(10, 40 * KB);
    const handle = await app.start(reader, 'Go');
    expect(sizes(await handle.result())).toEqual(Array(10).fill(40 * KB));
    expect((await historyOf(app, handle.id)).executions).toBeGreaterThan(1);
  });

  test('a run that would fill its history ends with a result instead of being terminated', async () => {
    oneTurn(60, 1.5 * MB);
    const { client } = backendOf(await harness.serve([reader], { store: false }));
    const { taskQueue } = harness.queue;
    expect(await client.workflow.execute('reader', { taskQueue, workflowId: taskQueue, args: ['Go'] })).toMatchObject(
      tooLarge,
    );
  }, 120_000);
});
