import { agent, tool } from 'perdure';
import { z } from 'zod';
import { collect, latch, pendingOf, textFrom, untilAborted, useHarness } from '../support/harness';

const harness = useHarness();
const ran = jest.fn(({ text }) => text);
const named = (name: string, options = {}) =>
  tool({ name, description: '', input: z.object({ text: z.string() }), effect: 'once', run: ran, ...options });
const guarded = (options: object) =>
  agent({
    name: 'guarded',
    model: 'anthropic:m',
    tools: ['say', 'db_read', 'db_drop', 'mail'].map((name) => named(name)),
    ...options,
  });
const calls = (...list: [string, string][]) =>
  harness.provider.respond(({ turn, toolResults }) =>
    turn === 0
      ? { calls: list.map(([name, text]) => ({ name, input: { text } })) }
      : toolResults.map(({ text }) => text).join(' | '),
  );
const start = async (definition, input = 'Go') =>
  (await harness.serve([definition])).start<any>(definition.name, input);
const run = async (definition, input?: string) => (await start(definition, input)).result();
const by = (text: string): any => {
  if (text === 'throw') throw new Error('Checker is down');
  return {
    rewrite: { action: 'rewrite', value: 'clean' },
    deny: { action: 'deny', reason: 'Not that' },
    stop: { action: 'stop', reason: 'Enough' },
    odd: false,
  }[text];
};
beforeEach(() => ran.mockClear());

test('an input guardrail rewrites, or fails the run before any call', async () => {
  harness.provider.respond(({ prompt }) => prompt);
  const app = await harness.serve([guarded({ guardrails: { input: by } })]);
  for (const input of ['deny', 'stop', 'throw', 'odd'])
    expect(await app.run('guarded', input)).toMatchObject({ errorCode: 'guardrail' });
  expect(harness.provider.requests).toHaveLength(0);
  expect((await app.run('guarded', 'rewrite')).output).toBe('clean');
});

test('a denied call is counted but is absent from the records, and a check that throws denies', async () => {
  calls(['say', 'fine'], ['say', 'deny'], ['say', 'throw'], ['say', 'rewrite']);
  const toolCall = ({ input }) =>
    input.text === 'rewrite' ? { action: 'rewrite', value: { text: 'clean' } } : by(input.text);
  expect(await run(guarded({ guardrails: { toolCall } }))).toMatchObject({
    output: 'fine | The call was denied: Not that | The call was denied: The check failed: Checker is down | clean',
    toolCallsMade: 4,
    toolCallResults: [{ input: { text: 'fine' } }, { input: { text: 'clean' } }],
  });
  expect(ran).toHaveBeenCalledTimes(2);
});

test.each([
  ['toolCall', ({ input }) => by(input.text), 0],
  ['toolResult', ({ output }) => by(output), 1],
])('a %s guardrail can stop the run', async (hook, check, executed) => {
  calls(['say', 'stop']);
  const result = await run(guarded({ guardrails: { [hook]: check } }));
  expect(result).toMatchObject({ errorCode: 'guardrail', error: expect.stringContaining('Enough') });
  expect([result.toolCallResults.length, harness.provider.requests.length]).toEqual([executed, 1]);
});

test("a result guardrail rewrites or withholds a tool's output, and a sub-agent's", async () => {
  const helper = agent({ name: 'helper', model: 'openai:m' });
  harness.provider.respond(({ provider, turn, toolResults }) => {
    if (provider === 'openai') return 'rewrite';
    const list = [
      { name: 'say', input: { text: 'deny' } },
      { name: 'helper', input: { input: 'Hi' } },
    ];
    return turn === 0 ? { calls: list } : toolResults.map(({ text }) => text).join(' | ');
  });
  const result = await run(
    guarded({ tools: [named('say'), helper], guardrails: { toolResult: ({ output }) => by(output) } }),
  );
  expect(result.output).toBe('The tool ran, but its result was withheld: Not that | clean');
  expect(result.toolCallResults).toMatchObject([{ isError: true }, { output: 'clean' }]);
});

test('no text is streamed until the output guardrail has passed it', async () => {
  const replies = [
    { text: 'secret aside', reasoning: 'secret thought', calls: [{ name: 'say', input: { text: 'x' } }] },
    'secret deny',
    'secret rewrite',
  ];
  harness.provider.respond(() => replies[harness.provider.requests.length - 1]);
  const careful = guarded({ guardrails: { output: (text) => by(text.replace('secret ', '')) } });
  const thread = (await harness.serve([careful])).thread(careful, harness.queue.taskQueue);
  const stream = thread.stream('Go');
  const events = await collect(stream);
  expect(textFrom(events)).toBe('clean');
  expect(await stream.result()).toMatchObject({ output: 'clean', text: 'clean' });
  expect(JSON.stringify([events, await thread.messages()])).not.toContain('secret');
  expect(harness.provider.requests[2].last).toContain('Not that');
});

test('an answer that is denied every time fails the run, and is not in the result', async () => {
  harness.provider.respond(() => 'deny');
  expect(await run(guarded({ guardrails: { output: by } }))).toMatchObject({
    errorCode: 'guardrail',
    text: '',
    output: null,
  });
  expect(harness.provider.requests).toHaveLength(3);
});

test('the first permission rule that matches decides', async () => {
  calls(['db_read', 'a'], ['db_drop', 'b'], ['mail', 'c'], ['say', 'd']);
  const handle = await start(guarded({ permissions: [{ allow: 'db_read' }, { deny: 'db_*' }, { ask: 'm*l' }] }));
  const [item] = await pendingOf(handle);
  expect(item.toolName).toBe('mail');
  await handle.approve(item.id);
  expect((await handle.result()).output).toBe('a | The call was denied: this agent may not use "db_drop". | c | d');
});

test('an agent that repeats a call with the same result is warned, then stopped, unless the tool polls', async () => {
  harness.provider.respond(({ turn }) => (turn < 9 ? { calls: [{ name: 'say', input: { text: 'same' } }] } : 'Done'));
  const app = await harness.serve([guarded({}), guarded({ name: 'poller', tools: [named('say', { polling: true })] })]);
  expect(await app.run('guarded', 'Go')).toMatchObject({ errorCode: 'repeated_calls', toolCallsMade: 6 });
  expect(harness.provider.requests.map(({ last }) => last.includes('You are repeating'))).toEqual([
    false,
    false,
    false,
    true,
    false,
    false,
  ]);
  expect(await app.run('poller', 'Go')).toMatchObject({ success: true, toolCallsMade: 9 });
});

test('an answer whose check is cut short by a cancel stays out of the thread', async () => {
  const checking = latch();
  harness.provider.respond(() => 'secret');
  const careful = guarded({ guardrails: { output: (_text, { signal }) => (checking.open(), untilAborted(signal)) } });
  const thread = (await harness.serve([careful])).thread(careful, harness.queue.taskQueue);
  const handle = await thread.start('Go');
  await checking.opened;
  await handle.cancel();
  expect(await handle.result()).toMatchObject({ errorCode: 'cancelled', text: '' });
  expect(await thread.messages()).toMatchObject([{ role: 'user' }]);
});

test.each([
  ['a default', z.object({ env: z.string().default('prod') }), {}, { env: 'prod' }],
  ['trimming', z.object({ env: z.string().trim().toLowerCase() }), { env: ' PROD ' }, { env: 'prod' }],
  [
    'a default, but no transform that would apply twice',
    z.object({ env: z.string().default('prod'), price: z.number().transform((n) => n * 100) }),
    { price: 5 },
    { env: 'prod', price: 5 },
  ],
  [
    'a default beside a date',
    z.object({ env: z.string().default('prod'), at: z.string().transform((text) => new Date(text)) }),
    { at: '2027-01-02' },
    { env: 'prod', at: '2027-01-02T00:00:00.000Z' },
  ],
  [
    'no default that would be transformed twice',
    z.object({
      price: z
        .number()
        .default(5)
        .transform((n) => n * 100),
    }),
    {},
    {},
  ],
])('a guardrail and an approver see arguments with %s', async (_, input, given, seen) => {
  const toolCall = jest.fn();
  const deploy = tool({ name: 'deploy', description: '', input, effect: 'once', approval: true, run: () => 1 });
  const operator = agent({ name: 'operator', model: 'anthropic:m', tools: [deploy], guardrails: { toolCall } });
  harness.provider.respond(() => ({ calls: [{ name: 'deploy', input: given }] }));
  const [item] = await pendingOf(await (await harness.serve([operator])).start(operator, 'Go'));
  expect([toolCall.mock.calls[0][0].input, item.input]).toEqual([seen, seen]);
});

test('neither an error that is retried nor a refusal carries unchecked text out', async () => {
  const run = () => Promise.reject(new Error('SECRET'));
  const query = tool({
    name: 'query',
    description: '',
    input: z.object({}),
    effect: 'read',
    retry: { attempts: 2, delay: 1 },
    run,
  });
  const clean = () => ({ action: 'rewrite' as const, value: 'clean' });
  const guarded = agent({
    name: 'guarded',
    model: 'openai:m',
    tools: [query],
    guardrails: { toolResult: clean, output: clean },
  });
  harness.provider.respond(({ turn }) =>
    turn === 0 ? { calls: [{ name: 'query' }] } : { text: 'SECRET', stop: 'refusal' },
  );
  const events = await collect((await harness.serve([guarded])).stream(guarded, 'Go'));
  expect(events).toContainEqual(expect.objectContaining({ type: 'retry' }));
  expect(events.at(-1)).toMatchObject({ result: { errorCode: 'refused' } });
  expect(JSON.stringify(events)).not.toContain('SECRET');
});
