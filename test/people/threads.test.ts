import { agent, tool } from 'perdure';
import { z } from 'zod';
import {
  collect,
  eventually,
  historyOf,
  latch,
  pendingOf,
  textFrom,
  untilAborted,
  useHarness,
} from '../support/harness';

const harness = useHarness();
const chat = (options = {}) => agent({ name: 'chat', model: 'anthropic:m', ...options });
const heard = ({ messages }) =>
  messages
    .filter(({ role }) => role === 'user')
    .map(({ text }) => text)
    .join();
const threadId = () => harness.queue.taskQueue;

test.each([
  ['a store', {}],
  ['no store', { store: false as const }],
])('with %s, messages queue in order and each gives its own result', async (_store, options) => {
  harness.provider.respond((request) => ({
    reasoning: 'Hm',
    text: heard(request),
    usage: { inputTokens: 10, outputTokens: 1 },
  }));
  const app = await harness.serve([chat()], options);
  const thread = app.thread('chat', threadId());
  expect(await thread.messages()).toEqual([]);
  const results = await Promise.all(['a', 'b', 'c'].map((text) => thread.run(text, { id: text })));
  expect(results).toMatchObject(['a', 'a,b', 'a,b,c'].map((output) => ({ output, tokensUsed: { inputTokens: 10 } })));

  expect(await app.thread('chat', threadId()).run('again', { id: 'b' })).toEqual(results[1]);
  expect((await thread.run('')).errorCode).toBe('invalid_input');
  expect(textFrom(await collect(thread.stream('d')))).toBe('a,b,c,d');
  expect((await thread.messages()).map(({ role }) => role).join(' ')).toBe('user assistant '.repeat(4).trim());

  await thread.close();
  await expect(thread.run('e')).rejects.toMatchObject({ code: 'conflict' });
  expect(await thread.messages()).toHaveLength(8);
});

test('each message uses the definition that is deployed by then', async () => {
  harness.provider.respond((request) => ({ reasoning: 'Hm', text: `${request.instructions}: ${heard(request)}` }));
  const old = await harness.serve([chat({ instructions: 'Old' })]);
  expect((await old.thread('chat', threadId()).run('a')).output).toBe('Old: a');
  await old.close();
  const app = await harness.serve([chat({ instructions: 'New', version: 2 })]);
  expect((await app.thread('chat', threadId()).run('b')).output).toBe('New: a,b');
});

test('after a cancel during one of two tools, each call has one result and the next message is accepted', async () => {
  const started = latch();
  const work = tool({
    name: 'work',
    description: '',
    input: z.object({ slow: z.boolean() }),
    effect: 'once',
    run: ({ slow }, { signal }) => (slow ? (started.open(), untilAborted(signal)) : 'ok'),
  });
  harness.provider.respond(({ turn }) =>
    turn === 0 ? { reasoning: 'Hm', calls: [false, true].map((slow) => ({ name: 'work', input: { slow } })) } : 'Fine',
  );
  const thread = (await harness.serve([chat({ tools: [work] })])).thread('chat', threadId());
  const first = await thread.start('Work');
  const queued = await thread.start('Never mind this one');
  for await (const event of first.events()) if (event.type === 'tool_result') break;
  await started.opened;
  expect((await thread.open()).map(({ id }) => id)).toEqual([first.id, queued.id]);
  await queued.cancel();
  expect((await queued.result()).errorCode).toBe('cancelled');
  await first.cancel();
  expect((await first.result()).errorCode).toBe('cancelled');

  expect((await thread.run('And now?')).output).toBe('Fine');
  expect(harness.provider.requests[1].toolResults).toEqual([
    { text: 'ok', isError: false },
    { text: expect.stringContaining('unknown'), isError: true },
  ]);
  expect(heard(harness.provider.requests[1])).not.toContain('Never mind');
});

test('a long thread compacts and continues as new, and loses no message', async () => {
  harness.provider.respond(({ instructions, last }) =>
    instructions.startsWith('You summarise') ? 'Small talk.' : `Re ${parseInt(last)}`,
  );
  const app = await harness.serve([chat({ contextWindow: 4000 })]);
  const thread = app.thread('chat', threadId());
  const numbers = [...Array(70).keys()];
  const results = await Promise.all(numbers.map((n) => thread.run(`${n} ${'blah '.repeat(60)}`)));
  expect(results.map(({ output }) => output)).toEqual(numbers.map((n) => `Re ${n}`));
  expect((await thread.messages()).map(({ text }: any) => text.split(' blah')[0])).toEqual(
    numbers.flatMap((n) => [`${n}`, `Re ${n}`]),
  );
  expect(harness.provider.requests.at(-1)!.prompt).toContain('Small talk.');
  expect((await historyOf(app, `thread:chat:${threadId()}`)).executions).toBeGreaterThan(1);
  expect(await eventually(async () => (await app.list({ status: 'completed' })).length === 70)).toBe(true);
});

test('a message that waits for approval holds back the next', async () => {
  const pay = tool({
    name: 'pay',
    description: '',
    input: z.object({}),
    effect: 'once',
    approval: true,
    run: () => 'paid',
  });
  harness.provider.respond(({ turn, last }) => (turn === 0 ? { calls: [{ name: 'pay', input: {} }] } : last));
  const thread = (await harness.serve([chat({ tools: [pay] })])).thread('chat', threadId());
  const [first, second] = [await thread.start('Pay'), await thread.start('Thanks')];
  const [item] = await pendingOf(first);
  expect(harness.provider.requests).toHaveLength(1);
  await first.approve(item.id);
  expect([(await first.result()).output, (await second.result()).output]).toEqual(['paid', 'Thanks']);
  expect((await second.result()).toolCallResults).toEqual([]);
});

test('send steers a running agent at its next turn, even one that was about to finish', async () => {
  const [asked, sent] = [latch(), latch()];
  harness.provider.respond((request) => (asked.open(), sent.opened.then(() => heard(request))));
  const guarded = chat({
    guardrails: { input: (text) => (text === 'bad' ? { action: 'deny', reason: 'Rude' } : undefined) },
  });
  const handle = await (await harness.serve([guarded])).start(guarded, 'a');
  await asked.opened;
  for (const text of ['b', 'bad', 'c']) await handle.send(text);
  sent.open();
  expect((await handle.result()).output).toBe('a,b,c');
  expect((await collect(handle.events())).filter(({ type }) => type === 'warning')).toMatchObject([
    { message: expect.stringContaining('Rude') },
  ]);
  await expect(handle.send('late')).rejects.toMatchObject({ code: 'conflict' });
});

test('a message that the provider will not take does not spoil the thread', async () => {
  harness.provider.respond((request) =>
    heard(request).includes('poison') ? { fault: { status: 400 } } : heard(request),
  );
  const thread = (await harness.serve([chat()])).thread('chat', threadId());
  const results = await Promise.all(['a', 'poison', 'b'].map((text) => thread.run(text)));
  expect(results).toMatchObject([{ output: 'a' }, { errorCode: 'provider_error' }, { output: 'a,b' }]);
  expect(await thread.messages()).toHaveLength(5);
});

test.each([
  ['that the provider rejects at once', {}, 'provider_error', 'a,b'],
  ['that is first sent with the next message', { budget: { toolCalls: 1 } }, 'budget_exceeded', 'a,c'],
])('nor does a tool result %s', async (_, options, errorCode, heardAtLast) => {
  const input = z.object({ n: z.number() });
  const fetch = tool({ name: 'fetch', description: '', input, effect: 'read', run: () => 'poison' });
  const calls = [1, 2].map((n) => ({ name: 'fetch', input: { n } }));
  harness.provider.respond((request) => {
    if (JSON.stringify(request.body).includes('poison')) return { fault: { status: 400 } };
    return heard(request) === 'a' ? { calls } : heard(request);
  });
  const thread = (await harness.serve([chat({ tools: [fetch] })])).thread('chat', threadId());
  const results = [await thread.run('a', options), await thread.run('b'), await thread.run('c')];

  expect(results[0]).toMatchObject({ errorCode });
  expect(results.slice(1).find(({ success }) => success)).toMatchObject({ output: heardAtLast });
  expect(JSON.stringify(harness.provider.requests.at(-1)!.body)).toContain('its result cannot be shown');
  expect(await thread.messages()).toContainEqual(expect.objectContaining({ role: 'tool', output: 'poison' }));
});

test('one file that overflows the window leaves the thread its whole window', async () => {
  harness.provider.contextWindow = 200_000;
  harness.provider.respond(({ last }) => String(last.length));
  const thread = (await harness.serve([chat()])).thread('chat', threadId());
  await thread.run('Hello');
  const pdf = { type: 'file' as const, mediaType: 'application/pdf', data: 'A'.repeat(1_000_000) };
  expect(await thread.run([pdf])).toMatchObject({ errorCode: 'context_overflow' });
  harness.rejections();
  await thread.run('x'.repeat(9000));
  expect(JSON.stringify(harness.provider.requests.at(-1)!.body)).toContain('x'.repeat(9000));
});

test('a message that no worker took is not answered later', async () => {
  harness.provider.respond(heard);
  const client = await harness.connect();
  await expect(client.thread('chat', threadId()).run('lost')).rejects.toMatchObject({ code: 'no_worker' });
  const app = await harness.serve([chat()]);
  expect((await app.thread('chat', threadId()).run('again')).output).toBe('again');
});
