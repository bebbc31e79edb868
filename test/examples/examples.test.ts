import { mkdirSync, readdirSync, writeFileSync } from 'node:fs';
import path from 'node:path';
import { slugger } from '../../examples/optimiser';
import { books, order } from '../../examples/order';
import { research } from '../../examples/research';
import { baker } from '../../examples/retrieval';
import { article } from '../../examples/state-machine';
import { triage } from '../../examples/triage';
import { moderate } from '../../examples/voting';
import { eventually, pendingOf, useHarness } from '../support/harness';

const harness = useHarness();

test('research fans out, outlives a failed topic, and hands the findings to the writer', async () => {
  harness.provider.respond(({ instructions, prompt, turn, last }) => {
    if (instructions.startsWith('Split')) return JSON.stringify({ topics: ['fridge', 'flour', 'forbidden'] });
    if (instructions.startsWith('Write')) return prompt;
    if (prompt === 'forbidden') return { text: '', stop: 'refusal' };
    if (turn === 0) return { calls: [{ name: 'search_notes', input: { query: prompt } }] };
    const [{ title, text }] = JSON.parse(last);
    return JSON.stringify({ finding: text, sources: [title] });
  });
  const result = await (await harness.serve([research])).run(research, { question: 'Starter?' });
  expect(result).toMatchObject({ output: { sources: ['Storage', 'Feeding'] }, tokensUsed: harness.provider.billed });
  expect(JSON.parse(result.output!.report)).toMatchObject({
    missing: ['forbidden'],
    found: [{ finding: expect.stringContaining('once a week') }, {}],
  });
});

test('the order saga waits for its review, and compensates when shipping fails', async () => {
  harness.provider.respond(({ prompt }) =>
    JSON.stringify({ level: prompt.includes('AQ') ? 'high' : 'low', reason: 'Far away.' }),
  );
  const app = await harness.serve([order]);
  const risky = await app.start(order, { sku: 'kettle', quantity: 9, country: 'AQ' });
  const [item] = await pendingOf(risky);
  expect(item.prompt).toBe('Accept 9 × kettle? Far away.');
  expect([...books.reservations.values()]).toEqual([9]);
  await risky.answer(item.id, { accept: true });
  expect(await risky.result()).toMatchObject({
    status: 'failed',
    error: { node: 'shipment' },
    undone: ['charge', 'reservation'],
  });

  expect((await app.run(order, { sku: 'kettle', quantity: 2, country: 'PT' })).output).toMatchObject({ cents: 9800 });
  expect([[...books.reservations.values()], [...books.charges.values()]]).toEqual([[2], [9800]]);
});

test('a schedule runs the triage, which files what it can', async () => {
  const inbox = path.join(harness.queue.store, 'tickets');
  mkdirSync(inbox, { recursive: true });
  for (const [name, text] of Object.entries({ a: 'billing', b: 'shipping', empty: '' }))
    writeFileSync(path.join(inbox, `${name}.txt`), text);
  harness.provider.respond(({ prompt }) => JSON.stringify({ team: prompt }));
  const app = await harness.serve([triage]);
  const id = harness.queue.taskQueue;
  await app.schedules.create({ id, target: triage, input: { inbox }, cron: '0 2 * * *', timeZone: 'Europe/Lisbon' });
  await app.schedules.trigger(id);
  const runId = await eventually(async () => (await app.schedules.get(id)).recentRuns[0]);
  expect((await app.get(runId).result()).output).toEqual({ filed: 2, left: ['empty.txt'] });
  expect(readdirSync(path.join(inbox, 'billing'))).toEqual(['a.txt']);
  await app.schedules.delete(id);
});

test('the state machine goes round its cycle', async () => {
  harness.provider.respond(({ prompt }) => `Draft${JSON.parse(prompt).notes}`);
  const handle = await (await harness.serve([article])).start(article, 'Logs');
  await handle.answer((await pendingOf(handle))[0].id, { stage: 'draft', notes: ', shorter' });
  await handle.answer((await pendingOf(handle))[0].id, { stage: 'published' });
  expect((await handle.result()).output).toMatchObject({ stage: 'published', text: 'Draft, shorter' });
});

test('the majority decides the vote', async () => {
  harness.provider.respond(({ provider }) => JSON.stringify({ spam: provider !== 'openai' }));
  expect((await (await harness.serve([moderate])).run(moderate, 'Buy now')).output).toEqual({
    spam: true,
    votes: '2 of 3',
  });
});

test('the optimiser revises until its evaluator is satisfied', async () => {
  harness.provider.respond(({ last }) =>
    JSON.stringify({ pattern: last.includes('two--dashes') ? '^[a-z0-9]+(-[a-z0-9]+)*$' : '^[a-z0-9-]+$' }),
  );
  expect(await (await harness.serve([slugger])).run(slugger, 'Slugs')).toMatchObject({
    goalMet: true,
    verdicts: [{ met: false }, { met: true }],
  });
});

test('retrieval reaches the model through the instructions and through the tool', async () => {
  harness.provider.respond(({ turn, last }) =>
    turn === 0 ? { calls: [{ name: 'search_notes', input: { query: 'steam' } }] } : last,
  );
  expect((await (await harness.serve([baker])).run(baker, 'Why is my loaf dense?')).output).toContain('crisp crust');
  expect(harness.provider.requests[0].instructions).toContain('underproofed');
});
