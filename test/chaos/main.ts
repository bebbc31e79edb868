import '../support/clean-environment';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import path from 'node:path';
import { parseArgs } from 'node:util';
import { chaos, figuresOf } from './chaos';
import { type Invariant, INVARIANTS, violationsOf } from './invariants';

// npm run chaos -- [seed] [--scale 0.1], or npm run chaos -- --timings

async function longForm(folder: string, seed: number, scale: number) {
  if (!Number.isInteger(seed) || !(scale > 0)) throw new Error('Usage: npm run chaos -- [seed] [--scale 0.1]');
  console.log(`Seed ${seed}`);
  const scaled = (count: number) => Math.ceil(count * scale);
  const report = await chaos({
    seed,
    folder,
    runs: scaled(1000),
    kills: scaled(200),
    serverKills: scaled(5),
    seconds: scaled(300),
    sweeps: scaled(5),
    onProgress: (line) => console.error(line),
  });
  for (const [name, figure] of Object.entries(figuresOf(report))) console.log(`${String(figure).padStart(7)}  ${name}`);
  const checks = [
    ...(Object.keys(INVARIANTS) as Invariant[]).map((name) => [name, violationsOf(name, report.runs)] as const),
    ...Object.entries(report.troubles),
  ];
  for (const [name, violations] of checks) {
    console.log(`${violations.length === 0 ? '   held' : ' BROKEN'}  ${name}`);
    for (const violation of violations.slice(0, 10)) console.log(`           ${violation}`);
  }
  return checks.every(([, violations]) => violations.length === 0);
}

async function main() {
  const { values, positionals } = parseArgs({
    allowPositionals: true,
    options: { scale: { type: 'string', default: '1' }, timings: { type: 'boolean' } },
  });
  const folder = mkdtempSync(path.join(tmpdir(), 'perdure-chaos-'));
  const passed = values.timings
    ? await (await import('./timings')).timings(folder)
    : await longForm(folder, Number(positionals[0] ?? 1), Number(values.scale));
  if (passed) return rmSync(folder, { recursive: true });
  console.log(`The ledger and the server's database are kept in ${folder}`);
  process.exitCode = 1;
}

// An exit, unlike a signal, takes the server and the workers with it.
for (const signal of ['SIGINT', 'SIGTERM']) process.once(signal, () => process.exit(1));
void main();
