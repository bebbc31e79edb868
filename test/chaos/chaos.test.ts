import { mkdtempSync } from 'node:fs';
import path from 'node:path';
import { chaos, type ChaosReport, figuresOf } from './chaos';
import { type Invariant, INVARIANTS, violationsOf, type Witnessed } from './invariants';
import type { Line } from './ledger';

let report: ChaosReport;

beforeAll(async () => {
  const folder = mkdtempSync(path.join(process.env.TEST_HOME!, 'chaos-'));
  report = await chaos({ seed: 1, folder, runs: 40, kills: 5, serverKills: 1, seconds: 8, sweeps: 1 });
}, 480_000);

test.each(Object.keys(INVARIANTS) as Invariant[])('under kills and faults, %s', (invariant) => {
  expect(violationsOf(invariant, report.runs)).toEqual([]);
});

test('every boundary is hit, every history replays, and no worker or request fails by itself', () => {
  expect(Object.entries(report.troubles).filter(([, troubles]) => troubles.length > 0)).toEqual([]);
});

test('the storm has some of everything that the invariants are about', () => {
  expect(Object.entries(figuresOf(report)).filter(([, figure]) => figure === 0)).toEqual([]);
});

const lineOf = ({ lines }: Witnessed, kind: Line['kind'], type: Line['type']) =>
  lines.findLast((line) => line.kind === kind && line.type === type)!;

/** For each invariant, a kind of run, and what its evidence would look like had it been broken. */
const BREACHES: Record<Invariant, [string, (run: Witnessed & { result: any }) => unknown]> = {
  'no run is lost or stuck': ['clerk', (run) => delete run.result],
  'every run ends as it would have in peace': ['everything', ({ result }) => result.output.map.reverse()],
  'no workflow task fails': ['clerk', ({ record }) => record.taskFailures.push('Nondeterminism')],
  'no once effect happens twice': ['saga', (run) => run.lines.push(lineOf(run, 'once', 'effect'))],
  'an idempotent call has one key, which no other call has': [
    'saga',
    (run) => (lineOf(run, 'idempotent', 'start').key = 'another'),
  ],
  'no call runs again once its result is in history': [
    'saga',
    (run) => run.lines.push({ ...lineOf(run, 'read', 'start'), receipt: 'another', local: false, at: Date.now() }),
  ],
  'no node starts or ends twice': ['saga', ({ record }) => record.nodes.push(record.nodes[0])],
  'a tool result is that of the attempt in history': ['clerk', ({ record }) => (record.receipts = {})],
  'undos run in reverse, one at a time': ['saga', ({ lines }) => lines.reverse()],
  'usage is the sum of the calls in history': ['manager', ({ record }) => record.calls.pop()],
  'complete usage is what the provider billed': [
    'clerk',
    ({ result, bills }) => bills.push(bills[0]) && (result.usageComplete = true),
  ],
};

test.each(Object.keys(BREACHES) as Invariant[])('the check that %s notices a breach', (invariant) => {
  const [name, breach] = BREACHES[invariant];
  const run = JSON.parse(JSON.stringify(report.runs.find((candidate) => candidate.name === name)));
  breach(run);
  expect(violationsOf(invariant, [run])).not.toEqual([]);
});
