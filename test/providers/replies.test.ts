import { callsOf, textOf, type Message } from '../../src/agent/messages';
import { PROVIDERS } from '../support/loopback-provider';
import { answers, lookup, PIXEL, PROTOCOLS, said, useLoopback, user } from './harness';

const loopback = useLoopback();
const tools = [lookup];
const call = { name: 'lookup', input: { query: 'a' } };

/** Gets a reply, answers its calls, and sends the conversation on. */
async function roundTrip(provider: string, next = provider, fields = {}) {
  const reply = await loopback.reply(provider, { tools });
  const messages = [user('Hi'), said(provider, reply), answers(reply)];
  await loopback.reply(next, { tools, messages, ...fields });
  return { reply, messages };
}

describe.each(PROVIDERS)('%s', (provider) => {
  test('streams text and reasoning, and counts cached tokens once', async () => {
    const usage = {
      inputTokens: 1250,
      outputTokens: 30,
      cacheReadTokens: 1000,
      cacheWriteTokens: 200,
      reasoningTokens: 9,
    };
    loopback.server.respond(() => ({ reasoning: 'Hmm', text: ['Hel', 'lo ', '🌍'], usage }));
    const reply = await loopback.reply(provider, { instructions: 'Be brief.' });
    expect([textOf(reply.parts), textOf(reply.parts, 'reasoning'), reply.stop]).toEqual(['Hello 🌍', 'Hmm', 'end']);
    expect(loopback.deltas).toEqual({ text: 'Hello 🌍', reasoning: 'Hmm' });
    expect(reply.usage).toEqual(usage);
    expect(loopback.server.billed).toEqual(usage);
    expect(loopback.server.requests).toMatchObject([{ provider, instructions: 'Be brief.', prompt: 'Hi', turn: 0 }]);
  });

  test('passes on empty and broken arguments as written, and sends back a valid conversation', async () => {
    const written = ['', '{"query": oops}', '[1]', '{"query":"ha'];
    loopback.server.respond(() => ({
      calls: written.map((text) => ({ name: 'lookup', arguments: text })),
      stop: 'length',
    }));
    const { reply } = await roundTrip(provider);
    expect(reply.stop).toBe('length');
    expect(callsOf(reply.parts).map((part) => part.arguments)).toEqual(written);
    expect(loopback.server.requests[1]!.messages[1]!.calls!.map(({ input }) => input)).toEqual([
      {},
      ...written.slice(1).map((text) => ({ invalid_arguments: text })),
    ]);
  });

  test('keeps calls that arrive under a plain stop', async () => {
    loopback.server.respond(() => ({ calls: [call, call], stop: 'stop' }));
    const reply = await loopback.reply(provider, { tools });
    expect([reply.stop, callsOf(reply.parts).length]).toEqual(['end', 2]);
  });

  test('gives repeated and empty call ids unique ones that never change', async () => {
    loopback.server.respond(() => ({ reasoning: 'Hmm', calls: ['call_0', ''].map((id) => ({ ...call, id })) }));
    const messages = [user('Hi')];
    for (let turn = 0; turn < 4; turn++) {
      const reply = await loopback.reply(provider, { tools, messages });
      messages.push(said(provider, reply), answers(reply, `result ${turn}`, turn === 1));
    }
    const [, , earlier, later] = loopback.server.requests.map((request) =>
      request.messages.flatMap(({ calls = [] }) => calls.map(({ id }) => id)),
    );
    expect(new Set(later).size).toBe(6);
    expect(later!.slice(0, 4)).toEqual(earlier);
    expect(later![0]).toBe('call_0');
    expect(loopback.server.requests[3]!.toolResults).toEqual(
      [0, 0, 1, 1, 2, 2].map((turn) => ({ text: `result ${turn}`, isError: turn === 1 })),
    );
  });

  test('reports a refusal', async () => {
    loopback.server.respond(() => ({ text: 'No.', stop: 'refusal' }));
    expect((await loopback.reply(provider)).stop).toBe('refusal');
  });

  test('accepts calls in the history when no tool is offered', async () => {
    loopback.server.respond(() => ({ reasoning: 'Hmm', calls: [call] }));
    await roundTrip(provider, provider, { tools: [] });
    expect(loopback.server.requests[1]).toMatchObject({ tools: [], toolResults: [{ text: 'done' }] });
  });

  test("shows a tool's image to the model, or says that it cannot", async () => {
    loopback.server.respond(() => ({ calls: [call] }));
    const reply = await loopback.reply(provider, { tools });
    const content = ['image/png', 'image/svg+xml'].map((mediaType) => ({
      type: 'image' as const,
      data: PIXEL,
      mediaType,
    }));
    const result: Message = { role: 'tool', results: [{ content, isError: false }] };
    await loopback.reply(provider, { tools, messages: [user('Hi'), said(provider, reply), result, user('Well?')] });
    expect(JSON.stringify(loopback.sent()).split(PIXEL).length - 1).toBe(provider === 'deepseek' ? 0 : 1);
    expect(loopback.server.requests[1]!.toolResults[0]!.text).toContain('image/svg+xml was left out');
  });
});

describe('reasoning', () => {
  const thoughtful = () => ({ reasoning: ['First', '', { redacted: true as const }], text: 'Looking.', calls: [call] });
  const blockTypes = (index: number) => loopback.sent().messages[index].content.map((block: any) => block.type);
  beforeEach(() => loopback.server.respond(thoughtful));

  test('signed, empty and redacted thinking goes back to Anthropic in order', async () => {
    await roundTrip('anthropic');
    expect(blockTypes(1)).toEqual(['thinking', 'thinking', 'redacted_thinking', 'text', 'tool_use']);
  });

  test('thinking from before a change of instructions is left out, and later thinking is kept', async () => {
    const { messages } = await roundTrip('anthropic');
    const changed = { tools, messages: [user('A summary'), ...messages.slice(1)], stableFrom: 3 };
    const reply = await loopback.reply('anthropic', changed);
    changed.messages.push(said('anthropic', reply), answers(reply));
    await loopback.reply('anthropic', changed);
    expect(blockTypes(1)).toEqual(['text', 'tool_use']);
    expect(blockTypes(3)).toHaveLength(5);
  });

  test('thinking is left out when a described output schema changes the system prompt', async () => {
    await roundTrip('anthropic', 'anthropic', { output: { type: 'object', additionalProperties: { type: 'number' } } });
    expect(blockTypes(1)).toEqual(['text', 'tool_use']);
  });

  test('Responses gets reasoning, text and call back together and in order', async () => {
    await roundTrip('openai');
    const items = loopback.sent().input.slice(1);
    expect(items.map((item: any) => item.type).join()).toBe(
      'reasoning,reasoning,reasoning,message,function_call,function_call_output',
    );
    expect(items[3]).toMatchObject({ id: expect.stringMatching(/^msg_/), phase: 'final_answer' });
    expect(loopback.sent()).toMatchObject({ store: false, prompt_cache_key: 'key' });
  });

  test.each([
    ['deepseek', /"reasoning_content":"First"/],
    ['openrouter', /"text":"First","signature":.*"reasoning.encrypted"/],
    ['google', /"thought_signature":"(?!skip)/],
  ])('%s gets its own extension back', async (provider, pattern) => {
    await roundTrip(provider);
    expect(JSON.stringify(loopback.sent())).toMatch(pattern);
  });

  test.each(['openai', 'anthropic', 'google', 'openrouter', 'deepseek'])(
    'of %s goes to no other provider',
    async (author) => {
      for (const other of PROVIDERS.filter((name) => name !== author)) {
        const { reply } = await roundTrip(author, other);
        const secrets = JSON.stringify(reply.parts.map((part) => part.opaque)).match(/[\w-]{40,}/g) ?? [];
        for (const secret of ['First', ...secrets]) expect(JSON.stringify(loopback.sent())).not.toContain(secret);
      }
    },
  );

  test('commentary before a final answer is reasoning, and goes back with its phase', async () => {
    loopback.server.respond(() => ({ commentary: 'One moment.', text: '{"a":1}' }));
    const reply = await loopback.reply('openai');
    expect(textOf(reply.parts)).toBe('{"a":1}');
    expect(loopback.deltas).toEqual({ text: '{"a":1}', reasoning: 'One moment.' });
    await loopback.reply('openai', { messages: [user('Hi'), said('openai', reply), user('More')] });
    expect(loopback.sent().input[1]).toMatchObject({ phase: 'commentary', content: 'One moment.' });
  });

  test('commentary before a call is text', async () => {
    loopback.server.respond(() => ({ commentary: 'One moment.', calls: [call] }));
    const reply = await loopback.reply('openai', { tools });
    expect([textOf(reply.parts), loopback.deltas.text]).toEqual(['One moment.', 'One moment.']);
  });
});

describe('request fields', () => {
  test.each(PROTOCOLS)('%s gets images and PDFs', async (provider) => {
    const content = [
      { type: 'image' as const, url: `data:image/png;base64,${PIXEL}` },
      { type: 'image' as const, url: 'https://example.com/a.png' },
      { type: 'file' as const, data: 'JVBERi0=', mediaType: 'application/pdf' },
    ];
    await loopback.reply(provider, { messages: [{ role: 'user', content }] });
    const parts = (loopback.sent().input ?? loopback.sent().messages)[0].content;
    expect(parts.map((part: any) => JSON.stringify(part))).toEqual(
      [PIXEL, 'example.com/a.png', 'JVBERi0='].map((text) => expect.stringContaining(text)),
    );
  });

  test.each([
    ['anthropic', 'claude-sonnet-5-6', undefined, undefined],
    ['openai', 'gpt-6-luna', undefined, undefined],
    ['openai', 'gpt-6-luna', { reasoning: { effort: 'none' } }, 0],
    ['openai', 'gpt-4.1', undefined, 0],
    ['groq', 'openai/gpt-oss-20b', undefined, 0],
  ])('%s:%s with options %j gets the temperature %s', async (provider, model, options, temperature) => {
    await loopback.reply(provider, { model, options, temperature: 0 });
    expect(loopback.sent().temperature).toBe(temperature);
  });

  test('Anthropic caches by default, and options merge into the body or remove from it', async () => {
    await loopback.reply('anthropic');
    expect(loopback.sent()).toMatchObject({ cache_control: { type: 'ephemeral' }, max_tokens: 32_000 });
    const options = { output_config: { effort: 'low' }, cache_control: null, stream: false };
    await loopback.reply('anthropic', { output: lookup.input, options });
    expect(loopback.sent().output_config).toMatchObject({ effort: 'low', format: { type: 'json_schema' } });
    expect(loopback.sent()).not.toHaveProperty('cache_control');
  });
});
