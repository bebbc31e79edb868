import fc from 'fast-check';
import { type Agent, agent, tool, workflow } from 'perdure';
import { testApp } from 'perdure/testing';
import { z } from 'zod';
import { backendOf } from '../../src/client/app';
import { latch, pendingOf, untilAborted, useHarness } from '../support/harness';

const harness = useHarness();
const ticked = jest.fn(({ n }) => n);
const tick = tool({ name: 'tick', description: '', input: z.object({ n: z.number() }), effect: 'once', run: ticked });
const helper = agent({
  name: 'helper',
  description: 'Helps.',
  model: 'openai:helper',
  tools: [tick],
  maxToolIterations: 100,
});
const boss = (options = {}) => agent({ name: 'boss', model: 'anthropic:boss', tools: [helper], ...options });
const delegate = (count: number) => ({
  calls: Array.from({ length: count }, (_, n) => ({ name: 'helper', input: { input: `task ${n}` } })),
});
const using = (tokens: number) => ({ inputTokens: tokens, outputTokens: 0 });
beforeEach(() => ticked.mockClear());

test('sub-agents and a workflow run as children at once, with the context passed along', async () => {
  const both = latch();
  let arrived = 0;
  const lookup = workflow({ name: 'lookup', input: z.object({ id: z.number() }) }).output(({ input, context }) => [
    input.id,
    context.user,
  ]);
  harness.provider.respond(async ({ model, turn, prompt, toolResults }) => {
    if (model === 'boss')
      return turn === 0
        ? { calls: [...delegate(2).calls, { name: 'lookup', input: { id: 7 } }, { name: 'lookup', input: {} }] }
        : toolResults.map(({ text }) => text).join(' | ');
    if (++arrived === 2) both.open();
    await both.opened;
    return prompt === 'task 0' ? 'zero' : { text: '', stop: 'refusal' };
  });
  const top = boss({ tools: [helper, lookup] });
  const result = await (await harness.serve([top])).run(top, 'Go', { context: { user: 'u1' } });
  expect(result.output).toMatch(/^zero \| helper failed \(refused\).* \| \[7,"u1"\] \| .*invalid/);
  expect(result).toMatchObject({
    toolCallsMade: 4,
    toolCallResults: [{ isError: false }, { isError: true }, { output: [7, 'u1'] }],
    tokensUsed: harness.provider.billed,
  });
});

test("a cancel reaches a sub-agent's tool, and its usage is in the result", async () => {
  const started = latch<AbortSignal>();
  ticked.mockImplementationOnce(((_input, { signal }) => (started.open(signal), untilAborted(signal))) as any);
  harness.provider.respond(({ model }) =>
    model === 'boss' ? delegate(1) : { calls: [{ name: 'tick', input: { n: 1 } }] },
  );
  const handle = await (await harness.serve([boss()])).start('boss', 'Go');
  const signal = await started.opened;
  await handle.cancel();
  expect(await handle.result()).toMatchObject({ errorCode: 'cancelled', tokensUsed: harness.provider.billed });
  expect(signal.aborted).toBe(true);
});

test('nesting past the limit is refused', async () => {
  let deepest: Agent = agent({ name: 'level11', model: 'openai:m' });
  for (let level = 10; level >= 0; level--)
    deepest = agent({ name: `level${level}`, model: 'openai:m', tools: [deepest] });
  harness.provider.respond(({ turn, tools, last }) =>
    turn === 0 ? { calls: [{ name: tools[0], input: { input: 'Deeper' } }] } : last,
  );
  expect((await (await harness.serve([deepest])).run(deepest, 'Go')).output).toContain(
    '"level11" would be nested more than 10 levels',
  );
});

test('a handoff passes the conversation on, and the answer still has the first schema', async () => {
  const billing: Agent = agent({
    name: 'billing',
    model: 'anthropic:billing',
    instructions: 'Bill',
    tools: [tick],
    handoffs: () => [triage],
  });
  const triage: Agent = agent({
    name: 'triage',
    model: 'anthropic:triage',
    output: z.object({ total: z.number() }),
    handoffs: [billing],
  });
  const replies = [
    { reasoning: 'Hm', calls: [{ name: 'transfer_to_billing', input: {} }] },
    { reasoning: 'So', calls: [{ name: 'tick', input: { n: 5 } }] },
    '{"total":5}',
  ];
  harness.provider.respond(({ turn }) => replies[turn]);
  expect(await (await harness.serve([triage])).run(triage, 'My bill?')).toMatchObject({
    output: { total: 5 },
    modelName: 'anthropic:billing',
  });
  expect(harness.provider.requests[1]).toMatchObject({
    instructions: 'Bill',
    prompt: 'My bill?',
    tools: ['tick', 'transfer_to_triage'],
  });
});

describe('a budget', () => {
  test('of 50 tokens counts the 110 that a sub-agent used, and the parent makes no further call', async () => {
    harness.provider.respond(({ model }) =>
      model === 'boss' ? { ...delegate(1), usage: using(10) } : { text: 'Done', usage: using(110) },
    );
    const result = await (await harness.serve([boss({ budget: { tokens: 50 } })])).run('boss', 'Go');
    expect(result).toMatchObject({
      errorCode: 'budget_exceeded',
      tokensUsed: { inputTokens: 120 },
      toolCallResults: [{ output: 'Done' }],
    });
    expect(harness.provider.requests).toHaveLength(2);
  });

  describe.each([{}, { historyEvents: 25 }])('shared by parallel children, with %j', (options) => {
    const endless = () =>
      harness.provider.respond(({ model, turn }) => ({
        ...(model === 'boss' ? delegate(3) : { calls: [{ name: 'tick', input: { n: turn } }] }),
        usage: using(10),
      }));

    test('is overshot by at most one call for each agent at work', async () => {
      endless();
      const top = workflow({ name: 'top', budget: { tokens: 100 } }).agent('lead', boss(), () => 'Go');
      const result = await (await harness.serve([top], options)).run(top, null);
      expect(result).toMatchObject({ error: { code: 'budget_exceeded' }, tokensUsed: harness.provider.billed });
      expect(result.tokensUsed.inputTokens).toBeGreaterThanOrEqual(100);
      expect(result.tokensUsed.inputTokens).toBeLessThan(100 + 3 * 10);
    });

    test('is exact for tool calls', async () => {
      endless();
      expect(
        await (await harness.serve([boss()], options)).run('boss', 'Go', { budget: { toolCalls: 10 } }),
      ).toMatchObject({ errorCode: 'budget_exceeded' });
      expect(ticked).toHaveBeenCalledTimes(10 - 3);
    });
  });

  test('in dollars stops the run, and fails before the first call if a model beneath has no price', async () => {
    harness.provider.respond(({ turn }) => ({
      calls: [{ name: 'tick', input: { n: turn } }],
      usage: using(1_000_000),
    }));
    const app = await harness.serve(
      [boss({ model: 'openai:helper', tools: [agent({ name: 'unpriced', model: 'openai:other' })] }), helper],
      { prices: { 'openai:helper': { input: 1, output: 1 } } },
    );
    expect(await app.run('boss', 'Go', { budget: { usd: 5 } })).toMatchObject({
      errorCode: 'provider_config',
      error: expect.stringContaining('openai:other has no known price'),
    });
    expect(harness.provider.requests).toHaveLength(0);
    expect(await app.run(helper, 'Go', { budget: { usd: 2.5 } })).toMatchObject({
      errorCode: 'budget_exceeded',
      estimatedCostUsd: 3,
    });
  });
});

test('over random trees of sub-agents, cascades, repairs and judges, tokensUsed is what the provider billed', async () => {
  const traits = {
    refusals: fc.nat(2),
    repairs: fc.nat(3),
    rounds: fc.nat(2),
    provider: fc.constantFrom('openai', 'anthropic', 'groq'),
  };
  const tree = (depth: number): fc.Arbitrary<any> =>
    fc.record({ ...traits, children: depth === 0 ? fc.constant([]) : fc.array(tree(depth - 1), { maxLength: 2 }) });
  const shapes = new Map<string, any>();
  const build = (shape: any): Agent => {
    const name = `agent${shapes.size}`;
    shapes.set(name, { ...shape, judged: 0 });
    return agent({
      name,
      model: [...Array(shape.refusals).fill('openai:refuser'), `${shape.provider}:${name}`],
      tools: shape.children.map(build),
      output: z.object({ ok: z.boolean() }),
      goal: shape.rounds > 0 ? { objective: name, judge: 'anthropic:judge' } : undefined,
    });
  };
  const tops = fc.sample(tree(2), { seed: 6, numRuns: 12 }).map(build);
  harness.provider.respond(({ model, prompt, turn, tools }) => {
    const usage = {
      inputTokens: 100 + prompt.length,
      outputTokens: 20 + turn,
      cacheReadTokens: 30,
      reasoningTokens: 5,
    };
    if (model === 'refuser') return { text: 'No', stop: 'refusal', usage };
    const shape = shapes.get(model === 'judge' ? /agent\d+/.exec(prompt)![0] : model);
    if (model === 'judge')
      return { text: JSON.stringify({ met: ++shape.judged >= shape.rounds, reason: 'So' }), usage };
    if (turn === 0 && tools.length > 0)
      return { calls: tools.map((name) => ({ name, input: { input: 'Help' } })), usage };
    return { text: shape.repairs-- > 0 ? 'Not JSON' : '{"ok":true}', usage };
  });
  const app = await harness.serve(tops, { historyEvents: 40 });
  for (const top of tops) {
    const before = { ...harness.provider.billed };
    const { tokensUsed, usageComplete } = await app.run(top, 'Go');
    expect(tokensUsed).toEqual(
      Object.fromEntries(Object.entries(harness.provider.billed).map(([key, total]) => [key, total - before[key]])),
    );
    expect(usageComplete).toBe(true);
  }
  expect(shapes.size).toBeGreaterThan(25);
});

test.each([
  ['lives', false, { status: 'completed' }, 1],
  ['was terminated', true, { status: 'cancelled', error: { message: expect.stringContaining('is over') } }, 0],
])('a grandchild that is answered late asks whether the top run %s', async (_, terminate, ending, payments) => {
  const paying = workflow({ name: 'paying' })
    .human('review', { answer: z.boolean() })
    .map(
      'parts',
      () => [1, 2, 3],
      (each) => each.step('pay', { effect: 'once', run: ({ item }) => ticked({ n: item }) }),
    );
  const middle = workflow({ name: 'middle' }).workflow('paying', paying, () => null);
  const top = workflow({ name: 'top' }).workflow('middle', middle, () => null);
  const app = await testApp({ address: harness.queue.address, definitions: [top] });
  try {
    const handle = await app.start(top, null);
    const [item] = await pendingOf(handle);
    await app.advance('1m');
    if (terminate) await backendOf(app).client.workflow.getHandle(handle.id).terminate();
    await app.get(item.runId).answer(item.id, true);

    expect(await app.get(item.runId).result()).toMatchObject(ending);
    expect(ticked).toHaveBeenCalledTimes(3 * payments);
  } finally {
    await app.close();
  }
});

test('a call whose outcome is unknown is refused to the next sub-agent too', async () => {
  const run = jest.fn((_input, { signal }) => untilAborted(signal));
  const pay = tool({ name: 'pay', description: '', input: z.object({}), effect: 'once', timeout: 50, run });
  const top = boss({ tools: [agent({ name: 'helper', model: 'openai:helper', tools: [pay] })] });
  harness.provider.respond(({ model, turn, last }) => {
    if (model === 'boss') return turn < 2 ? delegate(1) : last;
    return turn === 0 ? { calls: [{ name: 'pay', input: {} }] } : last;
  });
  expect((await (await harness.serve([top])).run(top, 'Go')).text).toContain('it must not happen twice');
  expect(run).toHaveBeenCalledTimes(1);
});

test('an agent is told of the undos that failed in a workflow that it called', async () => {
  const fail = (message: string) => () => Promise.reject(new Error(message));
  const order = workflow({ name: 'order', input: z.object({}) })
    .step('charge', { effect: 'once', run: () => 1, undo: fail('The bank is down.') })
    .step('ship', { effect: 'once', run: fail('No stock.') });
  const top = boss({ tools: [order] });
  harness.provider.respond(({ turn, last }) => (turn === 0 ? { calls: [{ name: 'order', input: {} }] } : last));
  const { text } = await (await harness.serve([top])).run(top, 'Go');
  expect(text).toMatch(/No stock\.\nUndoing charge failed: The bank is down\./);
});

test("a run fails when its budget of tool calls has refused a sub-agent's call", async () => {
  const top = boss({ budget: { toolCalls: 2 } });
  harness.provider.respond(({ model, turn }) => {
    if (model === 'boss') return turn === 0 ? delegate(1) : 'All done.';
    return { calls: [{ name: 'tick', input: { n: turn } }] };
  });
  expect(await (await harness.serve([top])).run(top, 'Go')).toMatchObject({ errorCode: 'budget_exceeded' });
  expect(ticked).toHaveBeenCalledTimes(1);
});
