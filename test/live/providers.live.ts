// Checks the adapters against real APIs, with the keys in the environment. Each model costs a few small calls.
// Usage: npm run test:live -- anthropic:claude-haiku-5-5 openai:gpt-6-luna
import assert from 'node:assert/strict';
import { randomUUID } from 'node:crypto';
import { z } from 'zod';
import { createProviders } from '../../src/activities/providers';
import { messageOf } from '../../src/agent/errors';
import { callsOf, textOf, type Message } from '../../src/agent/messages';
import type { ModelRequest } from '../../src/agent/model';

const call = createProviders();
const question = z.object({ item: z.string(), warehouse: z.string().optional() });
const answer = z.object({ count: z.int().min(0).max(1000), note: z.string().optional() });
const tools = [
  { name: 'stock', description: 'Counts an item in stock.', input: z.toJSONSchema(question, { io: 'input' }) },
];
const user = (text: string): Message => ({ role: 'user', content: [{ type: 'text', text }] });

async function ask(name: string, fields: Pick<ModelRequest, 'messages'> & Partial<ModelRequest>) {
  const [provider = '', ...rest] = name.split(':');
  let streamed = '';
  const reply = await call(
    { provider, model: rest.join(':'), stableFrom: 0, tools: [], cacheKey: randomUUID(), ...fields },
    { signal: AbortSignal.timeout(300_000), onDelta: (type, text) => void (streamed += type === 'text' ? text : '') },
  );
  if (reply.type === 'fault') throw new Error(reply.message);
  assert.equal(reply.stop, 'end');
  assert.ok(reply.usage?.inputTokens && reply.usage.outputTokens, 'No usage was reported');
  return { parts: reply.parts, text: textOf(reply.parts), streamed };
}

const checks: Record<string, (model: string) => Promise<void>> = {
  async 'streams text'(model) {
    const { text, streamed } = await ask(model, { messages: [user('Say hello.')] });
    assert.match(text, /hello/i);
    assert.equal(streamed, text);
  },
  async 'calls a tool and answers in a schema'(model) {
    const fields = { tools, output: z.toJSONSchema(answer, { io: 'input' }) };
    const messages = [user('How many bolts are in stock? Use the tool.')];
    const { parts } = await ask(model, { ...fields, messages });
    const results = callsOf(parts).map((part) => {
      question.parse(JSON.parse(part.arguments));
      return { content: [{ type: 'text' as const, text: '417' }], isError: false };
    });
    assert.ok(results.length > 0, 'The model called no tool');
    messages.push({ role: 'assistant', model, parts }, { role: 'tool', results });
    assert.equal(answer.parse(JSON.parse((await ask(model, { ...fields, messages })).text)).count, 417);
  },
  async "continues another provider's conversation"(model) {
    const messages: Message[] = [
      user('How many bolts are in stock?'),
      {
        role: 'assistant',
        model: 'other:model',
        parts: [{ type: 'tool_call', id: '', name: 'stock', arguments: '{"item":' }],
      },
      { role: 'tool', results: [{ content: [{ type: 'text', text: '417' }], isError: false }] },
      user('Answer in digits.'),
    ];
    assert.match((await ask(model, { messages })).text, /417/);
  },
};

async function main(models: string[]) {
  if (models.length === 0) {
    console.error('Name the models to check: npm run test:live -- provider:model ...');
    process.exitCode = 2;
  }
  for (const model of models)
    for (const [name, check] of Object.entries(checks)) {
      try {
        await check(model);
        console.log(`ok    ${model} ${name}`);
      } catch (error) {
        console.log(`FAIL  ${model} ${name}: ${messageOf(error)}`);
        process.exitCode = 1;
      }
    }
}

void main(process.argv.slice(2));
