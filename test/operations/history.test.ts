import { defaultPayloadConverter } from '@temporalio/common';
import { agent, type App, type LifecycleEvent, tool, workflow } from 'perdure';
import { z } from 'zod';
import { backendOf } from '../../src/client/app';
import { eventually, pendingOf, useHarness } from '../support/harness';

const harness = useHarness();
const model = 'openai:gpt-5.6-luna';
const refund = tool({
  name: 'refund',
  description: 'Refunds.',
  input: z.object({}),
  effect: 'once',
  approval: true,
  run: () => 'x'.repeat(40_000),
});
const support = agent({ name: 'support', model, tools: [refund], instructions: () => 'Help.' });

beforeEach(() =>
  harness.provider.respond(({ turn }) => (turn === 0 ? { calls: [{ name: 'refund', input: {} }] } : 'Done')),
);

async function summariesOf(app: App, id: string) {
  const { events } = await backendOf(app).client.workflow.getHandle(id).fetchHistory();
  const scheduled = events!.filter((event) => event.activityTaskScheduledEventAttributes);
  return scheduled.map(
    ({ userMetadata }) => userMetadata?.summary && defaultPayloadConverter.fromPayload(userMetadata.summary),
  );
}

test("every activity has a summary for Temporal's UI: the model, the tool or the node", async () => {
  const saga = workflow({ name: 'saga' })
    .map(
      'items',
      () => [1],
      (each) => each.step('reserve', { effect: 'idempotent', run: () => 1, undo: () => null }),
    )
    .step('pay', { effect: 'once', run: () => Promise.reject(new Error('Declined')) });
  const app = await harness.serve([support, saga]);
  const handle = await app.start(support, 'Refund');
  await handle.approve((await pendingOf(handle))[0].id);
  await handle.result();
  await app.run(saga, null, { id: 'summarised' });

  const summaries = [...(await summariesOf(app, handle.id)), ...(await summariesOf(app, 'summarised'))];
  expect(summaries).toEqual(summaries.map(() => expect.stringMatching(/\w/)));
  expect(summaries).toEqual(
    expect.arrayContaining([
      'Plan the run',
      model,
      'refund',
      'Make the result',
      'items[0]/reserve',
      'pay',
      expect.stringMatching(/undo/i),
    ]),
  );
});

test('onEvent gets each event once, across a restart and a replay', async () => {
  const seen: LifecycleEvent[][] = [[], [], []];
  const serve = (index: number) => harness.serve([support], { onEvent: (event) => seen[index].push(event) });
  const first = await serve(0);
  const { id } = await first.start(support, 'Refund');
  const [pending] = await pendingOf(first.get(id));
  await first.close();
  const second = await serve(1);
  await second.get(id).approve(pending.id);
  const result = await second.get(id).result();
  await second.close();
  const third = await serve(2);
  // A status leaves out the turn if the worker takes more than a few seconds to replay the run.
  await eventually(async () => (await third.get(id).status()).turn !== null);
  await third.close();

  expect(seen.map((events) => events.map(({ type }) => type))).toEqual([
    ['start', 'usage', 'tool_call', 'approval'],
    ['decision', 'tool_result', 'usage', 'text', 'end'],
    [],
  ]);
  expect(seen[1].at(-1)).toEqual({ type: 'end', result, runId: id, name: 'support', depth: 0 });
});

test('a hook that throws is a warning, and gets the later events all the same', async () => {
  harness.provider.respond(() => 'Hello');
  const app = await harness.serve([support], { onEvent: ({ type }) => Promise.reject(new Error(type)) });
  expect(await app.run(support, 'Hi')).toMatchObject({ output: 'Hello' });
  await app.close();

  expect(harness.warnings).toEqual(['start', 'usage', 'text', 'end'].map((type) => `onEvent failed: ${type}`));
});
