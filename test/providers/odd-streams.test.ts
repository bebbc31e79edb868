import { callsOf, textOf } from '../../src/agent/messages';
import { PROTOCOLS, said, useCannedServer, user } from './harness';

const canned = useCannedServer();
const chunk = (delta: object, reason?: string) => ({ choices: [{ delta, finish_reason: reason }] });
const anthropic = (blocks: object[], reason: string) => [
  { type: 'message_start', message: { usage: { input_tokens: 5, cache_read_input_tokens: 1000, output_tokens: 1 } } },
  ...blocks.map((block, index) => ({ type: 'content_block_start', index, content_block: block })),
  { type: 'message_delta', delta: { stop_reason: reason }, usage: { cache_read_input_tokens: null, output_tokens: 7 } },
  { type: 'message_stop' },
];

test.each(PROTOCOLS)('%s: an error body or a web page under status 200 is not retried', async (provider) => {
  canned.body(200, 'application/json', '{"error":{"code":402,"message":"No credit"}}');
  expect(await canned.fault(provider)).toMatchObject({
    kind: 'quota',
    message: expect.stringContaining('No credit'),
  });
  canned.body(200, 'text/html', '<html></html>');
  expect(await canned.fault(provider)).toMatchObject({ kind: 'config', message: expect.stringContaining('_BASE_URL') });
});

test.each(PROTOCOLS)("%s: a proxy's long error page is a short passing fault", async (provider) => {
  canned.body(502, 'text/html', `Bad gateway ${'x'.repeat(100_000)}`);
  const fault = await canned.fault(provider);
  expect(fault).toMatchObject({ kind: 'passing', message: expect.stringContaining('Bad gateway') });
  expect(fault.message.length).toBeLessThanOrEqual(2000);
});

describe('Chat Completions', () => {
  const piece = (fields: object, name: string | undefined, text: unknown) =>
    chunk({ tool_calls: [{ ...fields, function: { name, arguments: text } }] });

  test.each([
    ['no index or id', [piece({}, 'f', '{"a":'), piece({}, undefined, '1}'), piece({}, 'f', '{"a":2}')]],
    ['one index for all', [piece({ index: 0, id: 'x' }, 'f', '{"a":1}'), piece({ index: 0, id: 'y' }, 'f', { a: 2 })]],
    [
      'interleaved pieces that repeat the name',
      [0, 1, 0, 1].map((index, step) => piece({ index, id: 'x' }, 'f', step < 2 ? '{"a":' : `${index + 1}}`)),
    ],
  ])('calls with %s are told apart', async (_name, events) => {
    canned.events([...events, chunk({}, 'stop')]);
    const reply = await canned.reply('compatible');
    expect(callsOf(reply.parts).map((call) => call.name + call.arguments)).toEqual(['f{"a":1}', 'f{"a":2}']);
    expect(reply.usage).toBeNull();
  });

  test('thinking that is counted only in the total is output', async () => {
    canned.events([
      { ...chunk({ content: 'a' }, 'stop'), usage: { prompt_tokens: 10, completion_tokens: 1, total_tokens: 51 } },
    ]);
    expect((await canned.reply('compatible')).usage).toMatchObject({ outputTokens: 41, reasoningTokens: 40 });
  });

  test('a complete reply is kept when the server leaves the connection open', async () => {
    canned.events([chunk({ content: 'Done' }, 'stop')], false);
    expect(textOf((await canned.reply('compatible')).parts)).toBe('Done');
  });

  test('an error without its envelope is still read', async () => {
    canned.body(400, 'application/json', '{"object":"error","message":"This model\'s maximum context length is 9"}');
    expect((await canned.fault('compatible')).kind).toBe('overflow');
  });
});

describe('Messages', () => {
  test('a null count leaves the earlier one', async () => {
    canned.events(anthropic([], 'end_turn'));
    expect(await canned.reply('anthropic')).toMatchObject({ parts: [], usage: { inputTokens: 1005, outputTokens: 7 } });
  });

  test.each([
    ['schema_enforcement_failed', 'passing'],
    ['model_context_window_exceeded', 'overflow'],
  ])('a reply that ends in %s is discarded but counted', async (reason, kind) => {
    canned.events(anthropic([{ type: 'tool_use', id: 'a', name: 'f', input: {} }], reason));
    const fault = await canned.fault('anthropic');
    expect([fault.kind, fault.usage?.outputTokens, fault.usageLost]).toEqual([kind, 7, undefined]);
  });

  test("a paused turn goes back last, with its hosted tool's blocks", async () => {
    const blocks = [{ type: 'server_tool_use', id: 'srvtoolu_1', name: 'web_search', input: { query: 'a' } }];
    canned.events(anthropic(blocks, 'pause_turn'));
    const reply = await canned.reply('anthropic');
    expect([reply.stop, callsOf(reply.parts)]).toEqual(['pause', []]);
    await canned.reply('anthropic', { messages: [user('Hi'), said('anthropic', reply)] });
    expect(canned.received.at(-1)!.body.messages.at(-1)).toEqual({ role: 'assistant', content: blocks });
  });
});

describe('Responses', () => {
  test('an overflow inside the stream is an overflow', async () => {
    canned.events([{ type: 'error', code: 'context_length_exceeded', message: 'Too long' }]);
    expect((await canned.fault('openai')).kind).toBe('overflow');
  });

  test('a call that is cut off keeps what was written of it', async () => {
    canned.events([
      {
        type: 'response.output_item.added',
        output_index: 0,
        item: { type: 'function_call', name: 'f', arguments: '' },
      },
      { type: 'response.function_call_arguments.delta', output_index: 0, delta: '{"a":' },
      {
        type: 'response.incomplete',
        response: { status: 'incomplete', incomplete_details: { reason: 'max_output_tokens' } },
      },
    ]);
    expect(await canned.reply('openai')).toMatchObject({ stop: 'length', parts: [{ id: '', arguments: '{"a":' }] });
  });

  test('reasoning without encrypted content is not sent back, nor are the ids that depend on it', async () => {
    const message = { type: 'message', id: 'msg_1', content: [{ type: 'output_text', text: 'Hello' }] };
    const output = [{ type: 'reasoning', id: 'rs_1', summary: [] }, message];
    canned.events([{ type: 'response.completed', response: { status: 'completed', output } }]);
    const reply = await canned.reply('openai');
    expect(canned.deltas.text).toBe('Hello');
    await canned.reply('openai', { messages: [user('Hi'), said('openai', reply), user('More')] });
    expect(canned.received.at(-1)!.body.input[1]).toEqual({ type: 'message', role: 'assistant', content: 'Hello' });
  });
});

test('a response that fails for its data residency is not retried', async () => {
  const error = { code: 'data_residency_mismatch', message: 'Wrong region.' };
  canned.events([{ type: 'response.failed', response: { status: 'failed', error } }]);
  expect((await canned.fault('openai')).kind).toBe('rejected');
});
