import fc from 'fast-check';
import { agent, tool } from 'perdure';
import { z } from 'zod';
import { useHarness } from '../support/harness';
import type { Reply } from '../support/loopback-provider/types';

const harness = useHarness();
const reasoning = ['Hm', { redacted: true as const }];
const read = (size: number): Reply => ({ reasoning, calls: [{ name: 'read', input: { size } }] });
const REPLIES: Reply[] = [
  read(10),
  read(2500),
  read(20_000),
  { reasoning, text: '{"done":true}' },
  { reasoning, text: '{"done":true}' },
  { reasoning, text: 'A secret' },
  { reasoning, text: 'Forbidden' },
  { reasoning, text: 'Cut', stop: 'length' },
  { reasoning, stop: 'refusal' },
  { reasoning },
  { fault: { status: 400 } },
];

// The harness fails the test if the provider finds thinking under any prefix but the one that it was written under.
test("Claude's thinking stays valid in a thread with cascades, retractions, repairs, paging and summaries", async () => {
  const script = fc.sample(fc.constantFrom(...REPLIES), { seed: 7, numRuns: 500 });
  const seen = { thinking: 0, summaries: 0, paging: 0, models: new Set<string>() };
  harness.provider.respond(({ instructions, body, tools, model }) => {
    if (instructions.startsWith('You summarise')) return `Summary ${++seen.summaries}`;
    if (JSON.stringify(body).includes('"redacted_thinking"')) seen.thinking++;
    if (tools.length > 1) seen.paging++;
    seen.models.add(model);
    return script.shift()!;
  });
  const reader = agent({
    name: 'reader',
    model: ['anthropic:claude-haiku-5-5', 'openai:gpt-6-luna', 'anthropic:claude-opus-5-6'],
    contextWindow: 4000,
    tools: [
      tool({
        name: 'read',
        description: 'Reads.',
        input: z.object({ size: z.number() }),
        effect: 'read',
        run: ({ size }) => 'x'.repeat(size),
      }),
    ],
    guardrails: {
      output(text) {
        if (text === 'Forbidden') return { action: 'deny', reason: 'Not that.' };
        return text === 'A secret' ? { action: 'rewrite', value: 'Hidden' } : undefined;
      },
    },
  });
  const thread = (await harness.serve([reader])).thread(reader, 'bound');
  for (let message = 0; message < 30; message++)
    await thread.run(`Message ${message}`, message % 6 === 5 ? { output: z.object({ done: z.boolean() }) } : {});

  expect(harness.provider.rejections).toEqual([]);
  expect(seen.models.size).toBe(3);
  expect(seen.thinking).toBeGreaterThan(10);
  expect(Math.min(seen.summaries, seen.paging)).toBeGreaterThan(0);
});
