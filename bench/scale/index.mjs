import { startProcess } from '../harness/processes.mjs';
import { choose, figure, folderFor, publish, table } from '../harness/report.mjs';
import { timed } from '../harness/workload.mjs';
import { CASES } from './cases.mjs';

const HEAD = ['Case', 'Measure', 'Figure', 'Target'];

const rowsOf = ({ name, figures }) =>
  figures.map(([label, value, most]) => [
    name,
    label,
    figure(value),
    most ? `at most ${figure(most)}: ${value <= most ? 'met' : '**missed**'}` : '',
  ]);

export async function main(options) {
  const results = [];
  const failures = [];
  for (const [name] of choose(CASES, options.names)) {
    const profile = options.profile ? folderFor('scale', name) : undefined;
    const host = await startProcess('scale/case.mjs', { ...options, name, profile }, { profile });
    try {
      const { ms, value: figures } = await timed(() => host.call('run'));
      results.push({ name, ms, figures });
      console.error(`${name}: ${Math.round(ms / 1000)} s`);
      for (const [, ...cells] of rowsOf(results.at(-1))) console.error(`  ${cells.filter(Boolean).join(' | ')}`);
      await host.stop();
    } catch (error) {
      failures.push(`**The ${name} case failed:** ${error.message}`);
      console.error(failures.at(-1));
      await host.kill();
    }
  }
  publish('scale', options, [table(HEAD, results.flatMap(rowsOf)), ...failures], { results });
  return failures.length === 0;
}
