import { agent, tool } from 'perdure';
import { z } from 'zod';
import { collect, eventually, historyOf, pendingOf, useHarness } from '../support/harness';

const harness = useHarness();
const paid = jest.fn(({ sum }) => `paid ${sum}`);
const pay = (options = {}) =>
  tool({
    name: 'pay',
    description: '',
    input: z.object({ sum: z.number().max(1000), note: z.string().optional() }),
    effect: 'once',
    approval: ({ sum }) => sum > 10,
    run: paid,
    ...options,
  });
const clerk = agent({ name: 'clerk', model: 'anthropic:m', tools: [pay()] });
const boss = agent({ name: 'boss', model: 'openai:m', tools: [clerk] });
const pays = (sums: number[], note?: string) =>
  harness.provider.respond(({ tools, turn, toolResults }) => {
    if (turn > 0) return toolResults.map(({ text }) => text).join(' | ');
    return {
      calls:
        tools[0] === 'clerk'
          ? [{ name: 'clerk', input: { input: 'Pay' } }]
          : sums.map((sum) => ({ name: 'pay', input: { sum, note } })),
    };
  });
beforeEach(() => paid.mockClear());

test.each([
  ['at the top', clerk, {}],
  ['inside a sub-agent', boss, {}],
  ['inside a sub-agent, across continue-as-new', boss, { historyEvents: 3 }],
])('each call is decided on its own, once, %s', async (_where, top, options) => {
  pays([100, 200, 1]);
  const app = await harness.serve([top], options);
  const handle = await app.start(top, 'Go');
  const [a, b] = await pendingOf(handle, 2);
  expect([a, b]).toMatchObject([{ kind: 'approval', toolName: 'pay', input: { sum: 100 } }, { input: { sum: 200 } }]);
  await eventually(() => paid.mock.calls.length === 1);
  expect((await handle.status()).status).toBe('waiting');
  // One read, since the listing has a run twice or not at all while it continues as new.
  const listed = await eventually(async () => {
    const items = await app.pending();
    return items.length === 2 && items[0].id !== items[1].id && items;
  });
  expect(listed).toMatchObject([{ rootId: handle.id }, { rootId: handle.id }]);
  expect(await eventually(async () => (await app.list({ status: 'waiting' }))[0])).toMatchObject({ id: handle.id });

  await Promise.all([handle.approve(b.id, { by: 'u1' }), handle.approve(b.id, { by: 'u1' })]);
  await expect(handle.reject(b.id)).rejects.toMatchObject({
    code: 'conflict',
    message: expect.stringContaining('already approved by u1'),
  });
  expect(await handle.pending()).toEqual([a]);
  await handle.reject(a.id, 'Too much');
  const result = await handle.result();
  await handle.approve(b.id);

  expect(result.output).toBe('The call was rejected by a person: Too much | paid 200 | paid 1');
  expect(paid.mock.calls.map(([{ sum }]) => sum)).toEqual([1, 200]);
  expect((await collect(handle.events())).filter(({ type }) => type === 'decision')).toMatchObject([
    { id: b.id, action: 'approve', by: 'u1' },
    { id: a.id, action: 'reject' },
  ]);
  expect((await historyOf(app, a.runId)).executions > 1).toBe('historyEvents' in options);
  await expect(handle.approve('0123')).rejects.toMatchObject({ code: 'not_found' });
});

test('edited arguments are validated again, and are the ones that run and are recorded', async () => {
  pays([100]);
  const handle = await (await harness.serve([clerk])).start(clerk, 'Go');
  const [item] = await pendingOf(handle);
  await expect(handle.approve(item.id, { input: { sum: 5000 } })).rejects.toMatchObject({
    code: 'invalid_input',
    message: expect.stringContaining('sum: '),
  });
  await handle.approve(item.id, { input: { sum: 50 } });
  expect((await handle.result()).toolCallResults).toMatchObject([{ input: { sum: 50 }, output: 'paid 50' }]);
  await expect(handle.approve(item.id)).rejects.toMatchObject({ code: 'conflict' });
});

test('an approval that times out is a rejection', async () => {
  pays([100]);
  const hasty = agent({ name: 'hasty', model: 'openai:m', tools: [pay({ approvalTimeout: 100 })] });
  expect(await (await harness.serve([hasty])).run(hasty, 'Go')).toMatchObject({
    output: expect.stringContaining('nobody approved it in time'),
    toolCallResults: [],
  });
  expect(paid).not.toHaveBeenCalled();
});

test('many calls with large arguments are all listed whole', async () => {
  const note = 'n'.repeat(5000);
  pays(
    Array.from({ length: 120 }, (_, n) => 100 + n),
    note,
  );
  const handle = await (await harness.serve([clerk])).start(clerk, 'Go');
  const items = await pendingOf(handle, 120);
  expect(items.every(({ input }) => input.note === note)).toBe(true);
  await handle.approve(items[7].id);
  await eventually(() => paid.mock.calls.length === 1);
  await handle.cancel();
  expect(await handle.result()).toMatchObject({
    errorCode: 'cancelled',
    toolCallsMade: 120,
    toolCallResults: [{ input: items[7].input }],
  });
});

test('waiting runs hold no slot, and are listed with no worker at all', async () => {
  pays([100]);
  const app = await harness.serve([clerk], { worker: { maxConcurrentActivityTaskExecutions: 2 } });
  await Promise.all(Array.from({ length: 12 }, (_, n) => app.start(clerk, 'Go', { metadata: { even: n % 2 === 0 } })));
  await eventually(async () => (await app.pending()).length === 12);
  await app.close();

  const client = await harness.connect();
  expect(await client.pending({ metadata: { even: true } })).toHaveLength(6);
  const first = await client.list({ limit: 7 });
  const second = await client.list({ after: first.at(-1)!.cursor });
  expect(new Set([...first, ...second].map(({ id, status }) => status === 'waiting' && id)).size).toBe(12);
  expect(second).toHaveLength(5);
  expect(await client.list({ name: "clerk' OR WorkflowType != '" })).toEqual([]);
});
