import { agent } from 'perdure';
import { z } from 'zod';
import { collect, textFrom, useHarness } from '../support/harness';

const harness = useHarness();
const person = z.object({ name: z.string(), age: z.int().min(0).max(150) });
const answers = (...texts: string[]) => harness.provider.respond(({ turn }) => texts[Math.min(turn, texts.length - 1)]);

test.each(['openai:m', 'anthropic:m', 'google:m'])(
  '%s accepts an awkward schema, and the original validates the answer',
  async (model) => {
    const output = z.object({
      note: z.string().optional(),
      counts: z.record(z.string(), z.number()),
      shape: z.discriminatedUnion('kind', [
        z.object({ kind: z.literal('dot') }),
        z.object({ kind: z.literal('box'), side: z.number() }),
      ]),
      stars: z.int().min(1).max(5),
      label: z.string().default('none'),
    });
    const answer = { counts: { a: 1 }, shape: { kind: 'box', side: 2 }, stars: 5 };
    answers(JSON.stringify({ ...answer, stars: 9 }), JSON.stringify(answer));
    const typed = agent({ name: 'typed', model, output });
    const expected = { ...answer, label: 'none' };
    expect(await (await harness.serve([typed])).run(typed, 'Go')).toMatchObject({
      success: true,
      output: expected,
      structured: expected,
    });
    expect(harness.provider.requests[1].last).toMatch(/stars: /);
  },
);

test("the provider's native mode is used, and a repaired answer replaces the first in the stream", async () => {
  answers('Sure!', '```json\n{"name":"A","age":3}\n```');
  const typed = agent({ name: 'typed', model: 'anthropic:m', output: person });
  const stream = (await harness.serve([typed])).stream(typed, 'Go');
  expect(textFrom(await collect(stream))).not.toContain('Sure');
  expect(await stream.result()).toMatchObject({ output: { name: 'A', age: 3 }, tokensUsed: harness.provider.billed });
  expect(harness.provider.requests[0].schema).toMatchObject({ type: 'object', required: ['name', 'age'] });
});

test('after two repairs the output is the raw text, and the run fails unless it asked for that', async () => {
  answers('No JSON today');
  const strict = agent({ name: 'strict', model: 'openai:m', output: person });
  const lenient = agent({ name: 'lenient', model: 'openai:m', output: person, onInvalidOutput: 'text' });
  const app = await harness.serve([strict, lenient]);
  const raw = { output: 'No JSON today', text: 'No JSON today', structured: null };
  expect(await app.run(strict, 'Go')).toMatchObject({ ...raw, success: false, errorCode: 'invalid_output' });
  expect(harness.provider.requests).toHaveLength(3);
  expect(await app.run(lenient, 'Go')).toMatchObject({ ...raw, success: true });
  expect(await app.run(lenient, 'Go', { output: z.object({ ok: z.boolean() }) })).toMatchObject({
    ...raw,
    success: true,
  });
});

test("a run's own schema is repaired on the worker, and its refinements hold on the client", async () => {
  answers('{"name":"A"}', '{"name":"A","age":3}');
  const plain = agent({ name: 'plain', model: 'openai:m' });
  const app = await harness.serve([plain]);
  expect((await app.run(plain, 'Go', { output: person })).output).toEqual({ name: 'A', age: 3 });
  const adult = person.refine(({ age }) => age >= 18, 'Too young');
  expect(await app.run(plain, 'Go', { output: adult })).toMatchObject({
    success: false,
    errorCode: 'invalid_output',
    error: expect.stringContaining('Too young'),
  });
});

test('a schema whose transform leaves JSON is refused, not stored as something else', async () => {
  answers('{"at":"2027-01-01"}');
  const dated = agent({
    name: 'dated',
    model: 'openai:m',
    output: z.object({ at: z.string().transform((at) => new Date(at)) }),
  } as any);
  expect(await (await harness.serve([dated])).run(dated, 'Go')).toMatchObject({
    errorCode: 'invalid_output',
    error: expect.stringContaining('field at is a Date'),
  });
});
