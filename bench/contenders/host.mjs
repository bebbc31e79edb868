// One contender's process: its worker and its client.
import assert from 'node:assert/strict';
import { randomUUID } from 'node:crypto';
import { givenOptions, serve } from '../harness/processes.mjs';
import { answerFor, executionsSoFar, promptFor, range, timed } from '../harness/workload.mjs';

const options = givenOptions();
const { start } = await import(`./${options.module}.mjs`);
const contender = await start(options);

/** Starts all the runs at once, and checks each. */
async function batch({ runs = 1, ...script }) {
  const ids = range(runs).map(() => randomUUID());
  const executions = executionsSoFar();
  const before = process.cpuUsage();
  const { ms, value } = await timed(() => Promise.all(ids.map((id) => contender.run(promptFor(script), id))));
  const { user, system } = process.cpuUsage(before);
  for (const result of value) assert.deepEqual(result, { answer: answerFor(script), toolCalls: script.turns });
  assert.equal(executionsSoFar() - executions, runs * script.turns, 'Each tool call runs once.');
  return { ids, ms, cpuMs: (user + system) / 1000, peakMb: process.resourceUsage().maxRSS / 1024 };
}

serve({ batch, close: () => contender.close?.() });
