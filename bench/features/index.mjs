import { scratch, startProcess } from '../harness/processes.mjs';
import { choose, figure, folderFor, median, publish, table } from '../harness/report.mjs';
import { startEmbedded, startProvider } from '../harness/servers.mjs';
import { inPool, range } from '../harness/workload.mjs';
import { DRIVERS } from './drivers.mjs';
import { FEATURES } from './features.mjs';

const LEGEND =
  'Times are in ms. A ratio of 10 is linear growth. Each command pays for its own start, so its ratio is lower.';

export async function main(options) {
  const features = choose(FEATURES, options.names);
  const drivers = choose(DRIVERS, options.contenders).map(([name]) => name);
  const [server] = await Promise.all([startEmbedded(), startProvider()]);
  const profile = options.profile ? folderFor('features', 'library') : undefined;
  const host = await startProcess(
    'features/host.mjs',
    { address: server.address, store: scratch() },
    { profile, timeoutMs: 90_000 },
  );
  const [rows, results, failures] = [[], [], []];

  for (const [name, { small, unit }] of features) {
    const row = [name, `${small} and ${small * 10} ${unit}`];
    for (const through of drivers) {
      const measure = (count) => host.call('measure', { name, through, count });
      try {
        // Only the library's process lasts long enough to be warmed up.
        if (through === 'library') await measure(small);
        const pairs = await inPool(range(options.repeats), 1, () => inPool([small, small * 10], 1, measure));
        const [few, many] = [0, 1].map((index) => median(pairs.map((pair) => pair[index])));
        row.push(figure(few), figure(many), figure(many / few));
        results.push({ name, through, small, pairs });
      } catch (error) {
        row.push('failed', '', '');
        failures.push(`**${name} failed through the ${through}:** ${error.message}`);
        console.error(failures.at(-1));
      }
    }
    rows.push(row);
    console.error(row.join(' | '));
  }
  await host.stop();
  await server.stop();
  const head = ['Feature', 'Sizes', ...drivers.flatMap((name) => [`${name}, small`, `${name}, large`, 'Ratio'])];
  publish('features', options, [LEGEND, table(head, rows), ...failures], { results });
  return failures.length === 0;
}
