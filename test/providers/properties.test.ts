import fc from 'fast-check';
import { z } from 'zod';
import { callsOf, textOf, type Message } from '../../src/agent/messages';
import { PROVIDERS } from '../support/loopback-provider';
import { answers, lookup, PROTOCOLS, said, useLoopback, user } from './harness';

const loopback = useLoopback();
const settings = { seed: 20_270_102, numRuns: 150 };

/** A schema, a value of it, and that value as OpenAI's strict mode would have it written. */
interface Sample {
  schema: z.ZodType;
  value: unknown;
  filled: unknown;
}

const leaf = (schema: z.ZodType, value: unknown): Sample => ({ schema, value, filled: value });
const LEAVES = [
  leaf(z.string().min(1).max(9), 'a'),
  leaf(z.string().regex(/^(?!x)\w+$/), 'a'),
  leaf(z.email(), 'a@example.com'),
  leaf(z.url(), 'https://example.com'),
  leaf(z.int().min(0).max(5), 0),
  leaf(z.number().positive().describe('A size'), 1.5),
  leaf(z.boolean(), false),
  leaf(z.enum(['a', 'b']), 'b'),
  leaf(z.literal([1, 'one']), 1),
  leaf(z.string().nullable(), null),
  leaf(z.unknown(), { a: null }),
];

function objectOf(fields: Record<string, [Sample, string]>): Sample {
  const sample = { shape: {} as any, value: {} as any, filled: {} as any };
  for (const [name, [{ schema, value, filled }, mode]] of Object.entries(fields)) {
    const absent = mode === 'absent' || mode === 'default';
    sample.shape[name] = mode === 'required' ? schema : mode === 'default' ? schema.default(value) : schema.optional();
    if (!absent) sample.value[name] = value;
    sample.filled[name] = absent ? null : filled;
  }
  return { ...sample, schema: z.object(sample.shape) };
}

const { sample: samples } = fc.letrec<{ sample: Sample }>((tie) => {
  const inner = tie('sample');
  const fields = fc.dictionary(
    fc.constantFrom('a', 'value', 'type', 'properties', '$ref'),
    fc.tuple(inner, fc.constantFrom('required', 'present', 'absent', 'default')),
    { maxKeys: 3 },
  );
  const tagged = (tag: string) =>
    fields.map((rest) => objectOf({ ...rest, kind: [leaf(z.literal(tag), tag), 'required'] }));
  const within = (wrap: (schema: z.ZodType) => z.ZodType, place: (value: unknown) => unknown) =>
    inner.map(({ schema, value, filled }) => ({ schema: wrap(schema), value: place(value), filled: place(filled) }));
  return {
    sample: fc.oneof(
      { maxDepth: 3, depthSize: 'xlarge' },
      fc.constantFrom(...LEAVES),
      { weight: 4, arbitrary: fields.map(objectOf) },
      within(
        (schema) => z.array(schema).min(2).max(3),
        (value) => [value, value],
      ),
      within(
        (schema) => schema.nullable(),
        (value) => value,
      ),
      within(
        (schema) => z.record(z.string(), schema),
        (value) => ({ key: value }),
      ),
      within(
        (schema) => z.tuple([schema, z.int()]),
        (value) => [value, 1],
      ),
      fc.tuple(inner, inner).map(([one, other]) => ({ ...other, schema: z.union([one.schema, other.schema]) })),
      fc.tuple(tagged('x'), tagged('y')).map(([one, other]) => ({
        ...other,
        schema: z.discriminatedUnion('kind', [one.schema, other.schema] as any),
      })),
    ),
  };
});

test('any schema is accepted, and a value written for what was sent comes back as the original', async () => {
  const strictness = new Set<string>();
  await fc.assert(
    fc.asyncProperty(samples, fc.constantFrom('inline', 'ref'), async (sample, reused) => {
      const output = z.toJSONSchema(sample.schema, { io: 'input', reused });
      const argument = objectOf({ field: [sample, 'required'] });
      const tool = { ...lookup, input: z.toJSONSchema(argument.schema, { io: 'input', reused }) };
      for (const provider of PROTOCOLS) {
        loopback.server.reset();
        loopback.server.respond(({ body, schema, tools }) => {
          if (tools.length > 0) {
            const input = provider === 'openai' && body.tools[0].strict ? argument.filled : argument.value;
            return { calls: [{ name: 'lookup', input }] };
          }
          const strict = (body.text?.format ?? body.response_format?.json_schema)?.strict;
          strictness.add(`${provider} ${Boolean(strict ?? schema)}`);
          const value = strict ? sample.filled : sample.value;
          const written = schema && output.type !== 'object' ? { value } : value;
          if (strict ?? schema) z.fromJSONSchema(schema).parse(written);
          return JSON.stringify(written);
        });
        expect(JSON.parse(textOf((await loopback.reply(provider, { output })).parts))).toEqual(sample.value);
        const [call] = callsOf((await loopback.reply(provider, { tools: [tool] })).parts);
        expect(JSON.parse(call!.arguments)).toEqual(argument.value);
      }
    }),
    settings,
  );
  expect(strictness.size).toBe(PROTOCOLS.length * 2);
});

test('any conversation across providers is accepted, with every result in its place', async () => {
  const text = fc.constantFrom('', ' \n', 'Hello', 'cut \ud83d', '🌍');
  const call = fc.record({
    name: fc.constantFrom('lookup', 'made.up name', ''),
    id: fc.constantFrom('', 'call_0', 'call00001', 'functions.lookup:0', 'x'.repeat(90), undefined),
    arguments: fc.constantFrom('', '{}', '{"query":"\\ud83d"}', '{"query":', 'null', '"text"'),
  });
  const step = fc.record({
    provider: fc.oneof(fc.constant('anthropic'), fc.constantFrom(...PROVIDERS)),
    reply: fc.record({
      text,
      reasoning: fc.array(fc.constantFrom('', 'Hmm', { redacted: true as const }), { maxLength: 3 }),
      calls: fc.array(call, { maxLength: 3 }),
    }),
    result: fc.tuple(text, fc.boolean()),
    followUps: fc.array(text, { maxLength: 2 }),
    tools: fc.constantFrom([lookup], [lookup], [lookup], []),
    rewrite: fc.integer({ min: 0, max: 5 }).map((roll) => roll === 0),
  });
  await fc.assert(
    fc.asyncProperty(fc.array(step, { minLength: 2, maxLength: 8 }), async (steps) => {
      loopback.server.reset();
      const messages: Message[] = [user('Hi')];
      const expected: { text: string; isError: boolean }[] = [];
      let stableFrom = 0;
      for (const { provider, reply, result, followUps, tools, rewrite } of steps) {
        if (rewrite) [messages[0], stableFrom] = [user(`Summary of ${messages.length}`), messages.length];
        loopback.server.respond(() => reply);
        const outcome = await loopback.reply(provider, { messages, tools, stableFrom });
        expect(loopback.server.requests.at(-1)!.toolResults).toEqual(expected);
        expect(loopback.deltas.text).toBe(textOf(outcome.parts));
        expect(textOf(outcome.parts)).toBe(reply.text);
        messages.push(said(provider, outcome));
        const calls = callsOf(outcome.parts);
        const shown = result[0].trim() ? result[0].replace('cut \ud83d', 'cut \ufffd') : '(empty)';
        expected.push(...calls.map(() => ({ text: shown, isError: result[1] })));
        messages.push(calls.length > 0 ? answers(outcome, ...result) : user('Go on'), ...followUps.map(user));
      }
    }),
    settings,
  );
});
