import path from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { createApp } from '../../src/client/app';
import { type Backend, openBackend } from '../../src/client/backend';
import { serverStatus } from '../../src/server';
import { startLoopbackProvider } from '../support/loopback-provider';
import { killWorkers } from '../support/processes';
import { type Execution, readRecord, replayFailures } from './histories';
import type { Witnessed } from './invariants';
import { Killer } from './killer';
import { Ledger } from './ledger';
import { chaosModel } from './model';
import { randomOf } from './random';
import { Users } from './users';

/** The seed fixes the runs, the provider's faults and the pauses between kills. What a kill meets is up to timing. */
export interface ChaosOptions {
  seed: number;
  /** An empty folder, for the server and the ledger. */
  folder: string;
  /** Each is a minimum: the storm also goes on until every boundary has been hit. */
  runs: number;
  kills: number;
  serverKills: number;
  /** The time over which they are spread. */
  seconds: number;
  /** How often to hit each boundary. */
  sweeps: number;
  onProgress?: (line: string) => void;
}

type Run = Pick<Witnessed, 'id' | 'name' | 'result' | 'thrown'>;

const NAMES = ['everything', 'clerk', 'manager', 'saga', 'everything', 'clerk', 'manager', 'clerk'];
/** New runs wait while this many are open, so that a slow machine is not buried. */
const MOST_OPEN = 150;
const LINGER_MS = 4000;
const OVERTIME_MS = 240_000;
/** After the last kill, a run is stuck if this long passes in which none ends. */
const STUCK_MS = 90_000;
const MOST_REPLAYS = 600;
const TASK_FAILURE = /nondetermin|TMPRL1100|Failed to (process|activate) workflow/i;

export async function chaos(options: ChaosOptions) {
  const home = path.join(options.folder, 'home');
  const ledger = new Ledger(path.join(options.folder, 'ledger.jsonl'));
  const model = chaosModel(options.seed, ledger);
  const provider = await startLoopbackProvider(model.respond);
  const backend = await openBackend({ home, onWarning: () => undefined });
  try {
    const began = Date.now();
    const killer = new Killer({ ...provider.env, PERDURE_HOME: home }, ledger.file);
    const app = createApp(backend, () => backend.close());
    const users = new Users(app, ledger);
    const { runs, serverKills } = await storm(options, users, killer, home);
    users.leave();
    const seconds = (Date.now() - began) / 1000;
    const died = killer.workers.filter(({ child }) => !child.killed && (child.exitCode ?? child.signalCode) !== null);
    await killWorkers();

    const executions: Execution[] = [];
    const witnessed = await witness(backend, runs, ledger, model.tally.bills, executions);
    return {
      runs: witnessed,
      seconds,
      workerKills: killer.kills,
      serverKills,
      providerFaults: model.tally.faults,
      hits: Object.fromEntries(killer.hits),
      replayed: executions.length,
      /** What went wrong outside any one run. */
      troubles: {
        'every boundary is hit': killer.missed,
        'every history replays': await replayFailures(backend, executions),
        // Temporal records only the first failure of a task, and none after a timeout.
        'no worker logs a failed workflow task': killer.workers.flatMap(({ log }) =>
          log.split('\n').filter((line) => TASK_FAILURE.test(line)),
        ),
        'no worker dies by itself': died.map(({ log }) => log.slice(-2000)),
        'every decision is taken': [...users.errors],
        'the provider accepts every request': provider.rejections,
      },
    };
  } finally {
    await killWorkers();
    await backend.close();
    await provider.close();
  }
}

export type ChaosReport = Awaited<ReturnType<typeof chaos>>;

async function storm(options: ChaosOptions, users: Users, killer: Killer, home: string) {
  const { seed, seconds } = options;
  const runs: Run[] = [];
  const open = new Set<Run>();
  let serverKills = 0;
  let lastEnd = 0;
  await killer.ready();
  const began = Date.now();
  const progress = () => Math.min(runs.length / options.runs, killer.kills / options.kills);
  const raging = () =>
    (progress() < 1 || serverKills < options.serverKills || killer.missed.length > 0) &&
    Date.now() < began + 3 * seconds * 1000 + OVERTIME_MS;

  async function feed() {
    const random = randomOf(seed, 'runs');
    while (raging()) {
      if (
        open.size < Math.min(options.runs * 1.5, MOST_OPEN) &&
        (runs.length < options.runs || killer.armed.length > 0)
      ) {
        const run: Run = { id: `run-${runs.length}`, name: NAMES[runs.length % NAMES.length]! };
        runs.push(run);
        open.add(run);
        const end = (outcome: Partial<Run>) => {
          if (open.delete(run)) Object.assign(run, outcome);
          lastEnd = Date.now();
        };
        users.run(run.id, run.name, random() < 0.2).then(
          (result) => end({ result }),
          (error) => end({ thrown: String(error) }),
        );
      }
      await sleep((seconds * 1000) / options.runs);
    }
  }

  async function strike() {
    const random = randomOf(seed, 'kills');
    while (raging()) {
      await sleep(((0.25 + 1.5 * random()) * seconds * 1000) / options.kills);
      // Until each boundary has had its first hit, runs get time to reach the late ones.
      const aim = killer.missed.length > 0;
      while (aim && !killer.holding && raging()) await sleep(100);
      for (const end = Date.now() + LINGER_MS; aim && killer.armed.length > 0 && Date.now() < end;) await sleep(100);
      await killer.kill(1 + random(), aim);
      killer.want(Math.min(options.sweeps, 1 + Math.floor(progress() * options.sweeps)));
      if (serverKills < Math.min(options.serverKills, progress() * options.serverKills - 0.5)) {
        await sleep(random() * 500);
        const { pid } = await serverStatus(home);
        if (pid && process.kill(pid, 'SIGKILL')) serverKills++;
      }
      const state = `${runs.length} runs, ${open.size} open, ${killer.kills} kills`;
      options.onProgress?.(`${state}, ${killer.missed.length} boundaries to go`);
    }
  }

  await Promise.all([feed(), strike()]);
  killer.want(0);
  for (lastEnd = Date.now(); open.size > 0 && Date.now() - lastEnd < STUCK_MS; await sleep(100)) {
    if (killer.holding) await killer.kill(0, true);
  }
  open.clear();
  return { runs, serverKills };
}

async function witness(backend: Backend, runs: Run[], ledger: Ledger, bills: Witnessed['bills'], kept: Execution[]) {
  const lines = ledger.read();
  const witnessed: Witnessed[] = [];
  for (const run of runs) {
    const own = <Item extends { run: string }>(items: Item[]) => items.filter((item) => item.run === run.id);
    const record = await readRecord(backend, run.id, (execution) => kept.length < MOST_REPLAYS && kept.push(execution));
    witnessed.push({ ...run, lines: own(lines), bills: own(bills), record });
  }
  return witnessed;
}

/** How much the storm really did. */
export function figuresOf({ runs, hits, ...report }: ChaosReport) {
  const sum = (count: (run: Witnessed) => number) => runs.reduce((total, run) => total + count(run), 0);
  const starts = ({ lines }: Witnessed) => lines.filter(({ type }) => type === 'start');
  return {
    runs: runs.length,
    'runs that gave a result': sum(({ result }) => Number(result !== undefined)),
    'worker kills': report.workerKills,
    'server kills': report.serverKills,
    'provider faults': report.providerFaults,
    'boundaries hit': Object.values(hits).filter(Boolean).length,
    'hits at boundaries': Object.values(hits).reduce((total, count) => total + count, 0),
    'calls lost with a worker or the server': sum(({ record }) => record.lostCalls),
    'calls attempted again': sum((run) => starts(run).length - new Set(starts(run).map(({ site }) => site)).size),
    'results in history': sum(({ record }) => Object.keys(record.receipts).length),
    'once effects': sum(({ lines }) => lines.filter(({ type, kind }) => type === 'effect' && kind === 'once').length),
    undos: sum(({ record }) => Object.keys(record.undos).length),
    'continuations as new': sum(({ record }) => record.continued),
    'large values': sum(({ record }) => record.storedValues),
    'billed runs with complete usage': sum(({ result, bills }) => Number(bills.length > 0 && !!result?.usageComplete)),
    'histories replayed': report.replayed,
    seconds: Math.round(report.seconds),
  };
}
