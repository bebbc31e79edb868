import { agent, connect, tool } from 'perdure';
import { z } from 'zod';
import { freePort } from '../../src/server/ports';
import { collect, eventually, textFrom, useHarness } from '../support/harness';

const harness = useHarness();
const ping = tool({
  name: 'ping',
  description: '',
  input: z.object({ n: z.number() }),
  effect: 'read',
  run: ({ n }) => n,
});
const plain = agent({ name: 'plain', model: 'openai:m', tools: [ping] });
const failed = (errorCode: string, error: RegExp) => ({
  success: false,
  output: null,
  errorCode,
  error: expect.stringMatching(error),
});

describe('a failed result names the cause', () => {
  test('a missing key', async () => {
    const app = await harness.serve([plain], { providers: { openai: { baseUrl: harness.provider.url } } });
    expect(await app.run(plain, 'Hi')).toMatchObject(failed('provider_config', /OPENAI_API_KEY/));
  });

  test('a wrong key, which is tried once and appears nowhere', async () => {
    const app = await harness.serve([plain], {
      providers: { openai: { ...harness.provider.settings.openai, apiKey: 'sk-wrong-0123456789' } },
    });
    const handle = await app.start(plain, 'Hi');
    expect(await handle.result()).toMatchObject(failed('provider_auth', /OPENAI_API_KEY|key/));
    expect(harness.rejections()).toHaveLength(1);
    const payloads = JSON.stringify(await handle.history(), (_key, value) => value).match(/[A-Za-z0-9+/=]{40,}/g)!;
    const text = payloads.map((payload) => Buffer.from(payload, 'base64').toString()).join();
    expect(text).toContain('provider_auth');
    expect(text).not.toContain('sk-wrong-0123456789');
  });

  test('an unknown provider', async () => {
    const lost = agent({ name: 'lost', model: 'nowhere:m' });
    expect(await (await harness.serve([lost])).run(lost, 'Hi')).toMatchObject(failed('provider_config', /nowhere/));
  });

  test('an unknown agent name', async () => {
    expect(await (await harness.serve([plain])).run('plane', 'Hi')).toMatchObject(
      failed('unknown_definition', /"plane".*serves: plain/),
    );
  });

  test.each([[''], ['  \n'], [[]], [undefined], [{ text: 'Hi' }], [[{ type: 'image' }]]])(
    'the input %j',
    async (input) => {
      expect(await (await harness.serve([plain])).run('plain', input)).toMatchObject(failed('invalid_input', /input/));
      expect(harness.provider.requests).toHaveLength(0);
    },
  );

  test('a refusal', async () => {
    harness.provider.respond(() => ({ text: 'No.', stop: 'refusal' }));
    expect(await (await harness.serve([plain])).run(plain, 'Hi')).toMatchObject(failed('refused', /openai:m refused/));
  });

  test('a cut-off answer, whose text and usage are kept', async () => {
    harness.provider.respond(() => ({ text: 'Once upon a', stop: 'length' }));
    const result = await (await harness.serve([plain])).run(plain, 'Hi');
    expect(result).toMatchObject({
      ...failed('truncated', /maxTokens/),
      text: 'Once upon a',
      tokensUsed: harness.provider.billed,
    });
  });

  test('the iteration cap, with the records so far', async () => {
    harness.provider.respond(({ turn }) => ({ calls: [{ name: 'ping', input: { n: turn } }] }));
    const result = await (await harness.serve([plain])).run(plain, 'Hi');
    expect(result).toMatchObject({
      ...failed('max_tool_iterations', /after 10 iterations/),
      toolCallsMade: 11,
      tokensUsed: harness.provider.billed,
    });
    expect(result.toolCallResults).toHaveLength(10);
  });

  test('with failExecution, Temporal sees a failure and the client still gets the result', async () => {
    const app = await harness.serve([plain]);
    const handle = await app.start(plain, '', { failExecution: true });
    expect(await handle.result()).toMatchObject(failed('invalid_input', /empty/));
    expect((await handle.history()).events!.at(-1)).toHaveProperty('workflowExecutionFailedEventAttributes.failure');
  });
});

test('with no worker the client says so, and the run finishes once there is one', async () => {
  harness.provider.respond(() => 'Here');
  const result = (await harness.connect()).run(plain, 'Hi');
  expect(await eventually(() => harness.warnings[0])).toMatch(/No worker is serving the task queue.*perdure worker/);
  await harness.serve([plain]);
  expect((await result).output).toBe('Here');
});

test('with no Temporal at the address, connect throws and names it', async () => {
  const address = `127.0.0.1:${await freePort()}`;
  await expect(connect({ address })).rejects.toMatchObject({
    code: 'unreachable',
    message: expect.stringContaining(address),
  });
});

test('misuse throws before anything starts', async () => {
  const app = await harness.connect();
  await expect(app.run(plain, 'Hi', { budgit: {} } as any)).rejects.toThrow(/no option "budgit"/);
  await expect(app.run(plain, 'Hi', { timeout: 'soon' as any })).rejects.toThrow(/timeout must be/);
  await expect(app.run(plain, 'Hi', { context: { at: new Date() as any } })).rejects.toThrow(/field at is a Date/);
  expect(() => agent({ name: 'a b', model: 'x:y' })).toThrow(/a name is/);
  expect(() => agent({ name: 'a', model: 'x:y', tools: [ping, ping] })).toThrow(/two of its tools are named "ping"/);
  expect(() => tool({ name: 't', description: '', input: z.object({}), run: () => 1 } as any)).toThrow(
    /effect must be/,
  );
  expect(() =>
    tool({ name: 't', description: '', input: z.object({ at: z.date() }), effect: 'read', run: () => 1 }),
  ).toThrow(/z.iso.datetime/);
});

describe.each(['openai:m', 'anthropic:m', 'groq:m'])('on %s', (model) => {
  const run = jest.fn((input) => input);
  const tools = [
    tool({ name: 'bare', description: '', input: z.object({}), effect: 'once', run }),
    tool({ name: 'city', description: '', input: z.object({ name: z.string() }), effect: 'once', run }),
  ];
  const subject = agent({ name: 'subject', model, tools });
  const inputs = () => run.mock.calls.map(([input]) => input);
  beforeEach(() => run.mockClear());

  test('empty arguments run as {}, and broken JSON gets an error result', async () => {
    const calls = [
      { name: 'bare', arguments: '' },
      { name: 'city', arguments: '{"name": Paris}' },
    ];
    harness.provider.respond(({ turn }) => (turn === 0 ? { calls } : 'Done'));
    const result = await (await harness.serve([subject])).run(subject, 'Go');
    expect(inputs()).toEqual([{}]);
    expect(harness.provider.requests[1].toolResults[1]).toEqual({
      isError: true,
      text: expect.stringContaining('not valid JSON'),
    });
    expect(result).toMatchObject({ success: true, toolCallsMade: 2, toolCallResults: [{ toolName: 'bare' }] });
  });

  test.each([
    ['city', '{"name": "Par'],
    ['bare', ''],
  ])('a call to %s that a length stop cut off does not run, and the model is told', async (name, text) => {
    harness.provider.respond(({ turn }) =>
      turn === 0 ? { calls: [{ name, arguments: text }], stop: 'length' } : 'Done',
    );
    expect((await (await harness.serve([subject])).run(subject, 'Go')).success).toBe(true);
    expect(run).not.toHaveBeenCalled();
    expect(harness.provider.requests[1].last).toContain('cut off');
  });

  test('calls run whatever the finish reason says, and one id on every turn confuses nothing', async () => {
    harness.provider.respond(({ turn }) =>
      turn < 3 ? { calls: [{ name: 'city', input: { name: `c${turn}` }, id: 'call_0' }], stop: 'stop' } : 'Done',
    );
    const { toolCallResults } = await (await harness.serve([subject])).run(subject, 'Go');
    expect(toolCallResults.map(({ output }) => output)).toEqual([{ name: 'c0' }, { name: 'c1' }, { name: 'c2' }]);
    expect(new Set(toolCallResults.map(({ toolCallId }) => toolCallId)).size).toBe(3);
    expect(new Set(run.mock.calls.map(([, call]: any) => call.idempotencyKey)).size).toBe(3);
  });

  test('an overload in the stream, a dropped stream and a stall are retried, visibly', async () => {
    const faults = ['overloaded-midstream', 'drop', 'stall'] as const;
    harness.provider.respond(() => ({ text: ['Hel', 'lo'], fault: faults[harness.provider.requests.length - 1] }));
    const name = model.split(':')[0];
    const app = await harness.serve([subject], {
      providers: { [name]: { ...harness.provider.settings[name], idleTimeoutMs: 1500 } },
    });
    const stream = app.stream(subject, 'Go');
    const events = await collect(stream);
    expect(await stream.result()).toMatchObject({ output: 'Hello', usageComplete: false });
    expect(events.filter(({ type }) => type === 'retry')).toMatchObject([
      { attempt: 2 },
      { attempt: 3 },
      { attempt: 4 },
    ]);
    expect(textFrom(events)).toBe('Hello');
  });

  test('a 400 fails at once', async () => {
    harness.provider.respond(() => ({ fault: { status: 400, message: 'Unsupported widget' } }));
    const result = await (await harness.serve([subject])).run(subject, 'Go');
    expect(result).toMatchObject({
      ...failed('provider_error', /Unsupported widget/),
      usageComplete: true,
      estimatedCostUsd: 0,
    });
    expect(harness.provider.requests).toHaveLength(1);
  });

  test('reasoning, text and calls go back together', async () => {
    harness.provider.respond(({ turn }) =>
      turn < 2
        ? { reasoning: ['One', 'Two'], text: 'Looking', calls: [{ name: 'city', input: { name: `c${turn}` } }] }
        : 'Done',
    );
    expect((await (await harness.serve([subject])).run(subject, 'Go')).output).toBe('Done');
    const sent = JSON.stringify(harness.provider.requests[2].body);
    expect(sent.match(/"Looking"/g)).toHaveLength(2);
    expect(sent.match(/"(signature|encrypted_content)"/g)?.length ?? 0).toBe(model.startsWith('groq') ? 0 : 4);
  });
});

test('retry-after is honoured, and retries end where the agent says', async () => {
  harness.provider.respond(() => ({ fault: { status: 429, code: 'rate_limit_exceeded', retryAfter: 1 } }));
  const impatient = agent({ name: 'impatient', model: 'openai:m', retry: { attempts: 2 } });
  const stream = (await harness.serve([impatient])).stream(impatient, 'Go');
  expect((await collect(stream)).filter(({ type }) => type === 'retry')).toMatchObject([{ delayMs: 1000 }]);
  expect(await stream.result()).toMatchObject(failed('provider_error', /after 2 attempts/));
});

test('spent quota is never retried', async () => {
  harness.provider.respond(() => ({ fault: { status: 429, code: 'insufficient_quota' } }));
  expect((await (await harness.serve([plain])).run(plain, 'Go')).errorCode).toBe('provider_error');
  expect(harness.provider.requests).toHaveLength(1);
});

test('a Date, a BigInt and undefined are encoded, a cycle names its tool and field, and none runs again', async () => {
  const cycle: any = { owner: {} };
  cycle.owner.back = cycle;
  const values = [{ at: new Date(0), big: 2n ** 64n, tags: new Set(['a']), by: new Map([['k', 1]]) }, undefined, cycle];
  const run = jest.fn(({ n }) => values[n]);
  const odd = agent({
    name: 'odd',
    model: 'anthropic:m',
    tools: [tool({ name: 'save', description: '', input: z.object({ n: z.number() }), effect: 'once', run })],
  });
  harness.provider.respond(({ turn }) =>
    turn === 0 ? { calls: values.map((_value, n) => ({ name: 'save', input: { n } })) } : 'Done',
  );
  expect((await (await harness.serve([odd])).run(odd, 'Go')).toolCallResults).toMatchObject([
    {
      isError: false,
      output: { at: '1970-01-01T00:00:00.000Z', big: '18446744073709551616', tags: ['a'], by: { k: 1 } },
    },
    { isError: false, output: null },
    { isError: true, output: expect.stringMatching(/"save" ran.*field owner\.back is a cycle/) },
  ]);
  expect(run).toHaveBeenCalledTimes(3);
});
