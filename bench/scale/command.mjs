import assert from 'node:assert/strict';
import { writeFileSync } from 'node:fs';
import path from 'node:path';
import { perdure } from '../harness/command.mjs';
import { scratch } from '../harness/processes.mjs';
import { median } from '../harness/report.mjs';
import { answerFor, inPool, now, promptFor, range, timed } from '../harness/workload.mjs';

/** TypeScript, as a user writes it, so that the time includes transpiling. */
const MODULE = `import { agent, tool } from 'perdure';
import { z } from 'zod';

const clock = tool({ name: 'clock', description: 'The time.', input: z.object({}), effect: 'read', run: (): number => Date.now() });
export const helper = agent({ name: 'helper', model: 'openai:gpt-4o', tools: [clock] });
`;

export async function help() {
  const times = await inPool(range(11), 1, async () => {
    const { ms, value } = await timed(() => perdure(['--help']));
    assert.match(value, /Usage: perdure/);
    return ms;
  });
  return [['`perdure --help`, median ms', median(times), 200]];
}

export async function start({ provider }) {
  const module = path.join(scratch(), 'agents.ts');
  writeFileSync(module, MODULE);
  const env = { PERDURE_HOME: scratch() };
  const [first, ...later] = await inPool(range(6), 1, async () => {
    const began = now();
    const output = await perdure(['run', module, 'helper', promptFor()], { env });
    const whole = now() - began;
    assert.equal(output.trim(), answerFor());
    return { request: (await provider.call('takeCounts')).firstAt - began, whole };
  });
  return [
    ['`perdure run` to its first model request, with no database yet, ms', first.request],
    ['The same from a stopped server, median ms', median(later.map(({ request }) => request)), 2000],
    ['The whole command, median ms', median(later.map(({ whole }) => whole))],
  ];
}
