import { readFileSync } from 'node:fs';
import { agent, type Definition, workflow } from 'perdure';
import { checkDeploy, scriptedModel } from 'perdure/testing';
import { z } from 'zod';
import { Replayer, replayer } from '../../src/recording/replayer';
import { pendingOf, untilListed, useHarness } from '../support/harness';
import { logged, model, step } from './support';

const harness = useHarness();

/** Leaves a run waiting for a person with no worker, and gives a way to check definitions against it. */
async function waiting(
  definition: Definition,
  script: Parameters<typeof scriptedModel>[0],
  runs: number,
  options = {},
) {
  const app = await harness.serve([definition], { providers: { openai: scriptedModel(script) }, ...options });
  const handle = await app.start(definition.name, 'Go');
  const [item] = await pendingOf(handle);
  await app.close();
  const client = await harness.connect();
  await untilListed(client, handle.id, item.runId);
  expect((await checkDeploy(client, [definition])).checked).toBe(runs);
  return async (...definitions: Definition[]) =>
    (await checkDeploy(client, definitions)).problems.map(({ name, effect, reason }) => `${name} ${effect}: ${reason}`);
}

test.each([[undefined], [8]])(
  "an agent's open run is named with what it would miss (historyEvents: %s)",
  async (historyEvents) => {
    const refund = (more = {}) => logged('refund', { approval: true, ...more });
    const support = (more = {}) => agent({ name: 'support', model, tools: [logged('lookup'), refund()], ...more });
    const script = ['lookup', 'refund'].map((name) => ({ toolCalls: [{ name, input: { id: '7' } }] }));
    const check = await waiting(support(), script, 1, { historyEvents });

    expect(await check(support({ instructions: 'New.', tools: [logged('lookup'), refund(), logged('more')] }))).toEqual(
      [],
    );
    expect(await check(support(), support({ version: 2, tools: [] }))).toEqual([]);
    const cases: [Definition, RegExp][] = [
      [support({ name: 'other' }), /^support blocks: There is no definition "support"/],
      [support({ version: 2 }), /blocks: Version 1 of "support" is gone/],
      [workflow({ name: 'support' }), /blocks: .*no longer of the kind agent/],
      [support({ tools: [refund()] }), /blocks: The tool "lookup".*is gone.*may still call it/],
      [support({ tools: [logged('lookup')] }), /blocks: The tool "refund".*waits for approval/],
      [support({ tools: [agent({ name: 'lookup', model }), refund()] }), /blocks: .*another kind/],
      [support({ tools: [logged('lookup'), refund({ input: z.object({}) })] }), /breaks: .*would be refused/],
    ];
    for (const [definition, problem] of cases)
      expect(await check(definition)).toEqual([expect.stringMatching(problem)]);
  },
);

test("a workflow's open run is named only for nodes that it still needs", async () => {
  const reviewer = workflow({ name: 'reviewer' }).human('review', { answer: z.boolean() });
  const claim = (change = '') => {
    let flow: any = workflow({ name: 'claim' });
    if (change !== 'past') flow = flow.step('load', step('load', 1));
    if (change.startsWith('added')) flow = flow.step('extra', step('extra', 1));
    return flow
      .step('book', step('book', 1, change === 'undo' ? {} : { undo: () => undefined }))
      .branch('route', () => 'slow', {
        slow: (lane: any) => lane.workflow('asked', reviewer, () => null),
        fast: (lane: any) => (change === 'untaken' ? lane : lane.step('skip', step('skip', 1))),
      })
      [change === 'type' ? 'sleep' : 'step'](
        change === 'renamed' ? 'settle' : 'pay',
        change === 'type' ? '1s' : step('pay', 1),
      )
      .output(change === 'added and read' ? ({ extra }: any) => extra : () => 1);
  };
  const check = await waiting(claim(), [], 2);

  for (const harmless of ['', 'past', 'untaken', 'added']) expect(await check(claim(harmless))).toEqual([]);
  expect(await check(claim('renamed'))).toEqual(['claim blocks: The node "pay" is gone, and the run still needs it.']);
  expect(await check(claim('type'))).toEqual([expect.stringContaining('from step to sleep')]);
  expect(await check(claim('undo'))).toEqual([expect.stringContaining('"book" has lost its undo')]);
  expect(await check(claim('added and read'))).toEqual([expect.stringContaining('"output" reads "extra"')]);
  expect(await check(workflow({ name: 'reviewer' }))).toEqual(
    expect.arrayContaining([
      expect.stringMatching(/^reviewer blocks: The node "review"/),
      expect.stringMatching(/^claim blocks/),
    ]),
  );
});

test('an open run whose history the new workflow code does not replay is named', async () => {
  const ask = workflow({ name: 'ask' }).human('review', { answer: z.boolean() });
  const check = await waiting(ask, [], 1);
  const code = readFileSync(require.resolve('../../dist/workflow-bundle.js'), 'utf8');
  const changed = new Replayer({
    code: code.replace('async function human(task) {', '$& await task.run.before(0, () => false);'),
  });
  const spy = jest.spyOn(replayer, 'trace').mockImplementation((execution) => changed.trace(execution));
  const problems = await check(ask).finally(() => (spy.mockRestore(), changed.close()));
  expect(problems).toEqual([expect.stringContaining('ask breaks: Its history does not replay')]);
});

test('a changed output schema breaks an open run', async () => {
  const judge = (output: z.ZodType) =>
    agent({ name: 'judge', model, output, tools: [logged('ask', { approval: true })] });
  const check = await waiting(
    judge(z.object({ level: z.string() })),
    [{ toolCalls: [{ name: 'ask', input: { id: '7' } }] }],
    1,
  );
  expect(await check(judge(z.object({ level: z.string() })))).toEqual([]);
  expect(await check(judge(z.object({ level: z.string(), why: z.string() })))).toEqual([
    expect.stringContaining('breaks: Its output schema has changed'),
  ]);
});

test("a new case, and an undo that a map's earlier item still needs, block one", async () => {
  const flow = ({ undo = true, cases = ['a'] }) =>
    (workflow({ name: 'flow' }) as any)
      .map(
        'each',
        () => [1, 2],
        (each: any) =>
          each
            .step('book', step('book', 1, undo ? { undo: () => undefined } : {}))
            .output(({ item }: any) => (item === 1 ? item : Promise.reject(new Error('No.')))),
        { errors: 'collect', concurrency: 1 },
      )
      .human('go', { answer: z.boolean() })
      .branch('way', () => 'a', Object.fromEntries(cases.map((name) => [name, (lane: any) => lane])));
  const check = await waiting(flow({}), [], 1);
  expect(await check(flow({ undo: false }))).toEqual([expect.stringContaining('"each/book" has lost its undo')]);
  expect(await check(flow({ cases: ['a', 'b'] }))).toEqual([expect.stringContaining('may choose the case "b"')]);
});
