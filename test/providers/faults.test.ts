import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { startLoopbackProvider, PROVIDERS } from '../support/loopback-provider';
import { toFault } from '../../src/activities/providers/faults';
import { caller, lookup, PIXEL, PROTOCOLS, useLoopback, user } from './harness';

const loopback = useLoopback();
const impatient = (provider: string, idleTimeoutMs: number) =>
  caller({ env: loopback.server.env, providers: { [provider]: { idleTimeoutMs } } });

describe.each(PROTOCOLS)('%s', (provider) => {
  test.each([
    ['overloaded-midstream', /Overloaded/],
    ['drop', /ended before/],
  ] as const)('a stream that ends in %s is a passing fault', async (fault, message) => {
    loopback.server.respond(() => ({ text: ['He', 'l'], fault }));
    const outcome = await loopback.fault(provider);
    expect(outcome).toMatchObject({ kind: 'passing', usageLost: true, message: expect.stringMatching(message) });
    expect(outcome.usage?.inputTokens ?? 0).toBe(loopback.server.billed.inputTokens);
    expect(loopback.deltas.text).toBe('Hel');
    expect(loopback.server.requests).toHaveLength(1);
  });

  test.each([{ text: 'Hel', fault: 'stall' as const }, { delayMs: 30_000 }])(
    'silence is a passing fault, and the connection is closed: %j',
    async (reply) => {
      const arrived = new Promise<void>((resolve) => loopback.server.respond(() => (resolve(), reply)));
      // The idle timer also runs while the request is on its way, so it is held until that has arrived.
      const { setTimeout: realTimeout } = global;
      const held = jest
        .spyOn(global, 'setTimeout')
        .mockImplementation((callback, ms, ...rest) =>
          realTimeout(ms === 300 ? () => void arrived.then(() => callback(...rest)) : callback, ms, ...rest),
        );
      const fault = await impatient(provider, 300)
        .fault(provider)
        .finally(() => held.mockRestore());
      expect(fault).toMatchObject({ kind: 'passing', message: expect.stringMatching(/stalled/) });
      const { signal } = loopback.server.requests[0]!;
      if (!signal.aborted) await once(signal, 'abort');
    },
  );

  test('a stream may outlast the idle timeout while events keep coming', async () => {
    async function* slowly() {
      for (let count = 0; count < 24; count++) yield await sleep(50, '.');
    }
    loopback.server.respond(() => ({ text: slowly() }));
    expect((await impatient(provider, 1000).reply(provider)).parts).toMatchObject([{ text: '.'.repeat(24) }]);
  });

  test('a connection that is reset midway is a passing fault', async () => {
    async function* broken() {
      yield 'Hel';
      while (!loopback.deltas.text) await sleep(5);
      throw new Error('Reset');
    }
    loopback.server.respond(() => ({ text: broken() }));
    expect(await loopback.fault(provider)).toMatchObject({ kind: 'passing', usageLost: true });
  });

  test('cancelling ends the call with the usage so far', async () => {
    const controller = new AbortController();
    loopback.server.respond(() => ({ text: 'Hel', fault: 'stall', usage: { inputTokens: 70 } }));
    const pending = loopback.fault(provider, {}, controller.signal);
    while (!loopback.deltas.text) await sleep(5);
    controller.abort();
    const fault = await pending;
    expect(fault).toMatchObject({ usageLost: true, message: expect.stringMatching(/cancelled/) });
    expect(fault.usage?.inputTokens).toBe(provider === 'anthropic' ? 70 : undefined);
  });

  test('a call that is already cancelled sends nothing', async () => {
    await loopback.fault(provider, {}, AbortSignal.abort());
    expect(loopback.server.requests).toEqual([]);
  });

  test('a server that is down is a passing fault that gives the reason', async () => {
    const gone = await startLoopbackProvider();
    await gone.close();
    const fault = await caller({ env: gone.env }).fault(provider);
    expect(fault).toEqual({ type: 'fault', kind: 'passing', message: expect.stringContaining('ECONNREFUSED') });
  });

  test.each([
    [{ 'retry-after': '90' }, 'passing', 90_000],
    [{ 'retry-after': '90', 'retry-after-ms': '250' }, 'passing', 250],
    [{ 'retry-after': 'Wed, 21 Oct 2015 07:28:00 GMT' }, 'passing', 0],
    [{ 'retry-after': 'soon' }, 'passing', undefined],
    [{ 'retry-after': '1', 'x-should-retry': 'false' }, 'rejected', undefined],
  ])('a 429 with %j is %s, with a delay of %s', async (headers, kind, delay) => {
    loopback.server.respond(() => ({ fault: { status: 429, headers } }));
    const fault = await loopback.fault(provider);
    expect([fault.kind, fault.retryAfterMs]).toEqual([kind, delay]);
  });
});

describe.each(PROVIDERS)('%s', (provider) => {
  test('each status is classified after one attempt, in the words of the provider', async () => {
    const kinds = {
      passing: [408, 409, 429, 500, 503, 529],
      rejected: [400, 422],
      quota: [402],
      auth: [401, 403],
      config: [404],
    };
    for (const [kind, statuses] of Object.entries(kinds))
      for (const status of statuses) {
        loopback.server.reset();
        loopback.server.respond(() => ({ fault: { status, message: 'Their words' } }));
        expect(await loopback.fault(provider)).toEqual({
          type: 'fault',
          kind,
          message: expect.stringMatching(/: Their words$/),
        });
        expect(loopback.server.requests).toHaveLength(1);
      }
  });

  test('too long an input is an overflow', async () => {
    loopback.server.contextWindow = 500;
    expect((await loopback.fault(provider, { messages: [user('word '.repeat(1000))] })).kind).toBe('overflow');
  });

  test('a wrong key is named by its variable and never quoted', async () => {
    const variable = `${provider.toUpperCase()}_API_KEY`;
    const fault = await caller({ env: { ...loopback.server.env, [variable]: 'sk-wrong-secret' } }).fault(provider);
    expect(fault).toMatchObject({ kind: 'auth', message: expect.stringContaining(variable) });
    expect(loopback.server.rejections[0]).toContain('sk-wrong-secret');
    expect(fault.message).not.toContain('wrong-secret');
  });
});

test.each([
  ['openai', { status: 429, code: 'insufficient_quota' }, 'quota'],
  ['openai', { status: 429, code: 'credit_balance_exhausted' }, 'quota'],
  ['openai', { status: 429, code: 'organization_usage_limit_exceeded' }, 'quota'],
  ['openai', { status: 429, code: 'project_spend_limit_exceeded' }, 'quota'],
  ['openai', { status: 429, code: 'slow_down' }, 'passing'],
  ['anthropic', { status: 429, code: 'enforced_spend_limit_reached' }, 'quota'],
  ['anthropic', { status: 429, code: 'contract_spend_limit_reached' }, 'quota'],
  ['anthropic', { status: 413 }, 'overflow'],
  ['groq', { status: 413, code: 'rate_limit_exceeded', retryAfter: 3 }, 'passing'],
  ['groq', { status: 413, code: 'rate_limit_exceeded' }, 'rejected'],
  ['groq', { status: 400, code: 'tool_use_failed' }, 'passing'],
  ['groq', { status: 400, code: 'json_validate_failed' }, 'passing'],
  ['openrouter', { status: 404, message: 'No endpoints found that support image input' }, 'rejected'],
  ['google', { status: 400, message: 'API key not valid.' }, 'auth'],
  ['compatible', { status: 400, code: 'exceed_context_size_error' }, 'overflow'],
])('%s answering %j is %s', async (provider, fault, kind) => {
  loopback.server.respond(() => ({ fault }));
  expect((await loopback.fault(provider)).kind).toBe(kind);
});

test("Gemini's delay is read from the error's details", () => {
  const error = { message: 'Slow down.', details: [{ violations: [] }, { retryDelay: '58s' }] };
  expect(toFault({ status: 429, error }, 'google')).toMatchObject({ kind: 'passing', retryAfterMs: 58_000 });
});

test.each([
  ['anthropic', '"strict":true', { status: 400, message: 'The compiled grammar is too large.' }],
  ['openrouter', PIXEL, { status: 404, message: 'No endpoints found that support image input' }],
])('what %s cannot take is left out, for the rest of the conversation', async (provider, feature, fault) => {
  loopback.server.respond(({ body }) => (JSON.stringify(body).includes(feature) ? { fault } : 'Seen.'));
  const call = { type: 'tool_call' as const, id: 'call_1', name: 'lookup', arguments: '{"query":"a"}' };
  const image = { type: 'image' as const, mediaType: 'image/png', data: PIXEL };
  const messages = [
    user('Look'),
    { role: 'assistant' as const, model: `${provider}:model`, parts: [call] },
    { role: 'tool' as const, results: [{ content: [image], isError: false }] },
  ];
  for (const sent of [2, 3]) {
    const { parts } = await loopback.reply(provider, { messages, tools: [lookup], cacheKey: 'picky' });
    expect([parts, loopback.server.requests.length]).toMatchObject([[{ text: 'Seen.' }], sent]);
  }
});

test('values of several types go to Anthropic one type at a time', async () => {
  loopback.server.respond(() => 'Fine.');
  const input = {
    type: 'object',
    properties: { way: { type: ['string', 'null'], enum: ['up', null] } },
    required: ['way'],
  };
  await loopback.reply('anthropic', { tools: [{ ...lookup, input }] });
  expect(loopback.sent().tools[0].input_schema.properties.way).toEqual({
    anyOf: [{ type: 'string', enum: ['up'] }, { type: 'null' }],
  });
});
