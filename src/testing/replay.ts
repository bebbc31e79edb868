import type { Host } from '../activities/context';
import type { Definition } from '../agent/definition';
import type { Envelope, RequestOf } from '../agent/operations';
import type { RunResult } from '../agent/result';
import { readRecording, type RecordingSource } from '../recording/format';
import { type Exchange, startOf } from '../recording/histories';
import { type Redact, redactValue } from '../recording/redact';
import { replayer, type Trace } from '../recording/replayer';
import { type Comparison, type Difference, differs, diffOf } from './differences';
import { offlineHost, TodaysRegistry } from './offline';
import { rerun } from './rerun';
import { checkNames, namesIn } from './substitutes';

export interface ReplayOptions {
  /** Today's agents and workflows. Those that they use come with them. */
  definitions: readonly Definition[];
  /**
   * What to run for real, on its recorded input: tools and steps by name, undos as `name#undo`, and by an agent's name
   * its judge function and its async instructions, guardrails and `accept`. Default: nothing.
   */
  run?: readonly string[];
  /** The hook that the recording was exported with, so that today's text is compared in the same form. */
  redact?: Redact;
}

export interface ReplayReport<Result = RunResult> {
  ok: boolean;
  /** In the order of the run, and a parent's before its children's. */
  differences: Difference[];
  /** The recorded result. Null if anything differs, or if the run was still open. */
  result: Result | null;
  /** What the replay could not check, such as async instructions that `run` does not name. */
  unchecked: string[];
}

/** One run of a recording, over all its executions. */
interface Traced {
  id: string;
  name: string;
  traces: Trace[];
  /** The node that started it, or the run above it. */
  node?: string;
}

/**
 * Checks that a recording replays on Perdure's workflow code, and that today's definitions, given the recorded model
 * and tool results, do as the recorded ones did. It needs no server, and calls no model, tool or step.
 */
export async function replay<Result = RunResult>(
  source: RecordingSource,
  options: ReplayOptions,
): Promise<ReplayReport<Result>> {
  const registry = new TodaysRegistry(options?.definitions);
  const { agent, tool, step, undo } = namesIn(registry);
  checkNames('run', options.run ?? [], [...tool, ...step, ...undo, ...agent]);
  const recording = await readRecording(source);

  const runs = new Map<string, Traced>();
  const nodes = new Map<string, string | undefined>();
  for (const execution of recording.executions) {
    const { id } = execution;
    const run = runs.get(id) ?? { id, name: startOf(execution).name, traces: [], node: nodes.get(id) };
    const trace = await replayer.trace(execution);
    runs.set(id, { ...run, traces: [...run.traces, trace] });
    for (const note of trace.notes) if (note.type === 'child') nodes.set(note.childId, note.node ?? run.node);
  }

  const host = offlineHost(recording, registry);
  const unchecked = new Set(recording.missing.map((id) => `The run "${id}", whose history was gone at the export`));
  const differences: Difference[] = [];
  for (const run of runs.values()) differences.push(...(await differencesOf(run, host, options, unchecked)));
  const ok = differences.length === 0;
  return { ok, differences, result: ok ? (recording.result as Result | null) : null, unchecked: [...unchecked] };
}

async function differencesOf(
  { id: runId, name, traces, node: outer }: Traced,
  host: Host,
  { run, redact }: ReplayOptions,
  unchecked: Set<string>,
): Promise<Difference[]> {
  const all = traces.flatMap(({ exchanges }) => exchanges);
  const turns = turnsOf(all);
  const retried = retriedSteps(all);
  const shared = { host, runId, chosen: new Set(run), skipped: (what: string) => unchecked.add(what) };
  const differences = new Map<string, Difference>();
  for (const { exchanges, journal: copy, error } of traces) {
    for (const exchange of exchanges.filter((candidate) => !retried.has(candidate))) {
      const { request } = exchange;
      const journal = copy.view(host.values, request.at.length);
      const comparisons = (await rerun({ ...shared, ...exchange, journal })).filter(differs);
      const redacted = comparisons.map((item) => (redact ? { ...item, today: redactValue(item.today, redact) } : item));
      for (const comparison of redacted.filter(differs)) {
        const { definition } =
          exchange.name === 'plan' ? (request as Envelope & RequestOf<'plan'>) : await journal.at<'plan'>(request.plan);
        const node = comparison.node ?? (request as { path?: string }).path;
        const place = { runId, definition: definition.name, turn: turns.get(exchange), node };
        const difference = differenceOf(comparison, place, outer);
        differences.set(difference.message + difference.diff, difference);
        // Nothing else can be compared without the definition.
        if (exchange.name === 'plan' && comparison.kind === 'definition') return [...differences.values()];
      }
    }
    if (error === undefined) continue;
    const message = `The history of "${runId}" does not replay on this version of Perdure. ${error}`;
    differences.set(message, { kind: 'history', runId, definition: name, node: outer, message, diff: '' });
  }
  return [...differences.values()];
}

/** A plan and a steering message shape the next turn. Everything else follows from the last. */
function turnsOf(exchanges: Exchange[]): Map<Exchange, number | undefined> {
  const turns = new Map<Exchange, number | undefined>();
  let last: number | undefined;
  let early: Exchange[] = [];
  for (const exchange of exchanges) {
    const { turn } = exchange.request as { turn?: number };
    if (turn !== undefined) {
      for (const shaping of early) turns.set(shaping, turn);
      [last, early] = [turn, []];
    }
    if (exchange.name === 'plan' || exchange.name === 'steer') early.push(exchange);
    turns.set(exchange, last);
  }
  return turns;
}

/** Attempts that a later one made good. */
function retriedSteps(exchanges: Exchange[]): Set<Exchange> {
  const steps = exchanges.filter(({ name }) => name === 'step');
  const keyOf = ({ request }: Exchange): string => {
    const { path, undo } = request as Envelope & RequestOf<'step'>;
    return undo ? `${path}#undo` : path;
  };
  const last = new Map(steps.map((step) => [keyOf(step), step]));
  return new Set(steps.filter((step) => last.get(keyOf(step)) !== step));
}

function differenceOf(
  { kind, subject, recorded, today }: Comparison,
  place: Pick<Difference, 'runId' | 'definition' | 'turn' | 'node'>,
  outer: string | undefined,
): Difference {
  const { definition, turn, node } = place;
  const within = node === undefined ? (turn === undefined ? '' : `, turn ${turn}`) : `, node "${node}"`;
  const where = `"${definition}"${outer === undefined ? '' : ` (run by node "${outer}")`}${within}`;
  const isPart = kind === 'tools' || kind === 'nodes' || kind === 'definition';
  const change =
    isPart && today === undefined ? 'is gone' : isPart && recorded === undefined ? 'is new' : 'has changed';
  const message = `In ${where}: ${subject} ${change}.`;
  return { kind, ...place, node: node ?? outer, message, diff: diffOf(recorded, today) };
}
