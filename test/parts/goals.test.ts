import { agent, tool } from 'perdure';
import { z } from 'zod';
import { useHarness } from '../support/harness';

const harness = useHarness();
const look = tool({
  name: 'look',
  description: '',
  input: z.object({ n: z.number() }),
  effect: 'read',
  run: ({ n }) => `evidence ${n}`,
});
const seeker = (goal: object, options = {}) =>
  agent({
    name: 'seeker',
    model: 'anthropic:m',
    tools: [look],
    goal: { objective: 'Find it', judge: 'openai:judge', ...goal },
    ...options,
  });
const judged = () => harness.provider.requests.filter(({ model }) => model === 'judge');
function script(verdicts: unknown[], answer = 'Found') {
  harness.provider.respond(({ model, messages, turn }) => {
    if (model !== 'judge')
      return messages.at(-1)!.role === 'user' ? { calls: [{ name: 'look', input: { n: turn } }] } : answer;
    const verdict = verdicts[Math.min(judged().length, verdicts.length) - 1];
    return typeof verdict === 'string' ? verdict : JSON.stringify(verdict);
  });
}
const run = async (definition) => (await harness.serve([definition])).run<any>(definition.name, 'Go');

test('an unmet goal sends the reason back, with a fresh allowance of iterations, until the judge confirms it', async () => {
  const verdicts = [
    { met: false, reason: 'Look again' },
    { met: true, reason: 'There it is' },
  ];
  script(verdicts);
  expect(await run(seeker({}, { maxToolIterations: 1 }))).toMatchObject({
    success: true,
    goalMet: true,
    verdicts,
    modelName: 'anthropic:m',
    tokensUsed: harness.provider.billed,
  });
  expect(judged()[0]).toMatchObject({ tools: [], prompt: expect.stringMatching(/Find it[^]*evidence 0/) });
  expect(harness.provider.requests[3].last).toContain('Look again');
});

test.each([
  [0, 1],
  [2, 3],
])('with %i continuations the goal is judged %i times, and is then false', async (maxContinuations, times) => {
  script([{ met: false, reason: 'No' }]);
  expect(await run(seeker({ maxContinuations }))).toMatchObject({ success: true, output: 'Found', goalMet: false });
  expect(judged()).toHaveLength(times);
});

test.each(['Looks met to me', '{"met":"true","reason":""}', '[]'])('the verdict %s is never met', async (verdict) => {
  script([verdict]);
  expect((await run(seeker({ maxContinuations: 0 }))).goalMet).toBe(false);
});

test('every criterion must be met, also for structured output', async () => {
  const verdict = (second: boolean) => ({
    met: true,
    reason: 'Fine',
    criteria: [
      { met: true, reason: 'Yes' },
      { met: second, reason: 'See page 2' },
    ],
  });
  script([verdict(false), verdict(true)], '{"page":2}');
  const result = await run(seeker({ criteria: ['Cited', 'Paged'] }, { output: z.object({ page: z.number() }) }));
  expect(result).toMatchObject({
    goalMet: true,
    output: { page: 2 },
    verdicts: [{ met: false, criteria: [{ criterion: 'Cited' }, { criterion: 'Paged', met: false }] }, { met: true }],
  });
});

test('a judge function sees the evidence, and one that throws has not confirmed anything', async () => {
  script([]);
  const judge = jest
    .fn()
    .mockRejectedValueOnce(new Error('Suite crashed'))
    .mockResolvedValue({ met: true, reason: 'Green' });
  expect(await run(seeker({ judge }))).toMatchObject({
    goalMet: true,
    verdicts: [{ met: false, reason: expect.stringContaining('Suite crashed') }, { met: true }],
  });
  expect(judge.mock.calls[1][0]).toMatchObject({
    objective: 'Find it',
    output: 'Found',
    toolCallResults: [{ output: 'evidence 0' }, { output: 'evidence 2' }],
  });
});

test.each([
  [undefined, true, 7],
  ['ollama:other', false, undefined],
])("the judge %s has the agent's window and options only if it is the agent's model", async (judge, goalMet, seed) => {
  const providerOptions = { ollama: { seed: 7, stop: ['END'] } };
  const goal = { objective: 'Conclude.', judge, maxContinuations: 0 };
  const writer = agent({ name: 'writer', model: 'ollama:own', contextWindow: 128_000, providerOptions, goal });
  harness.provider.respond(({ instructions, last }) =>
    instructions.includes('independent judge')
      ? JSON.stringify({ met: last.includes('In conclusion'), reason: '' })
      : `${'w'.repeat(12_000)} In conclusion`,
  );
  expect(await (await harness.serve([writer])).run(writer, 'Go')).toMatchObject({ goalMet });
  const { body } = harness.provider.requests.at(-1)!;
  expect([body.seed, body.stop]).toEqual([seed, undefined]);
});

test("a judge gets neither the agent's answer format nor a thinking budget above its limit", async () => {
  const providerOptions = {
    anthropic: { thinking: { type: 'enabled', budget_tokens: 40_000 }, output_config: { effort: 'low', format: null } },
  };
  const writer = agent({
    name: 'writer',
    model: 'anthropic:m',
    maxTokens: 64_000,
    providerOptions,
    goal: { objective: 'Conclude.' },
  });
  harness.provider.respond(() => '{"met":true,"reason":""}');
  await (await harness.serve([writer])).run(writer, 'Go');
  expect(harness.provider.requests[1].body).toMatchObject({
    max_tokens: 64_000,
    output_config: { effort: 'low', format: { type: 'json_schema' } },
  });
});
