import { agent, type App } from 'perdure';
import { backendOf } from '../../src/client/app';
import { eventually, latch, sleep, useHarness } from '../support/harness';

const harness = useHarness();
const first = agent({ name: 'first', model: 'openai:gpt-5.6-luna' });
const second = agent({ name: 'second', model: 'anthropic:claude-haiku-5-5' });

/** Resolves once the run's model call has sent a heartbeat. */
function heartbeatOf(app: App, id: string) {
  const handle = backendOf(app).client.workflow.getHandle(id);
  return eventually(async () => (await handle.describe()).raw.pendingActivities?.[0]?.lastHeartbeatTime);
}

function holdCalls() {
  const gate = latch<string>();
  harness.provider.respond(({ prompt }) => (prompt === 'Hold' ? gate.opened : 'Quick'));
  return gate;
}

test('no more calls are in flight than the variable allows', async () => {
  let [active, most] = [0, 0];
  const full = latch();
  harness.provider.respond(async () => {
    most = Math.max(most, ++active);
    if (active === 2) full.open();
    await full.opened;
    await sleep(100);
    active--;
    return 'Done';
  });
  process.env.PERDURE_MODEL_CONCURRENCY = '2';
  const app = await harness.serve([first, second]).finally(() => delete process.env.PERDURE_MODEL_CONCURRENCY);
  const results = await Promise.all(Array.from({ length: 8 }, (_, index) => app.run(index % 2 ? first : second, 'Go')));

  expect(results.map(({ output }) => output)).toEqual(Array(8).fill('Done'));
  expect(most).toBe(2);
});

test('a rate holds calls back until earlier ones have left its window', async () => {
  const times: number[] = [];
  const own = async () => {
    times.push(performance.now());
    return {
      type: 'reply' as const,
      parts: [{ type: 'text' as const, text: 'Done' }],
      stop: 'end' as const,
      usage: null,
    };
  };
  const before = performance.now();
  const modelLimits = { rate: { calls: 2, per: 1000 } };
  const app = await harness.serve([first], { modelLimits, providers: { openai: own } });
  await Promise.all(Array.from({ length: 7 }, () => app.run(first, 'Go')));

  expect(times).toHaveLength(7);
  times.forEach((time, index) => expect(time - before).toBeGreaterThan(Math.floor(index / 2) * 1000));
});

test("one provider's backlog does not hold up another, and a waiting call heartbeats and can be cancelled", async () => {
  const gate = holdCalls();
  const modelLimits = {
    concurrency: 2,
    providers: { openai: { concurrency: 1, rate: { calls: 2, per: '1h' as const } } },
  };
  const app = await harness.serve([first, second], { modelLimits });
  const holding = await app.start(first, 'Hold');
  await eventually(() => harness.provider.requests.length);
  const waiting = await app.start(first, 'Cancelled');
  await heartbeatOf(app, waiting.id);
  expect(await app.run(second, 'Other')).toMatchObject({ output: 'Quick' });

  await waiting.cancel();
  expect(await waiting.result()).toMatchObject({ errorCode: 'cancelled', usageComplete: true });
  gate.open('Held');
  await holding.result();
  // The cancelled call used none of the rate.
  expect(await app.run(first, 'After')).toMatchObject({ output: 'Quick' });
  expect(harness.provider.requests.map(({ prompt }) => prompt)).toEqual(['Hold', 'Other', 'After']);
});

test('a worker that stops hands its waiting calls to another', async () => {
  holdCalls();
  const modelLimits = { rate: { calls: 1, per: '1h' as const } };
  const app = await harness.serve([first], { modelLimits, shutdownGrace: '10m' });
  await app.run(first, 'One');
  const { id } = await app.start(first, 'Two');
  await heartbeatOf(app, id);
  await app.close();

  expect(await (await harness.serve([first])).get(id).result()).toMatchObject({ output: 'Quick', usageComplete: true });
});

test('a mistaken limit is refused by name', async () => {
  const modelLimits = { providers: { openai: { perMinute: 5 } } } as never;
  await expect(harness.serve([first], { modelLimits })).rejects.toThrow(/modelLimits.providers.openai.*"perMinute"/);
});
