import OpenAI from 'openai';
import { lookup } from '../harness/workload.mjs';
import { INSTRUCTIONS, MODEL, PARAMETERS, TOOL } from './agent.mjs';

const openai = new OpenAI();
const tools = [{ type: 'function', ...TOOL, parameters: PARAMETERS, strict: true }];

/** The barest agent loop. `step` wraps each call that a durable runtime would record. */
export async function loop(prompt, step) {
  const input = [{ role: 'user', content: prompt }];
  const ask = async () =>
    (await openai.responses.create({ model: MODEL, instructions: INSTRUCTIONS, input, tools })).output;
  for (let toolCalls = 0; ; toolCalls++) {
    const [item] = await step('model', ask);
    if (item.type === 'message') return { answer: item.content[0].text, toolCalls };
    const output = await step('lookup', () => lookup(JSON.parse(item.arguments)));
    input.push(item, { type: 'function_call_output', call_id: item.call_id, output });
  }
}

export const start = () => ({ run: (prompt) => loop(prompt, (_name, action) => action()) });
