import assert from 'node:assert/strict';
import { randomUUID } from 'node:crypto';
import { bytesIn, historyOf, withClient } from '../harness/history.mjs';
import { median } from '../harness/report.mjs';
import { answerFor, promptFor, range, timed, verifyResult } from '../harness/workload.mjs';

/** Runs a definition at a size and at ten times that. A ratio of 1 per unit means that it grows linearly. */
async function smallAndLarge({ worker, scaled, place }, { name, unit, small, inputFor = (count) => count, verify }) {
  const { call } = await worker();
  const measure = async (count) => {
    const id = randomUUID();
    const before = bytesIn(place.store);
    const { ms, value } = await timed(() => call('run', { name, input: inputFor(count), id }));
    verify(value, count);
    const { bytes, events, executions } = await withClient(place, (client) => historyOf(client, id));
    const [time, stored] = [ms / count, (bytes + bytesIn(place.store) - before) / count];
    const rows = [
      [`${count} ${unit}s: ms per ${unit}`, time],
      [`${count} ${unit}s: history bytes per ${unit}`, bytes / count],
      [`${count} ${unit}s: history plus store, bytes per ${unit}`, stored],
      [`${count} ${unit}s: events per execution, of ${executions}`, events / executions],
    ];
    return { time, stored, rows };
  };
  await measure(scaled(small / 10));
  const [few, many] = [await measure(scaled(small)), await measure(scaled(small) * 10)];
  return [
    ...few.rows,
    ...many.rows,
    [`Ratio of time per ${unit}`, many.time / few.time],
    [`Ratio of stored bytes per ${unit}`, many.stored / few.stored],
    ['Worker peak memory, MiB', (await call('usage')).peakMb],
  ];
}

export async function turns(context) {
  const rows = await smallAndLarge(context, {
    name: 'researcher',
    unit: 'turn',
    small: 500,
    inputFor: (count) => promptFor({ turns: count, bytes: 4096 }),
    verify({ error, output, toolCallResults }, count) {
      assert.equal(error, null);
      assert.ok(output.startsWith(`${count} turns`), output);
      assert.deepEqual(
        toolCallResults.map((record) => [record.input.step, record.output.length]),
        range(count).map((step) => [step, 4096]),
      );
    },
  });
  return [...rows, ['Summaries in all', (await context.provider.call('takeCounts')).summaries]];
}

function verifyOutput({ error, output }, expected) {
  assert.equal(error, null);
  assert.deepEqual(output, expected);
}

export const map = (context) =>
  smallAndLarge(context, {
    name: 'map',
    unit: 'item',
    small: 1000,
    verify: (result, count) =>
      verifyOutput(
        result,
        range(count).map((item) => item * 2),
      ),
  });

export const loop = (context) =>
  smallAndLarge(context, { name: 'loop', unit: 'round', small: 1000, verify: verifyOutput });

export async function thread({ worker, connect, scaled }) {
  const count = scaled(1000);
  const conversation = (await connect()).thread('researcher', 'long');
  const prompts = range(count).map((index) => `Message ${index}: ${promptFor()}`);
  // The first restart is orderly and the second a kill. Neither falls among the messages that are compared.
  const [stopAt, killAt] = [scaled(300), scaled(600)];
  let current = await worker();
  const times = [];
  for (const [index, prompt] of prompts.entries()) {
    if (index === stopAt || index === killAt) {
      await (index === stopAt ? current.stop() : current.kill('SIGKILL'));
      current = await worker();
    }
    const { ms, value } = await timed(() => conversation.run(prompt));
    verifyResult(value);
    times.push(ms);
  }
  const reading = await timed(() => conversation.messages());
  assert.deepEqual(
    reading.value.map(({ text }) => text),
    prompts.flatMap((prompt) => [prompt, answerFor()]),
  );
  const early = median(times.slice(scaled(90) - 1, scaled(110)));
  const late = median(times.slice(-scaled(20)));
  return [
    [`Messages ${scaled(90)} to ${scaled(110)}, median ms`, early],
    [`The last ${scaled(20)} of ${count}, median ms`, late],
    ['Ratio', late / early],
    ['First message after an orderly restart, ms', times[stopAt]],
    ['First message after a kill, ms', times[killAt]],
    ['Reading them all back, ms', reading.ms],
  ];
}
