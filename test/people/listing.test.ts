import { agent, workflow } from 'perdure';
import { backendOf } from '../../src/client/app';
import { eventually, untilListed, useHarness } from '../support/harness';

const harness = useHarness();
const held = workflow({ name: 'held' }).waitFor('go');

test('the next page goes on from its place when the last run of a page has ended', async () => {
  const app = await harness.serve([held]);
  const ids: string[] = [];
  for (let count = 0; count < 5; count++) ids.unshift((await app.start(held, null)).id);
  await untilListed(app, ...ids);
  const first = await app.list({ limit: 2 });
  expect(first.map(({ id }) => id)).toEqual(ids.slice(0, 2));

  await app.get(ids[1]).signal('go');
  await eventually(async () => (await app.list({ status: 'completed' })).length > 0);
  const rest = await app.list({ after: first[1].cursor });
  expect(rest.map(({ id }) => id)).toEqual([...ids.slice(2), ids[1]]);
});

test("listing one owner's runs and messages does not fetch another's", async () => {
  const chat = agent({ name: 'chat', model: 'openai:m' });
  harness.provider.respond(() => 'Hi.');
  const app = await harness.serve([held, chat], { historyEvents: 1 });
  const runsOf = async (owner: string) => [
    (await app.start(held, null, { metadata: { owner } })).id,
    (await app.thread(chat, harness.queue.taskQueue + owner).start('Hello', { metadata: { owner } })).id,
  ];
  const [own, others] = [await runsOf('ann'), await runsOf('bob')];
  await untilListed(app, ...own, ...others);

  const list = jest.spyOn(backendOf(app).client.workflowService, 'listWorkflowExecutions');
  await eventually(async () => (await app.list({ metadata: { owner: 'ann' } })).length === 2);
  const fetched = JSON.stringify(await Promise.all(list.mock.results.map(({ value }) => value)));
  expect([...own, ...others].filter((id) => fetched.includes(id))).toEqual(own);
});

test('an id that would break the listing is refused', async () => {
  await expect((await harness.connect()).start(held, null, { id: 'a\0b' })).rejects.toThrow('NUL');
});
