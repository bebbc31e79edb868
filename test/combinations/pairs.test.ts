import { agent, tool, workflow } from 'perdure';
import { z } from 'zod';
import { collect, latch, untilAborted, useHarness } from '../support/harness';

const harness = useHarness();
const lookup = (run: (input: { n: number }) => unknown) =>
  tool({ name: 'look', description: '', input: z.object({ n: z.number() }), effect: 'read', run });
const look = (n: number) => ({ calls: [{ name: 'look', input: { n } }] });
const asked = () => harness.provider.requests.map(({ model }) => model);

test('a thread keeps more large values than a payload holds, and a new worker goes on from the store', async () => {
  const dump = (n: number) => `<${n}>${'é'.repeat(600_000)}</${n}>`;
  const archivist = agent({ name: 'archivist', model: 'anthropic:m', tools: [lookup(({ n }) => dump(n))] });
  harness.provider.respond(({ messages, last, toolResults }) =>
    messages.at(-1)!.role === 'user' ? look(parseInt(last)) : toolResults.map(({ text }) => text.slice(0, 3)).join(''),
  );
  const letter = `1 ${'word '.repeat(10_000)}`;
  const first = await harness.serve([archivist]);
  await first.thread(archivist, harness.queue.taskQueue).run(letter);
  await first.close();

  const thread = (await harness.serve([archivist])).thread(archivist, harness.queue.taskQueue);
  const result = await thread.run('2');
  expect(result.output).toBe('<1><2>');
  expect(result.toolCallResults.map(({ output }) => output === dump(2))).toEqual([true]);
  const messages = await thread.messages();
  expect(messages[0]).toMatchObject({ text: letter });
  const outputs = messages.flatMap((message) => (message.role === 'tool' ? [message.output] : []));
  expect(outputs.map((output, index) => output === dump(index + 1))).toEqual([true, true]);
});

test("a fork after a sub-agent's turn keeps its answer, and a fork at that turn runs it anew", async () => {
  let payments = 0;
  const pay = tool({ name: 'pay', description: '', input: z.object({}), effect: 'once', run: () => `#${++payments}` });
  const cashier = agent({ name: 'cashier', model: 'openai:cashier', tools: [pay] });
  const manager = agent({ name: 'manager', model: 'anthropic:broken', tools: [cashier] });
  harness.provider.respond(({ model, turn, last, body }) => {
    const usage = { inputTokens: 10, outputTokens: 1 };
    if (model === 'cashier') return turn === 0 ? { calls: [{ name: 'pay' }], usage } : { text: `Paid ${last}`, usage };
    if (turn > 0) return model === 'broken' ? { fault: { status: 400 } } : { text: last, usage };
    const [field] = Object.keys(body.tools[0].input_schema.properties);
    return { calls: [{ name: 'cashier', input: { [field]: 'Pay' } }], usage };
  });
  const handle = await (await harness.serve([manager])).start(manager, 'Go');
  expect(await handle.result()).toMatchObject({ errorCode: 'provider_error', tokensUsed: { inputTokens: 30 } });

  const resumed = await (await handle.fork({ model: 'anthropic:mended' })).result();
  expect(resumed).toMatchObject({ output: 'Paid #1', tokensUsed: { inputTokens: 10 } });
  const anew = await (await handle.fork({ at: 1, model: 'anthropic:mended' })).result();
  expect(anew).toMatchObject({ output: 'Paid #2', tokensUsed: { inputTokens: 40 } });
  expect(asked().slice(4)).toEqual(['mended', 'mended', 'cashier', 'cashier', 'mended']);
});

test.each([
  ['its own undo, the failure stands', 'shipping', 'step_failed', ['label', 'pack']],
  ["a child's undo, no fallback starts", 'order', 'cancelled', ['label', 'pack', 'charge']],
])('if a workflow is cancelled during %s and every undo finishes', async (_when, target, code, undos) => {
  const [undoing, cancelled] = [latch(), latch()];
  const log: string[] = [];
  const step = (name: string) => ({
    effect: 'once' as const,
    run: () => name,
    undo: async (_scope, { signal }) => {
      undoing.open();
      await cancelled.opened;
      log.push(signal.aborted ? 'aborted' : name);
    },
  });
  const shipping = workflow({ name: 'shipping' })
    .step('pack', step('pack'))
    .step('label', step('label'))
    .step('send', { effect: 'once', run: () => Promise.reject<null>(new Error('No van')) });
  const order = workflow({ name: 'order' })
    .step('charge', step('charge'))
    .attempt(
      'delivery',
      (flow) => flow.workflow('ship', shipping, () => null),
      (flow) => flow.step('collect', { effect: 'once', run: () => log.push('fell back') }),
    );
  const handle = await (await harness.serve([order], { historyEvents: 12 })).start(target, null);
  await undoing.opened;
  await handle.cancel();
  cancelled.open();

  expect(await handle.result()).toMatchObject({ error: { code }, failedUndos: [] });
  expect(log).toEqual(undos);
});

test("a handoff inside a thread lasts for that message, and the next one sees both agents' turns", async () => {
  const billing = agent({ name: 'billing', model: 'openai:billing', tools: [lookup(() => 'Invoice 7')] });
  const triage = agent({ name: 'triage', model: 'anthropic:triage', handoffs: [billing] });
  harness.provider.respond(({ model, last }) => {
    if (model === 'billing') return { reasoning: 'Hm', ...(last === 'Invoice 7' ? { text: 'Refunded' } : look(7)) };
    return last === 'Refund me' ? { reasoning: 'Hm', calls: [{ name: 'transfer_to_billing' }] } : 'Welcome';
  });
  const thread = (await harness.serve([triage])).thread(triage, harness.queue.taskQueue);

  expect(await thread.run('Refund me')).toMatchObject({ output: 'Refunded', modelName: 'openai:billing' });
  expect(await thread.run('Thanks')).toMatchObject({ output: 'Welcome', toolCallsMade: 0 });
  expect(asked()).toEqual(['triage', 'billing', 'billing', 'triage']);
  const { messages, tools } = harness.provider.requests.at(-1)!;
  expect(tools).toEqual(['transfer_to_billing']);
  expect(messages.slice(-3).map(({ text }) => text)).toEqual(['Invoice 7', 'Refunded', 'Thanks']);
});

test('a message sent while the judge reads is answered, and the new answer is judged too', async () => {
  const [judging, steered] = [latch(), latch()];
  const poet = agent({
    name: 'poet',
    model: 'anthropic:poet',
    goal: { objective: 'A poem', judge: 'openai:judge', maxContinuations: 0 },
  });
  harness.provider.respond(async ({ model, prompt, last }) => {
    if (model === 'poet') return last === 'Make it prose' ? 'Plain words' : 'A rhyme';
    judging.open();
    await steered.opened;
    return JSON.stringify({ met: !prompt.includes('Plain words'), reason: 'As read' });
  });
  const handle = await (await harness.serve([poet])).start(poet, 'Write');
  await judging.opened;
  await handle.send('Make it prose');
  steered.open();

  expect(await handle.result()).toMatchObject({
    output: 'Plain words',
    goalMet: false,
    verdicts: [{ met: true }, { met: false }],
    tokensUsed: harness.provider.billed,
  });
  expect(harness.provider.requests.at(-1)!.prompt).toContain('Make it prose');
});

test('a summary counts against the budget, and no call follows the one that spends it', async () => {
  const tools = [lookup(({ n }) => `${n} ${'x'.repeat(3000)}`)];
  const reader = agent({
    name: 'reader',
    model: 'anthropic:m',
    tools,
    contextWindow: 4000,
    budget: { tokens: 50_000 },
  });
  const isSummary = ({ instructions }) => instructions.startsWith('You summarise');
  harness.provider.respond((request) =>
    isSummary(request) ? { text: 'Pages were read.', usage: { inputTokens: 50_000 } } : look(request.turn),
  );
  const stream = (await harness.serve([reader])).stream(reader, 'Read the book');
  const events = await collect(stream);

  const { requests, billed } = harness.provider;
  expect(requests.findIndex(isSummary)).toBe(requests.length - 1);
  expect(events.filter(({ type }) => type === 'compaction')).toHaveLength(1);
  const result = await stream.result();
  expect(result).toMatchObject({ errorCode: 'budget_exceeded', tokensUsed: billed });
  expect(result.toolCallResults).toHaveLength(requests.length - 1);
});

test('a cancel while the model has the request and has yet to answer marks the usage as incomplete', async () => {
  const received = latch();
  harness.provider.respond(({ signal }) => (received.open(), untilAborted(signal)));
  const thinker = agent({ name: 'thinker', model: 'groq:m' });
  const handle = await (await harness.serve([thinker])).start(thinker, 'Go');
  await received.opened;
  await handle.cancel();
  expect(await handle.result()).toMatchObject({ errorCode: 'cancelled', usageComplete: false });
});
