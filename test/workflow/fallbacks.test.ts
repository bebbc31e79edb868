import { agent, workflow } from 'perdure';
import type { TestApp } from 'perdure/testing';
import { eventually, pendingOf, untilAborted } from '../support/harness';
import { call, logged, model, ran, step, useTestApps } from '../testing/support';

const start = useTestApps();
const hangs = (more = {}) => ({
  effect: 'once' as const,
  run: (_scope: unknown, { signal }: { signal: AbortSignal }) => (ran.push('card'), untilAborted(signal)),
  ...more,
});
const paying = (body: (flow: any) => any) =>
  workflow({ name: 'paying' }).attempt('pay', body, (flow) => flow.step('bank', step('bank', 'by bank')), {
    timeout: '1h',
  });
const IN_DOUBT = { status: 'failed', error: { code: 'outcome_unknown', node: expect.stringMatching(/\/card$/) } };
const FELL_BACK = { status: 'completed', output: 'by bank' };

async function cutShort(app: TestApp) {
  const handle = await app.start('paying', null);
  await eventually(() => ran.length > 0);
  await app.advance('1h');
  return handle.result();
}

describe.each([
  ['in one execution', {}],
  ['continuing as new at every chance', { historyEvents: 1 }],
])('%s', (_how, options) => {
  test.each([
    ['nothing to go by', {}, IN_DOUBT, ['card']],
    ['an undo', { undo: () => ran.push('undo') }, FELL_BACK, ['card', 'undo', 'bank']],
    ['a recover that finds it not done', { recover: () => ({ outcome: 'not_done' }) }, FELL_BACK, ['card', 'bank']],
    ['a recover that cannot tell', { recover: () => ({ outcome: 'unknown' }) }, IN_DOUBT, ['card']],
    [
      'a recover that finds it done',
      { recover: () => ({ outcome: 'done', value: 'by card' }) },
      { status: 'completed', output: 'by card' },
      ['card'],
    ],
  ])("an attempt's timeout cuts short a once step with %s", async (_, more, ending, effects) => {
    const flow = paying((body) => body.step('card', hangs(more)));
    expect(await cutShort(await start([flow], [], options))).toMatchObject(ending);
    expect(ran).toEqual(effects);
  });
});

test("a sibling's failure cuts one short, and no attempt around it falls back", async () => {
  const fails = {
    effect: 'once',
    run: () => eventually(() => ran.length > 0).then(() => Promise.reject(new Error('No.'))),
  };
  const both = (flow: any) =>
    flow.parallel('both', {
      one: (lane: any) => lane.step('card', hangs()),
      other: (lane: any) => lane.step('stock', fails),
    });
  const flow = paying((body) => body.attempt('inner', both, (other: any) => other.step('cash', step('cash', 1))));
  expect(await (await start([flow])).run(flow, null)).toMatchObject(IN_DOUBT);
  expect(ran).toEqual(['card']);
});

test('nor does it for a once step that acted and gave a value that cannot be kept', async () => {
  const flow = paying((body) => body.step('card', step('card', new Date())));
  expect(await (await start([flow])).run(flow, null)).toMatchObject(IN_DOUBT);
  expect(ran).toEqual(['card']);
});

test('it does fall back when a person has failed the step', async () => {
  const flow = paying((body) => body.step('card', hangs({ timeout: 50 })));
  const handle = await (await start([flow])).start(flow, null);
  await handle.reject((await pendingOf(handle))[0].id);
  expect(await handle.result()).toMatchObject(FELL_BACK);
});

test('a once step that recover finds done is not doubled when the flow had more to do', async () => {
  const recover = () => ({ outcome: 'done', value: 'by card' });
  const flow = paying((body) => body.step('card', hangs({ recover })).output(() => 'paid'));
  expect(await cutShort(await start([flow]))).toMatchObject(IN_DOUBT);
  expect(ran).toEqual(['card']);
});

test.each(['workflow', 'agent'])('nor is a once call that is cut short inside a child %s', async (kind) => {
  const child =
    kind === 'agent'
      ? agent({ name: 'child', model, tools: [logged('charge', hangs())] })
      : workflow({ name: 'child' }).step('charge', hangs());
  const flow = paying((body) => body[kind]('card', child, () => 'Pay'));
  expect(await cutShort(await start([flow], kind === 'agent' ? [call('charge')] : []))).toMatchObject(IN_DOUBT);
  expect(ran).toEqual(['card']);
});

test('nor one that an agent was told of, and answered after', async () => {
  const child = agent({ name: 'child', model, tools: [logged('charge', hangs({ timeout: 50 }))] });
  const flow = paying((body) => body.agent('card', child, () => 'Pay').output(() => Promise.reject(new Error('No.'))));
  expect(await (await start([flow], [call('charge'), 'Unsure.'])).run(flow, null)).toMatchObject(IN_DOUBT);
  expect(ran).toEqual(['card']);
});

test("nor an agent's once call that finishes just after the stop", async () => {
  const run = (input: unknown, context: any) =>
    hangs()
      .run(input, context)
      .catch(() => 'paid');
  const child = agent({ name: 'child', model, tools: [logged('charge', { effect: 'once', run })] });
  const flow = paying((body) => body.agent('card', child, () => 'Pay'));
  expect(await cutShort(await start([flow], [call('charge')]))).toMatchObject(IN_DOUBT);
  expect(ran).toEqual(['card']);
});
