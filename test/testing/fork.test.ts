import { agent, workflow } from 'perdure';
import { z } from 'zod';
import { pendingOf } from '../support/harness';
import { call, logged, model, ran, step, useTestApps } from './support';

const start = useTestApps();
const support = agent({
  name: 'support',
  model,
  instructions: 'Help.',
  tools: [logged('lookup'), logged('refund', { effect: 'once' })],
});
const ended = async <H extends { result(): Promise<unknown> }>(starting: Promise<H>) => {
  await (await starting).result();
  return starting;
};
const failsOnce = (name: string) => ({
  effect: 'once' as const,
  run() {
    if (ran.push(name) && ran.filter((other) => other === name).length === 1) throw new Error('Down.');
    return name;
  },
});

test.each([[undefined], [false as const]])(
  'a fork at a turn keeps what came before, and pays only for the rest (store: %s)',
  async (store) => {
    const script = [call('lookup'), call('refund'), 'Refunded.', 'Not refunded.'];
    const app = await start([support], script, store === false ? { store } : {});
    const first = await ended(app.start(support, 'Refund 7', { context: { user: 'ada' }, metadata: { owner: 'ada' } }));
    const fork = await first.fork({ at: 2, model: 'groq:other', instructions: 'Refuse.' });

    expect(await fork.result()).toMatchObject({
      output: 'Not refunded.',
      modelName: 'groq:other',
      tokensUsed: { inputTokens: 10 },
    });
    expect(app.requests[3]).toMatchObject({ instructions: 'Refuse.', messages: app.requests[1].messages });
    expect(ran).toEqual(['lookup', 'refund']);
    expect(await fork.status()).toMatchObject({ turn: 2, metadata: { owner: 'ada' } });
    await expect(first.fork({ at: 4 })).rejects.toThrow('has turns 1 to 3');
    await expect(first.fork()).rejects.toThrow('has completed');
  },
);

test('a failed agent resumes at its failure, across continuations, with its own output schema, and so does its fork', async () => {
  const down = { fault: 'rejected' as const };
  const script = [call('lookup'), call('refund'), down, call('lookup', { id: '8' }), down, { output: { ok: true } }];
  const app = await start([support], script, { historyEvents: 12 });
  const first = await ended(app.start(support, 'Refund 7', { output: z.object({ ok: z.boolean() }) }));
  const third = await (await ended(first.fork())).fork();

  expect((await third.result()).output).toEqual({ ok: true });
  expect(ran).toEqual(['lookup', 'refund', 'lookup']);
  expect(app.requests[5].messages).toHaveLength(7);
});

test('a run that spent its budget goes on after its last tools, with a larger one', async () => {
  const app = await start([support], [call('refund'), call('lookup'), 'Refunded.']);
  const spent = await ended(app.start(support, 'Refund 7', { budget: { tokens: 16 } }));
  expect((await spent.result()).errorCode).toBe('budget_exceeded');
  ran.splice(0);
  expect(await (await spent.fork({ budget: { tokens: 1000 } })).result()).toSucceed();
  expect(ran).toEqual([]);
});

test('a fork after a handoff stays with the agent that had the conversation', async () => {
  const triage = agent({ name: 'triage', model, instructions: 'Route.', handoffs: [support] });
  const app = await start([triage], [call('transfer_to_support', {}), 'One.', 'Two.']);
  const fork = await (await ended(app.start(triage, 'Go'))).fork({ at: 2, model: 'groq:other' });
  expect((await fork.result()).output).toBe('Two.');
  expect(app.requests[2]).toMatchObject({ instructions: 'Help.', model: 'other' });
});

test('a fork does not repeat a once call whose outcome is unknown', async () => {
  const app = await start([support], [call('refund'), { fault: 'rejected' }, call('refund'), 'Unsure.']);
  void app.crash({ when: 'after', tool: 'refund' });
  await ended((await ended(app.start(support, 'Refund 7'))).fork());
  expect(ran).toEqual(['refund']);
});

test("a fork of a thread's message has the earlier messages, and leaves the thread as it was", async () => {
  const app = await start([support], ['One.', 'Two.', 'Again.']);
  const thread = app.thread(support, 'talk');
  await thread.run('First');
  await ended((await ended(thread.start('Second'))).fork({ at: 1 }));
  expect(app.requests[2].messages).toEqual(app.requests[1].messages);
  expect((await thread.messages()).at(-1)).toMatchObject({ text: 'Two.' });
});

test('a failed workflow resumes with only the items and nodes that had not completed', async () => {
  const batch = workflow({ name: 'batch' })
    .step('load', step('load', ['a', 'b', 'c']))
    .map(
      'each',
      ({ load }) => load as string[],
      (flow) =>
        flow.step('work', {
          effect: 'once',
          run: ({ item }) => (item === 'b' ? failsOnce(item) : step(item, item)).run(),
        }),
      { concurrency: 1 },
    )
    .output(({ each, input }) => [input, ...each]);
  const app = await start([batch]);
  const result = await (await (await ended(app.start(batch, 'in'))).fork()).result();

  expect(result.output).toEqual(['in', 'a', 'b', 'c']);
  expect(ran).toEqual(['load', 'a', 'b', 'b', 'c']);
  expect(result.nodes.filter(({ reused }) => reused).map(({ path }) => path)).toEqual(['load', 'each[0]/work']);
});

test('a fork at a node runs what follows it again, and not the branch beside it', async () => {
  const flow = workflow({ name: 'flow' })
    .parallel('both', {
      left: (lane) => lane.step('a', step('a', 1)).step('b', step('b', 2)),
      right: (lane) => lane.step('c', step('c', 3)).step('d', step('d', 4)).step('e', step('e', 5)),
    })
    .agent('says', support, ({ both }) => `Say ${both.left}`);
  const app = await start([flow], ['One.', 'Two.', 'Three.']);
  const first = await ended(app.start(flow, null));
  ran.splice(0);
  expect((await (await first.fork({ at: 'a' })).result()).output).toBe('Two.');
  expect(ran).toEqual(['a', 'b']);

  expect((await (await first.fork({ at: 'says', model: 'groq:other' })).result()).output).toBe('Three.');
  expect([ran.length, app.requests[2].model]).toEqual([2, 'other']);
  await expect(first.fork({ at: 'a', model: 'groq:other' })).rejects.toThrow('at an agent node');
  await expect(first.fork({ at: 'z' })).rejects.toThrow(/No node "z".*both\/left\/a/);
});

test('a workflow that failed inside an agent node resumes inside that agent', async () => {
  const flow = workflow({ name: 'flow' }).agent('says', support, () => 'Refund 7');
  const app = await start([flow], [call('refund'), { fault: 'rejected' }, 'Refunded.']);
  expect((await (await (await ended(app.start(flow, null))).fork()).result()).output).toBe('Refunded.');
  expect(ran).toEqual(['refund']);
});

test('a node that was undone is not reused, and the error says where to fork instead', async () => {
  const saga = workflow({ name: 'saga' })
    .step('load', step('load', 1))
    .step('book', step('book', 2, { undo: () => ran.push('unbook') }))
    .step('pay', failsOnce('pay'));
  const app = await start([saga]);
  const first = await ended(app.start(saga, null));
  await expect(first.fork()).rejects.toThrow(/"book" was undone.*Fork at "book"/);
  expect(await (await first.fork({ at: 'book' })).result()).toSucceed();
  expect(ran).toEqual(['load', 'book', 'pay', 'unbook', 'book', 'pay']);
});

test('a step that may have taken effect is run again only by a fork that names it', async () => {
  const inner = workflow({ name: 'inner' }).step('pay', step('pay', 1));
  const outer = workflow({ name: 'outer' }).workflow('paid', inner, () => null);
  const app = await start([outer]);
  void app.crash({ when: 'after', step: 'pay' });
  const first = await app.start(outer, null);
  await first.reject((await pendingOf(first))[0].id);
  await first.result();
  await expect(first.fork()).rejects.toThrow(/"paid" cannot resume.*"pay" gave no usable result/);
  expect(await (await first.fork({ at: 'paid' })).result()).toSucceed();
});

test('a fork does not resume past a once step that acted and gave a value that cannot be kept', async () => {
  const flow = workflow({ name: 'flow' }).step('charge', step('charge', new Date()));
  const first = await ended((await start([flow])).start(flow, null));
  await expect(first.fork()).rejects.toThrow(/"charge".*may have taken effect/);
  expect(ran).toEqual(['charge']);
});

test.each([
  [undefined, ['notify'], 'Down.'],
  ['notify', ['notify'], 'Down.'],
  ['card', ['hold', 'card'], 'card'],
])('a fork at %s of a run that failed in a fallback runs %j', async (at, again, output) => {
  const flow = workflow({ name: 'flow' }).attempt(
    'pay',
    (body) => body.step('hold', step('hold', 1, { undo: () => undefined })).step('card', failsOnce('card')),
    (other) =>
      other
        .step('bank', step('bank', 1))
        .step('notify', failsOnce('notify'))
        .output(({ error }) => error.message),
  );
  const first = await ended((await start([flow])).start(flow, null));
  expect(ran).toEqual(['hold', 'card', 'bank', 'notify']);
  if (at === 'card') await expect(first.fork({ at })).rejects.toThrow(/hold" was undone/);

  const fork = await first.fork({ at: at === 'card' ? 'hold' : at });
  expect(await fork.result()).toMatchObject({ status: 'completed', output });
  expect(ran.slice(4)).toEqual(again);
});

test.each([
  [undefined, ['0']],
  ['items[0]/send', ['0']],
  ['items', ['0', '1', '2']],
  ['before', ['before', '0', '1', '2']],
])('a fork at %s of a fork reuses what that one never reached, unless it comes later', async (at, again) => {
  let down = false;
  const send = ({ item }: { item: string }) => (down ? Promise.reject(new Error('Down.')) : ran.push(item));
  const flow = workflow({ name: 'flow' })
    .step('before', step('before', ['0', '1', '2']))
    .map(
      'items',
      ({ before }) => before as string[],
      (each) => each.step('send', { effect: 'once', run: send }),
      { concurrency: 1 },
    );
  const first = await ended((await start([flow])).start(flow, null));
  down = true;
  const second = await ended(first.fork({ at: 'items[0]/send' }));
  down = false;
  expect(await (await second.fork({ at })).result()).toMatchObject({ status: 'completed' });
  expect(ran.slice(4)).toEqual(again);
});

test('a fork of a fork still resumes an agent node that the first could not plan', async () => {
  let down = false;
  const instructions = () => (down ? Promise.reject(new Error('Down.')) : 'Help.');
  const helper = agent({ name: 'helper', model, instructions, tools: [logged('refund', { effect: 'once' })] });
  const flow = workflow({ name: 'flow' }).agent('says', helper, () => 'Refund 7');
  const app = await start([flow], [call('refund'), { fault: 'rejected' }, 'Done.']);
  const first = await ended(app.start(flow, null));
  down = true;
  const second = await ended(first.fork());
  down = false;
  expect(await (await second.fork()).result()).toMatchObject({ output: 'Done.' });
  expect(app.requests.at(-1)!.messages).toHaveLength(3);
});

test('a fork is refused a call whose outcome a sub-agent left unknown', async () => {
  const lead = agent({ name: 'lead', model, tools: [support, logged('refund', { effect: 'once' })] });
  const script = [call('support', { input: 'Refund 7' }), call('refund'), 'Unsure.', { fault: 'rejected' as const }];
  const app = await start([lead], [...script, call('refund'), 'Done.']);
  void app.crash({ when: 'after', tool: 'refund' });
  const first = await ended(app.start(lead, 'Go'));
  expect(await (await first.fork()).result()).toMatchObject({ output: 'Done.' });
  expect(ran).toEqual(['refund']);
});
