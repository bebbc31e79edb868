import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { callsOf, textOf } from '../../src/agent/messages';
import { useCannedServer } from './harness';

const folder = process.env.RECORDED_STREAMS;
if (!folder) throw new Error('Set RECORDED_STREAMS to a folder of recorded streams with an expected.json.');
const read = (file: string) => readFileSync(join(folder, file), 'utf8');
const PROVIDERS: Record<string, string> = { messages: 'anthropic', responses: 'openai', chat: 'compatible' };
const canned = useCannedServer();

function responsesIn(file: string) {
  const responses: object[][] = [];
  for (const line of read(file).split('\n').filter(Boolean)) {
    const event = JSON.parse(line);
    if (responses.length === 0 || event.type === 'response.created') responses.push([]);
    responses.at(-1)!.push(event);
  }
  return responses;
}

function normalised(usage: any) {
  const { cache_read_input_tokens: read = 0, cache_creation_input_tokens: written = 0 } = usage;
  return {
    inputTokens: (usage.input_tokens ?? usage.prompt_tokens) + read + written,
    outputTokens: usage.output_tokens ?? usage.completion_tokens,
    cacheReadTokens: (usage.input_tokens_details ?? usage.prompt_tokens_details)?.cached_tokens ?? read,
    cacheWriteTokens: written,
    reasoningTokens: (usage.output_tokens_details ?? usage.completion_tokens_details)?.reasoning_tokens ?? 0,
  };
}

test.each(Object.entries<any[]>(JSON.parse(read('expected.json'))))(
  '%s gives the expected text, calls and usage',
  async (file, expectations) => {
    const provider = PROVIDERS[file.split('/')[0]!]!;
    const responses = responsesIn(file);
    expect(responses).toHaveLength(expectations.length);
    for (const [index, expected] of expectations.entries()) {
      canned.events(responses[index]!);
      if (expected.error) {
        const fault = await canned.fault(provider);
        expect(fault).toMatchObject({ kind: 'quota', message: expect.stringContaining(expected.error.message) });
        continue;
      }
      const reply = await canned.reply(provider);
      const texts: any[] = Array.isArray(expected.text) ? expected.text : [{ text: expected.text }];
      const answer = texts.filter(({ phase }) => phase !== 'commentary').map(({ text }) => text);
      expect(textOf(reply.parts)).toBe(answer.join(''));
      expect(canned.deltas.text).toBe(answer.join(''));
      for (const { text } of texts.filter(({ phase }) => phase === 'commentary'))
        expect(reply.parts).toContainEqual(expect.objectContaining({ type: 'reasoning', text }));
      const calls = callsOf(reply.parts).map((call) => ({
        name: call.name,
        input: JSON.parse(call.arguments || '{}'),
      }));
      expect(calls).toEqual(expected.toolCalls);
      expect(reply.stop).toBe(expected.stop === 'refusal' ? 'refusal' : 'end');
      expect(reply.usage).toEqual(normalised(expected.usage));
    }
  },
);
