import { execFile } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { promisify } from 'node:util';
import { Client, Connection } from '@temporalio/client';
import { agent, tool } from 'perdure';
import { z } from 'zod';
import { findTemporalCli } from '../../src/server';
import { historyOf, latch, useHarness } from '../support/harness';

const harness = useHarness();
const add = tool({
  name: 'add',
  description: 'Adds.',
  input: z.object({ a: z.number(), b: z.number() }),
  effect: 'read',
  run: ({ a, b }) => ({ sum: a + b }),
});

test.each(['openai:gpt-5.6-luna', 'anthropic:claude-haiku-5-5', 'groq:llama'])(
  'a tool loop on %s gives the whole result',
  async (model) => {
    const usage = { inputTokens: 100, outputTokens: 10 };
    harness.provider.respond(({ turn, last }) =>
      turn === 0
        ? { calls: [{ name: 'add', input: { a: 1, b: 2 }, id: 'call_a' }], usage }
        : { text: `It is ${last}`, usage },
    );
    const sums = agent({ name: 'sums', model, instructions: 'Do sums.', tools: [add] });
    const app = await harness.serve([sums], { prices: { [model]: { input: 1, output: 10 } } });

    const tokensUsed = {
      inputTokens: 200,
      outputTokens: 20,
      cacheReadTokens: 0,
      cacheWriteTokens: 0,
      reasoningTokens: 0,
    };
    expect(await app.run(sums, 'What is 1 + 2?')).toStrictEqual({
      success: true,
      output: 'It is {"sum":3}',
      text: 'It is {"sum":3}',
      structured: null,
      error: null,
      errorCode: null,
      toolCallsMade: 1,
      toolCallResults: [
        {
          toolName: 'add',
          toolCallId: 'call_a',
          input: { a: 1, b: 2 },
          output: { sum: 3 },
          isError: false,
          durationMs: expect.any(Number),
        },
      ],
      tokensUsed,
      usageComplete: true,
      estimatedCostUsd: expect.closeTo(0.0004, 8),
      usageByModel: { [model]: { calls: 2, tokensUsed, estimatedCostUsd: expect.closeTo(0.0004, 8) } },
      modelName: model,
      goalMet: null,
      verdicts: [],
    });
    expect(harness.provider.requests[0].instructions).toBe('Do sums.');
  },
);

test("a turn's calls overlap, and are recorded in dispatch order", async () => {
  const second = latch();
  const meet = tool({
    name: 'meet',
    description: '',
    input: z.object({ first: z.boolean() }),
    effect: 'once',
    run: async ({ first }) => (first ? second.opened.then(() => 'first') : (second.open(), 'second')),
  });
  harness.provider.respond(({ turn }) =>
    turn === 0 ? { calls: [true, false].map((first) => ({ name: 'meet', input: { first } })) } : 'Done',
  );
  const host = agent({ name: 'host', model: 'openai:m', tools: [meet] });
  const result = await (await harness.serve([host])).run(host, 'Go');
  expect(result.toolCallResults.map(({ output }) => output)).toEqual(['first', 'second']);
  expect(result.estimatedCostUsd).toBeNull();
});

test('invalid arguments, an unknown tool and a thrown error each go to the model, and only the last was executed', async () => {
  const fails = tool({
    name: 'fails',
    description: '',
    input: z.object({}),
    effect: 'read',
    run: () => Promise.reject(new Error('Out of stock')),
  });
  const calls = [
    { name: 'add', input: { a: 'one' } },
    { name: 'constructor', input: {} },
    { name: 'fails', input: {} },
  ];
  harness.provider.respond(({ turn }) => (turn === 0 ? { calls } : 'Sorry'));
  const clerk = agent({ name: 'clerk', model: 'anthropic:m', tools: [add, fails] });
  const result = await (await harness.serve([clerk])).run(clerk, 'Go');

  expect(harness.provider.requests[1].toolResults).toEqual([
    { isError: true, text: expect.stringMatching(/invalid.*a: .*b: /) },
    { isError: true, text: expect.stringContaining('no tool named "constructor"') },
    { isError: true, text: 'Out of stock' },
  ]);
  expect(result).toMatchObject({
    success: true,
    toolCallsMade: 3,
    toolCallResults: [{ toolName: 'fails', isError: true }],
  });
});

test('instructions run once with the input and context, and the model never sees the context', async () => {
  const instructions = jest.fn(async (input, context) => `Help ${context.name} with: ${input}`);
  const whoami = tool({
    name: 'whoami',
    description: '',
    input: z.object({}),
    effect: 'read',
    run: (_input, { context }) => context.secret === 's3cret',
  });
  harness.provider.respond(({ turn, last }) => (turn === 0 ? { calls: [{ name: 'whoami', input: {} }] } : last));
  const helper = agent({ name: 'helper', model: 'openai:m', instructions, tools: [whoami] });
  const result = await (
    await harness.serve([helper])
  ).run(helper, 'taxes', { context: { name: 'A', secret: 's3cret' } });
  expect(result.output).toBe('true');
  expect(instructions).toHaveBeenCalledTimes(1);
  expect(harness.provider.requests[1].instructions).toBe('Help A with: taxes');
  expect(JSON.stringify(harness.provider.requests.map(({ body }) => body))).not.toContain('s3cret');
});

test('images and PDFs reach the provider', async () => {
  harness.provider.respond(() => 'A dot');
  const eyes = agent({ name: 'eyes', model: 'anthropic:m' });
  const data = randomBytes(60_000).toString('base64');
  const input = [
    { type: 'text', text: 'What is this?' },
    { type: 'image', mediaType: 'image/png', data },
    { type: 'file', mediaType: 'application/pdf', data: 'JVBERi0=' },
  ] as const;
  expect((await (await harness.serve([eyes])).run(eyes, [...input])).output).toBe('A dot');
  expect(harness.provider.requests[0].body.messages[0].content).toMatchObject([
    { type: 'text' },
    { type: 'image', source: { data } },
    { type: 'document' },
  ]);
});

test('starting an id again attaches to the first run, also from a client with no worker', async () => {
  harness.provider.respond(({ prompt }) => `Re: ${prompt}`);
  const echo = agent({ name: 'echo', model: 'openai:m' });
  const other = agent({ name: 'other', model: 'openai:m' });
  const app = await harness.serve([echo, other]);
  const id = harness.queue.taskQueue;
  const first = await app.run(echo, 'one', { id });
  const client = await harness.connect();

  expect(await client.run('echo', 'two', { id })).toEqual(first);
  expect(await client.get(id).result()).toEqual(first);
  expect(await client.get(id).status()).toMatchObject({
    id,
    name: 'echo',
    kind: 'agent',
    status: 'completed',
    turn: 1,
  });
  expect(harness.provider.requests).toHaveLength(1);
  await expect(app.run(other, 'x', { id })).rejects.toMatchObject({ code: 'conflict' });
  await expect(client.get('nothing').result()).rejects.toMatchObject({ code: 'not_found' });
  await expect(client.get('nothing').cancel()).rejects.toMatchObject({ code: 'not_found' });
});

describe('with turns of 4 KB', () => {
  const page = tool({
    name: 'page',
    description: 'Reads a page.',
    input: z.object({ n: z.number() }),
    effect: 'once',
    run: () => randomBytes(2048).toString('hex'),
  });
  const reader = agent({
    name: 'reader',
    model: 'openai:m',
    tools: [page],
    maxToolIterations: 100,
    contextWindow: 1_000_000,
  });
  beforeEach(() =>
    harness.provider.respond(({ turn, prompt }) =>
      turn < Number(prompt) ? { calls: [{ name: 'page', input: { n: turn } }] } : 'Read',
    ),
  );

  test('50 of them leave at most 590 KB of history', async () => {
    const app = await harness.serve([reader]);
    const handle = await app.start(reader, '50');
    expect((await handle.result()).toolCallResults).toHaveLength(50);
    const { bytes } = await historyOf(app, handle.id);
    expect(bytes).toBeGreaterThan(50 * 4096);
    expect(bytes).toBeLessThanOrEqual(590_000);
  });

  test("a plain client and Temporal's command each start 100 of them and read the whole result", async () => {
    await harness.serve([reader]);
    const { address, taskQueue } = harness.queue;
    const connection = await Connection.connect({ address });
    const flags = [
      '--address',
      address,
      '--task-queue',
      taskQueue,
      '--type',
      'reader',
      '--input',
      '"100"',
      '--output',
      'json',
    ];
    const [plain, { stdout }] = await Promise.all([
      new Client({ connection }).workflow.execute('reader', { taskQueue, workflowId: taskQueue, args: ['100'] }),
      promisify(execFile)(await findTemporalCli(), ['workflow', 'execute', ...flags], { maxBuffer: 1e8 }),
    ]).finally(() => connection.close());

    for (const result of [plain, JSON.parse(stdout).result]) {
      expect(result).toMatchObject({ success: true, output: 'Read', toolCallsMade: 100 });
      expect(result.toolCallResults.map(({ output }) => output.length)).toEqual(Array(100).fill(4096));
    }
  });
});

test("a run's own schema accepts on the worker what it accepts in the client", async () => {
  const output = z.object({
    code: z.string().regex(/^[a-z]{2}\d+$/i),
    name: z.string().regex(/^\p{L}+$/u),
    mood: z.emoji(),
    id: z.guid(),
  });
  const answer = { code: 'AB12', name: 'Zoë', mood: '😀', id: '11111111-1111-1111-1111-111111111111' };
  const plain = agent({ name: 'plain', model: 'anthropic:m' });
  harness.provider.respond(() => JSON.stringify(answer));
  expect(await (await harness.serve([plain])).run(plain, 'Go', { output })).toMatchObject({ output: answer });
});
