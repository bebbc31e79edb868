import { agent, tool } from 'perdure';
import { z } from 'zod';
import { collect, textFrom, useHarness } from '../support/harness';

const harness = useHarness();
const model = ['anthropic:a', 'openai:b', 'google:c'];
const asked = () => harness.provider.requests.map((request) => request.model).join('');

test('a cascade that ends on its third tier counts all three, each at its own price', async () => {
  const usage = { inputTokens: 1000, outputTokens: 100 };
  harness.provider.respond(
    (request) =>
      ({
        a: { text: 'No', stop: 'refusal' as const, usage },
        b: { text: 'Meh', usage },
        c: { text: 'Meh too', usage },
      })[request.model]!,
  );
  const picky = agent({ name: 'picky', model, accept: ({ text }) => !text.startsWith('Meh') });
  const prices = Object.fromEntries(model.map((name, tier) => [name, { input: 10 ** tier, output: 0 }]));
  const stream = (await harness.serve([picky], { prices })).stream(picky, 'Go');
  const events = await collect(stream);

  expect(await stream.result()).toMatchObject({
    output: 'Meh too',
    modelName: 'google:c',
    tokensUsed: { inputTokens: 3000, outputTokens: 300 },
    estimatedCostUsd: expect.closeTo(0.111, 6),
    usageByModel: {
      'anthropic:a': { estimatedCostUsd: 0.001 },
      'openai:b': { estimatedCostUsd: 0.01 },
      'google:c': { calls: 1 },
    },
  });
  expect(events.filter(({ type }) => type === 'fallback')).toMatchObject([
    { from: model[0], to: model[1] },
    { to: model[2] },
  ]);
  expect(textFrom(events)).toBe('Meh too');
  expect(harness.provider.requests[2].messages).toHaveLength(1);
});

test.each([
  ['an outage, after two attempts', { fault: { status: 503 } }, 'aab'],
  ['a cut-off', { text: '{"ok', stop: 'length' }, 'ab'],
  ['invalid output', { text: 'Not JSON' }, 'ab'],
] as const)('it moves on after %s', async (_why, reply, calls) => {
  harness.provider.respond((request) => (request.model === 'a' ? reply : '{"ok":true}'));
  const typed = agent({ name: 'typed', model, output: z.object({ ok: z.boolean() }) });
  expect(await (await harness.serve([typed])).run(typed, 'Go')).toMatchObject({
    output: { ok: true },
    modelName: 'openai:b',
  });
  expect(asked()).toBe(calls);
});

test('it changes provider in mid-conversation, and no reasoning goes to another', async () => {
  const look = tool({
    name: 'look',
    description: '',
    input: z.object({ n: z.number() }),
    effect: 'read',
    run: ({ n }) => n,
  });
  harness.provider.respond(({ model: name, turn }) => {
    if (turn > 'abc'.indexOf(name) && name !== 'c') return { fault: { status: 400 } };
    return turn < 3
      ? { reasoning: `secret of ${name}`, calls: [{ name: 'look', input: { n: turn }, id: 'call.0' }] }
      : 'Done';
  });
  const roaming = agent({ name: 'roaming', model, tools: [look] });
  expect(await (await harness.serve([roaming])).run(roaming, 'Go')).toMatchObject({ output: 'Done', toolCallsMade: 3 });
  expect(asked()).toBe('aabbcc');
  expect(JSON.stringify(harness.provider.requests.at(-1)!.body)).not.toMatch(/secret of [ab]/);
});

test.each([
  ['says nothing', { reasoning: 'Hm.' }],
  [
    'cannot hold the instructions',
    { fault: { status: 400, code: 'context_length_exceeded', message: 'maximum context length is 8192' } },
  ],
])('a cascade moves on from a model that %s', async (_, reply) => {
  const tiers = agent({
    name: 'tiers',
    model: ['compatible:small', 'anthropic:large'],
    instructions: 'i'.repeat(40_000),
  });
  harness.provider.respond(({ model }) => (model === 'small' ? reply : 'Good.'));
  expect(await (await harness.serve([tiers])).run(tiers, 'Go')).toMatchObject({
    output: 'Good.',
    modelName: 'anthropic:large',
  });
});
