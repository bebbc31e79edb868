import { startLoopbackProvider } from '../support/loopback-provider';
import { answers, caller, lookup, said, useLoopback, user } from './harness';

const loopback = useLoopback();
const PATHS: Record<string, string> = { openai: '/responses', anthropic: '/v1/messages' };

async function post(provider: string, body: unknown) {
  const { baseUrl, apiKey } = loopback.server.settings[provider]!;
  const response = await fetch(baseUrl + (PATHS[provider] ?? '/chat/completions'), {
    method: 'POST',
    headers: { authorization: `Bearer ${apiKey}` },
    body: JSON.stringify(body),
  });
  return { status: response.status, text: await response.text() };
}

/** An accepted request that holds reasoning, text, a call and its result. */
async function validBody(provider: string) {
  loopback.server.respond(() => ({ reasoning: ['a', 'b', 'c'], text: 'Looking.', calls: [{ name: 'lookup' }] }));
  const reply = await loopback.reply(provider, { tools: [lookup] });
  await loopback.reply(provider, { tools: [lookup], messages: [user('Hi'), said(provider, reply), answers(reply)] });
  return loopback.sent();
}

const cases: [string, string, (body: any) => unknown][] = [
  ['anthropic', 'No tool result', (body) => (body.messages[2].content = 'Well?')],
  ['anthropic', 'No open tool call', (body) => body.messages[2].content.push(body.messages[2].content[0])],
  ['anthropic', 'Invalid tool call id', (body) => (body.messages[1].content[4].id = 'a.b')],
  ['anthropic', 'Duplicate tool call id', (body) => body.messages.push(...body.messages.slice(1))],
  ['anthropic', 'Invalid tool name', (body) => (body.tools[0].name = 'a.b')],
  ['anthropic', 'was modified', (body) => (body.messages[1].content[0].thinking = 'other')],
  ['anthropic', 'Invalid signature', (body) => body.messages[1].content.splice(1, 1)],
  ['anthropic', 'different conversation', (body) => (body.system = 'New')],
  ['anthropic', 'bound to', (body) => (body.messages[0].content = 'Other')],
  ['anthropic', 'non-whitespace', (body) => (body.messages[1].content[3].text = '')],
  ['anthropic', 'temperature', (body) => (body.temperature = 0)],
  ['anthropic', 'forced tool use', (body) => (body.tool_choice = { type: 'any' })],
  ['anthropic', 'minLength', (body) => (body.tools[0].input_schema.properties.query.minLength = 1)],
  ['anthropic', 'recursive', (body) => (body.tools[0].input_schema.properties.query = { $ref: '#' })],
  ['openai', 'No tool result', (body) => body.input.pop()],
  ['openai', 'not found', (body) => delete body.input[1].encrypted_content],
  ['openai', 'could not be verified', (body) => (body.input[1].encrypted_content = 'partial')],
  ['openai', "required 'reasoning' item", (body) => body.input.splice(1, 3)],
  ['openai', 'required following item', (body) => body.input.splice(4)],
  ['openai', "'required' is missing", (body) => (body.tools[0].parameters.required = [])],
  ['openai', 'temperature', (body) => Object.assign(body, { model: 'gpt-6-luna', temperature: 0 })],
  ['openai', 'lone surrogate', (body) => (body.instructions = '\ud83d')],
  ['compatible', 'No open tool call', (body) => body.messages.push(body.messages[2])],
  ['compatible', 'JSON object', (body) => (body.messages[1].tool_calls[0].function.arguments = '{')],
  ['deepseek', 'must be passed back', (body) => delete body.messages[1].reasoning_content],
  ['groq', 'reasoning_content', (body) => (body.messages[1].reasoning_content = '')],
  ['google', 'thought_signature', (body) => delete body.messages[1].tool_calls[0].extra_content],
  ['openrouter', 'Invalid signature', (body) => (body.messages[1].reasoning_details[0].text = 'other')],
];

test.each(cases)('as %s it turns down a damaged request with "%s"', async (provider, message, damage) => {
  const body = await validBody(provider);
  expect((await post(provider, body)).status).toBe(200);
  damage(body);
  expect(await post(provider, body)).toEqual({
    status: message === 'not found' ? 404 : 400,
    text: expect.stringContaining(message),
  });
  expect(loopback.server.rejections).toHaveLength(1);
});

test('thinking may be removed from the start', async () => {
  const body = await validBody('anthropic');
  body.messages[1].content.shift();
  expect((await post('anthropic', body)).status).toBe(200);
});

test('a lean server bills but keeps nothing', async () => {
  const lean = await startLoopbackProvider(({ prompt }) => prompt, { lean: true });
  const reply = await caller({ providers: lean.settings })
    .reply('openai')
    .finally(() => lean.close());
  expect([reply.parts, lean.requests, lean.billed]).toMatchObject([[{ text: 'Hi' }], [], reply.usage]);
});
