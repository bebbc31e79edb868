import type { Definition } from '../agent/definition';
import { Registry } from '../agent/registry';
import { type Problem, problemsOf } from '../recording/compatibility';
import { readExecution } from '../recording/histories';
import { replayer } from '../recording/replayer';
import { standingOf } from '../recording/standing';
import { backendOf } from './app';
import { ifFound } from './describe';
import type { App, RunSummary } from './types';

export interface DeployProblem extends Problem {
  runId: string;
  /** The run's definition. */
  name: string;
}

export interface DeployReport {
  ok: boolean;
  /** How many open runs there are, children included. */
  checked: number;
  problems: DeployProblem[];
}

const PAGE_SIZE = 200;
const READS_AT_ONCE = 8;

/** Finds the open runs on the app's queue that `definitions` would block or break. It needs no worker, and runs no code of theirs. */
export async function checkDeploy(app: App, definitions: readonly Definition[]): Promise<DeployReport> {
  const backend = backendOf(app);
  const registry = new Registry(definitions);
  const check = async ({ id, name }: RunSummary): Promise<DeployProblem[]> => {
    const execution = await readExecution(backend, id).catch(ifFound);
    if (!execution) return [];
    const trace = await replayer.trace(execution);
    const problems: Problem[] = trace.error
      ? [{ effect: 'breaks', reason: `Its history does not replay on this version of Perdure. ${trace.error}` }]
      : problemsOf(await standingOf(execution, trace, backend.values), registry);
    return problems.map((problem) => ({ runId: id, name, ...problem }));
  };

  const runs = await openRuns(app);
  const problems: DeployProblem[] = [];
  for (let at = 0; at < runs.length; at += READS_AT_ONCE)
    problems.push(...(await Promise.all(runs.slice(at, at + READS_AT_ONCE).map(check))).flat());
  return { ok: problems.length === 0, checked: runs.length, problems };
}

/** A list has the open runs first. */
async function openRuns(app: App): Promise<RunSummary[]> {
  const open = new Map<string, RunSummary>();
  for (let after: string | undefined; ;) {
    const page = await app.list({ children: true, limit: PAGE_SIZE, after });
    for (const run of page) if (run.endedAt === null) open.set(run.id, run);
    if (page.length < PAGE_SIZE || page.at(-1)!.endedAt !== null) return [...open.values()];
    after = page.at(-1)!.cursor;
  }
}
