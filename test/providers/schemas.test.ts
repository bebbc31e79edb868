import { z } from 'zod';
import { callsOf, textOf } from '../../src/agent/messages';
import { PROVIDERS } from '../support/loopback-provider';
import { useLoopback } from './harness';

const loopback = useLoopback();
const toJson = (schema: z.ZodType) => z.toJSONSchema(schema, { io: 'input' });
const toolOf = (input: Record<string, unknown>, name = 'act') => ({ name, description: '', input });

const shape = z.discriminatedUnion('kind', [
  z.object({ kind: z.literal('circle'), label: z.string().optional() }),
  z.object({ kind: z.literal('square'), label: z.string().nullable() }),
]);
const closed = z.object({ note: z.string().optional(), shapes: z.array(shape).min(2), count: z.int().min(1).max(5) });
const closedValue = { shapes: [{ kind: 'circle' }, { kind: 'square', label: null }], count: 2 };
const tree = z.object({
  name: z.string().default('leaf'),
  get children() {
    return z.array(tree).optional();
  },
});
const forest: z.ZodType = z.array(z.union([z.number(), z.lazy(() => forest)]));

test.each(PROVIDERS)('%s takes an optional field, a record, a tagged union and a bounded integer', async (provider) => {
  const schema = closed.extend({ scores: z.record(z.string(), z.number()) });
  const value = { ...closedValue, scores: { a: 1 } };
  loopback.server.respond(() => ({ text: JSON.stringify(value), calls: [{ name: 'act', input: value }] }));
  for (const tools of [[], [toolOf(toJson(schema))]]) {
    const { parts } = await loopback.reply(provider, { tools, output: toJson(schema) });
    expect(schema.parse(JSON.parse(textOf(parts)))).toEqual(value);
    expect(schema.parse(JSON.parse(callsOf(parts)[0]!.arguments))).toEqual(value);
    const { instructions, schema: sent } = loopback.server.requests.at(-1)!;
    expect(instructions + JSON.stringify(sent)).toContain('"additionalProperties":{"type":"number"}');
  }
});

test('nulls that strict mode forced are removed, and nulls that the schema allows are kept', async () => {
  const written = { note: null, count: 2, shapes: ['circle', 'square'].map((kind) => ({ kind, label: null })) };
  loopback.server.respond(() => ({ text: JSON.stringify(written), calls: [{ name: 'act', input: written }] }));
  const { parts } = await loopback.reply('openai', { tools: [toolOf(toJson(closed))], output: toJson(closed) });
  expect([loopback.sent().tools[0].strict, loopback.sent().text.format.strict]).toEqual([true, true]);
  expect(JSON.parse(textOf(parts))).toEqual(closedValue);
  expect(JSON.parse(callsOf(parts)[0]!.arguments)).toEqual(closedValue);
});

test('a recursive schema is strict for OpenAI and described for Anthropic', async () => {
  loopback.server.respond(() => '{"name":null,"children":[{"name":"a","children":null}]}');
  expect(textOf((await loopback.reply('openai', { output: toJson(tree) })).parts)).toBe('{"children":[{"name":"a"}]}');
  await loopback.reply('anthropic', { output: toJson(tree), instructions: 'Be brief.' });
  expect(loopback.sent().output_config).toBeUndefined();
  expect(loopback.sent().system).toMatch(/^Be brief\.\n\n.*JSON.*"children"/s);
});

test('Anthropic is told the constraints that its strict mode lacks', async () => {
  await loopback.reply('anthropic', { output: toJson(closed) });
  const { count } = loopback.sent().output_config.format.schema.properties;
  expect(count).toEqual({ type: 'integer', description: '{"minimum":1,"maximum":5}' });
});

test.each(PROVIDERS)('%s gives answers of any root type in their own shape', async (provider) => {
  const cases: [z.ZodType, unknown][] = [
    [z.string(), 'text'],
    [z.int().nullable(), null],
    [z.tuple([z.string(), z.boolean()]), ['a', false]],
    [forest, [1, [2]]],
    [shape, { kind: 'square', label: null }],
  ];
  for (const [schema, value] of cases) {
    loopback.server.respond(({ body }) => JSON.stringify(JSON.stringify(body).includes('value') ? { value } : value));
    const { parts } = await loopback.reply(provider, { output: toJson(schema) });
    expect([textOf(parts), loopback.deltas.text]).toEqual([JSON.stringify(value), JSON.stringify(value)]);
  }
});

test('an answer that is not JSON is passed on as it is', async () => {
  loopback.server.respond(() => '{"value": [1,');
  expect(textOf((await loopback.reply('openai', { output: toJson(forest) })).parts)).toBe('{"value": [1,');
});

test.each([
  ['an optional field that may be null', toJson(z.object({ due: z.string().nullish() }))],
  ['a free-form object', { type: 'object', properties: { data: { type: 'object' } } }],
  ['any value', toJson(z.object({ data: z.unknown() }))],
  ['no listed properties', { type: 'object' }],
  ['an array without items', { type: 'object', properties: { list: { type: 'array' } } }],
  ['a union at the root', { type: 'object', ...toJson(shape) }],
  ['a reference to itself', { type: 'object', properties: { a: { $ref: '#/properties/a' } } }],
  ['too long an enum', toJson(z.object({ a: z.enum(Array.from({ length: 1001 }, (_, index) => `v${index}`)) }))],
])('a tool with %s is not strict for OpenAI, and every provider takes it', async (_name, input) => {
  for (const provider of PROVIDERS) await loopback.reply(provider, { tools: [toolOf(input)] });
  expect(loopback.server.requests[0]!.body.tools[0].strict).toBe(false);
});

test.each([
  ['tools', z.string(), 20],
  ['optional parameters', z.string().optional(), 12],
  ['unions', z.string().nullable(), 8],
])("tools past Anthropic's limit on strict %s are sent without strict mode", async (_name, field, strict) => {
  const tools = Array.from({ length: 30 }, (_, index) => toolOf(toJson(z.object({ a: field, b: field })), `t${index}`));
  await loopback.reply('anthropic', { tools });
  expect(loopback.sent().tools).toHaveLength(30);
  expect(loopback.sent().tools.filter((tool: any) => tool.strict)).toHaveLength(strict);
});
