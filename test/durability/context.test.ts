import { agent, tool } from 'perdure';
import { z } from 'zod';
import { collect, useHarness } from '../support/harness';

const harness = useHarness({ contextWindow: 20_000 });
const isSummary = ({ instructions }) => instructions.startsWith('You summarise');
const page = tool({
  name: 'page',
  description: '',
  input: z.object({ n: z.number() }),
  effect: 'read',
  run: ({ n }) => `#${n} ${'x'.repeat(1000)}`,
});

test('the model sees a bounded excerpt of a huge result, and can page through and search the rest', async () => {
  const text = `${'a'.repeat(100_000)}NEEDLE${'b'.repeat(100_000)}END`;
  const dump = tool({ name: 'dump', description: '', input: z.object({}), effect: 'read', run: () => text });
  const reader = agent({ name: 'reader', model: 'anthropic:m', tools: [dump], contextWindow: 20_000 });
  harness.provider.respond((request) => {
    if (isSummary(request)) return 'Reading';
    if (request.turn === 0) return { reasoning: 'Hm', calls: [{ name: 'dump', input: {} }] };
    if (request.turn > 1) return 'Done';
    const input = JSON.parse(/call perdure_read with (\{.*\})/.exec(request.last)![1]);
    return {
      reasoning: 'More',
      calls: [
        { name: 'perdure_read', input: { ...input, search: 'NEEDLE' } },
        { name: 'perdure_read', input: { ...input, offset: 200_000 } },
      ],
    };
  });
  const result = await (await harness.serve([reader])).run(reader, 'Go');

  const [first, second] = harness.provider.requests;
  expect([first.tools, second.tools]).toEqual([['dump'], ['dump', 'perdure_read']]);
  expect(second.last.length).toBeLessThan(30_000);
  expect(second.last).toContain(`of its ${text.length} characters`);
  expect(result.toolCallResults.map(({ output }) => output)).toEqual([
    text,
    expect.stringContaining('aNEEDLEb'),
    expect.stringMatching(/END[^]*This is the end/),
  ]);
});

describe.each(['anthropic:m', 'openai:m', 'deepseek:m'])('on %s, with turns of ten calls', (model) => {
  test.each([
    ['the window fills', 20_000],
    ['the provider reports overflow', 1_000_000],
  ])('older turns are summarised when %s, and calls stay with their results', async (_when, contextWindow) => {
    let turns = 0;
    harness.provider.respond((request) => {
      if (isSummary(request)) return 'Pages were read.';
      return turns++ < 14
        ? {
            reasoning: 'Next',
            calls: Array.from({ length: 10 }, (_, n) => ({ name: 'page', input: { n: turns * 10 + n } })),
          }
        : 'Done';
    });
    const reader = agent({ name: 'reader', model, tools: [page], maxToolIterations: 20, contextWindow });
    const stream = (await harness.serve([reader])).stream(reader, 'Read the book');
    const events = await collect(stream);

    expect(await stream.result()).toMatchObject({
      output: 'Done',
      toolCallsMade: 140,
      tokensUsed: harness.provider.billed,
    });
    expect(events.some(({ type }) => type === 'compaction')).toBe(true);
    const last = harness.provider.requests.at(-1)!;
    expect(last.prompt).toMatch(/Read the book[^]*Pages were read/);
    expect(last.toolResults.length % 10).toBe(0);
    expect(last.toolResults.length).toBeLessThan(140);
    const rejections = harness.rejections();
    expect(rejections.length > 0).toBe(contextWindow > 20_000);
    for (const rejection of rejections) expect(JSON.stringify(rejection)).toMatch(/too long|context/i);
  });
});

test('an input that the provider refuses for its size is cut, with the way to read on', async () => {
  harness.provider.respond(({ tools, prompt }) => `${tools.join()} ${/This was cut/.test(prompt)}`);
  const reader = agent({ name: 'reader', model: 'anthropic:m' });
  expect((await (await harness.serve([reader])).run(reader, 'word '.repeat(2_000_000))).output).toBe(
    'perdure_read true',
  );
  expect(harness.rejections().length).toBeGreaterThan(0);
});

test('instructions that cannot fit end the run with context_overflow', async () => {
  const wordy = agent({ name: 'wordy', model: 'openai:m', instructions: 'rule '.repeat(50_000) });
  expect((await (await harness.serve([wordy])).run(wordy, 'Hi')).errorCode).toBe('context_overflow');
  expect(harness.rejections()).toHaveLength(1);
});
