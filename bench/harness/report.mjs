import { mkdirSync, writeFileSync } from 'node:fs';
import { availableParallelism, cpus, loadavg, totalmem } from 'node:os';
import path from 'node:path';
import { BENCH } from './project.mjs';

const stamp = new Date().toISOString().slice(0, 19).replaceAll(':', '-');
const loadAtStart = loadavg()[0];

export const folderFor = (suite, ...parts) => path.join(BENCH, '.perdure', `${stamp}-${suite}`, ...parts);

export function quantile(values, share) {
  const sorted = values.toSorted((a, b) => a - b);
  const place = (sorted.length - 1) * share;
  return (sorted[Math.floor(place)] + sorted[Math.ceil(place)]) / 2;
}

export const median = (values) => quantile(values, 0.5);

export function figure(value) {
  if (!Number.isFinite(value)) return '';
  return value.toLocaleString('en-US', value >= 100 ? { maximumFractionDigits: 0 } : { maximumSignificantDigits: 3 });
}

export function table(head, rows) {
  return [head, head.map(() => '---'), ...rows].map((cells) => `| ${cells.join(' | ')} |`).join('\n');
}

/** The named members of `all`, or every one if there are no names. */
export function choose(all, names) {
  const unknown = names.find((name) => !Object.hasOwn(all, name));
  if (unknown === undefined) return Object.entries(all).filter(([name]) => names.length === 0 || names.includes(name));
  console.error(`There is no "${unknown}". Choose from: ${Object.keys(all).join(', ')}.`);
  process.exit(2);
}

/** Prints the report, and saves it with the raw figures. */
export function publish(suite, options, sections, raw) {
  const machine =
    `${availableParallelism()} cores of ${cpus()[0].model}, ${Math.round(totalmem() / 2 ** 30)} GiB, ` +
    `${process.platform} ${process.arch}, Node ${process.versions.node}. ` +
    `Load average at the start: ${loadAtStart.toFixed(1)}. Took ${Math.round(process.uptime())} s.`;
  const scaled = options.size === 1 ? [] : [`**Counts were multiplied by ${options.size}: the targets do not apply.**`];
  const report = [...scaled, ...sections, machine].filter(Boolean).join('\n\n');
  mkdirSync(folderFor(suite), { recursive: true });
  writeFileSync(folderFor(suite, 'report.md'), `${report}\n`);
  writeFileSync(folderFor(suite, 'raw.json'), JSON.stringify({ options, machine, ...raw }, null, 2));
  console.log(`\n${report}\n\nSaved in ${path.relative(process.cwd(), folderFor(suite))}`);
}
