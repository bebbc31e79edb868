import { randomUUID } from 'node:crypto';
import { agent, tool, workflow } from 'perdure';
import { z } from 'zod';
import { eventually, pendingOf, useHarness } from '../support/harness';

const harness = useHarness();
const refund = (options: object = {}) =>
  tool({
    name: 'refund',
    description: '',
    input: z.object({ order: z.number() }),
    effect: 'once',
    approval: true,
    run: () => 'refunded',
    ...options,
  });
const desk = (options: object) => agent({ name: 'desk', model: 'anthropic:m', instructions: 'Old', ...options });
const blocked = (handle) => eventually(async () => (await handle.status()).blocked);

/** Runs a definition until it waits for a person, and stops its worker. */
async function waitingRun(definition, input: unknown = 'Go') {
  harness.provider.respond(({ turn, last }) =>
    turn === 0 ? { reasoning: 'Hm', calls: [{ name: 'refund', input: { order: 7 } }] } : last,
  );
  const old = await harness.serve([definition]);
  const handle = (await harness.connect()).get<any>((await old.start(definition, input)).id);
  const [item] = await pendingOf(handle);
  await old.close();
  return { handle, item };
}

test('a run that waits through a deploy of a new prompt and a new tool resumes with its own plan', async () => {
  const { handle, item } = await waitingRun(desk({ tools: [refund()] }));
  await harness.serve([desk({ instructions: 'New', tools: [refund({ name: 'other' }), refund()] })]);
  await handle.approve(item.id);
  expect((await handle.result()).output).toBe('refunded');
  expect(harness.provider.requests[1]).toMatchObject({ instructions: 'Old', tools: ['refund'] });
});

test('a missing tool blocks the run visibly, and it goes on when a worker has the tool again', async () => {
  const { handle, item } = await waitingRun(desk({ tools: [refund()] }));
  const without = await harness.serve([desk({})]);
  await handle.approve(item.id);
  expect(await blocked(handle)).toContain('no longer has the tool "refund"');
  expect(await eventually(async () => (await without.list({ status: 'blocked' }))[0])).toMatchObject({ id: handle.id });
  await without.close();
  await harness.serve([desk({ tools: [refund()] })]);
  expect((await handle.result()).output).toBe('refunded');
});

test('an approved tool that has changed does not run, and says so', async () => {
  const run = jest.fn();
  const { handle, item } = await waitingRun(desk({ tools: [refund()] }));
  await harness.serve([
    desk({ tools: [refund({ run, input: z.object({ order: z.number(), all: z.boolean().default(true) }) })] }),
  ]);
  await handle.approve(item.id);
  expect((await handle.result()).output).toContain('has changed');
  expect(run).not.toHaveBeenCalled();
});

test('an approval that a deploy adds applies to runs that are already open', async () => {
  const wire = (approval: boolean) => refund({ name: 'wire', approval, run: () => 'wired' });
  const { handle, item } = await waitingRun(desk({ tools: [refund(), wire(false)] }));
  harness.provider.respond(({ turn, last }) =>
    turn === 1 ? { calls: [{ name: 'wire', input: { order: 7 } }] } : last,
  );
  await harness.serve([desk({ tools: [refund(), wire(true)] })]);
  await handle.approve(item.id);
  const [second] = await pendingOf(handle);
  expect(second.toolName).toBe('wire');
  await handle.approve(second.id);
  expect((await handle.result()).output).toBe('wired');
});

test('an old version serves its runs beside a new one, which gets the new runs', async () => {
  const first = desk({ tools: [refund({ run: () => 'by one' })] });
  const { handle, item } = await waitingRun(first);
  const app = await harness.serve([
    first,
    desk({ version: 2, tools: [refund({ approval: false, run: () => 'by two' })] }),
  ]);
  await handle.approve(item.id);
  expect((await handle.result()).output).toBe('by one');
  expect((await app.run('desk', 'Go')).output).toBe('by two');
});

test('a closure that reads a node its run never had blocks the run, and a blocked run can be cancelled', async () => {
  const start = workflow({ name: 'flow' });
  const old = start.human('ok', { answer: z.boolean() }).output(() => 'old');
  const seen = jest.fn();
  const changed = start
    .step('added', { effect: 'read', run: () => 1 })
    .human('ok', { answer: z.boolean() })
    .output(({ added }) => (seen(added), 'new'));
  const { handle, item } = await waitingRun(old, null);
  await harness.serve([changed]);
  await handle.answer(item.id, true);
  expect(await blocked(handle)).toContain('reads "added"');
  expect(seen).not.toHaveBeenCalled();
  await handle.cancel();
  expect((await handle.result()).status).toBe('cancelled');
});

test('two modules on one queue fail no run', async () => {
  harness.provider.respond(({ turn, last }) =>
    turn === 0 ? { calls: [{ name: 'refund', input: { order: 7 } }] } : last,
  );
  const run = jest.fn(() => 'refunded');
  const [left, right] = ['left', 'right'].map((name) => desk({ name, tools: [refund({ approval: false, run })] }));
  const [app] = await Promise.all([harness.serve([left]), harness.serve([right])]);
  const results = await Promise.all(Array.from({ length: 10 }, (_, n) => app.run(n % 2 ? left : right, 'Go')));
  expect(results.map(({ output }) => output)).toEqual(Array(10).fill('refunded'));
  expect(run).toHaveBeenCalledTimes(10);
});

test('a permission that a deploy adds applies to runs that are already open', async () => {
  const run = jest.fn();
  const tools = [refund(), refund({ name: 'wire', approval: false, run })];
  const { handle, item } = await waitingRun(desk({ tools }));
  harness.provider.respond(({ turn, last }) =>
    turn === 1 ? { calls: [{ name: 'wire', input: { order: 7 } }] } : last,
  );
  await harness.serve([desk({ tools, permissions: [{ deny: 'wire' }] })]);
  await handle.approve(item.id);
  expect((await handle.result()).output).toContain('may not use "wire"');
  expect(run).not.toHaveBeenCalled();
});

test.each([
  ['gives it another schema', 'refund', z.object({ cents: z.int(), close: z.boolean().default(true) })],
  ['puts another tool in its place', 'charge', z.object({ cents: z.int() })],
])("a tool node's approval is asked for again when a deploy %s", async (_, name, input) => {
  const run = jest.fn(() => 'paid');
  const paying = (name: string, input: z.ZodObject<any>, approval: boolean) =>
    workflow({ name: 'paying' }).tool(
      'pay',
      tool({ name, description: '', input, effect: 'once', approval, run }),
      () => ({ cents: 900 }),
    );
  const old = await harness.serve([paying('refund', z.object({ cents: z.int() }), true)]);
  const { id } = await old.start('paying', null, { budget: { toolCalls: 1 } });
  const [first] = await pendingOf(old.get(id));
  await old.close();
  const handle = (await harness.serve([paying(name, input, false)])).get(id);
  await handle.approve(first.id);

  const second = await eventually(async () => (await handle.pending()).find((item) => item.id !== first.id));
  expect(second).toMatchObject({ toolName: name, schema: { properties: input.toJSONSchema().properties } });
  expect(run).not.toHaveBeenCalled();
  await handle.approve(second.id);
  expect(await handle.result()).toMatchObject({ status: 'completed', output: 'paid' });
  expect(run).toHaveBeenCalledTimes(1);
});

test.each([
  ['a random id', () => randomUUID()],
  ['the time', () => new Date().toISOString()],
])('a default that is %s runs as it was approved, also after a restart', async (_, make) => {
  const run = jest.fn(({ reference }) => reference);
  const clerk = () => {
    const input = z.object({ reference: z.string().default(make) });
    return agent({
      name: 'clerk',
      model: 'openai:m',
      tools: [tool({ name: 'pay', description: '', input, effect: 'once', approval: true, run })],
    });
  };
  harness.provider.respond(({ turn, last }) => (turn === 0 ? { calls: [{ name: 'pay', input: {} }] } : last));
  const old = await harness.serve([clerk()]);
  const { id } = await old.start('clerk', 'Pay');
  const [item] = await pendingOf(old.get(id));
  await old.close();
  const handle = (await harness.serve([clerk()])).get(id);
  await handle.approve(item.id);
  expect((await handle.result()).output).toBe(item.input.reference);
  expect(JSON.stringify(harness.provider.requests[0].body)).not.toMatch(/default[^,]*[\da-f]{8}-[\da-f]{4}/);
});

test('a branch that chooses a case which its run lacks blocks the run, and undoes nothing', async () => {
  const undo = jest.fn();
  const route = (cases: string[]) =>
    workflow({ name: 'route' })
      .step('hold', { effect: 'once', run: () => 1, undo })
      .human('go', { answer: z.boolean() })
      .branch(
        'way',
        () => cases.at(-1) as 'old',
        Object.fromEntries(cases.map((name) => [name, (flow) => flow.output(() => name)])) as any,
      );
  const old = await harness.serve([route(['old'])]);
  const { id } = await old.start('route', null);
  const [item] = await pendingOf(old.get(id));
  await old.close();
  const next = await harness.serve([route(['old', 'new'])]);
  await next.get(id).answer(item.id, true);
  expect(await eventually(async () => (await next.get(id).status()).blocked)).toContain('the case "new"');
  await next.close();
  expect(await (await harness.serve([route(['old'])])).get(id).result()).toMatchObject({ output: 'old' });
  expect(undo).not.toHaveBeenCalled();
});
