import { workflow } from 'perdure';
import { eventually, pendingOf, untilAborted } from '../support/harness';
import { ran, step, useTestApps } from '../testing/support';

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
    const app = await start([flow], [], options);
    const handle = await app.start(flow, null);
    await eventually(() => ran.length > 0);
    await app.advance('1h');
    expect(await handle.result()).toMatchObject(ending);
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
