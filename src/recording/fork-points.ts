import { type Entry, NONE, type PlanEntry } from '../agent/entries';
import { PerdureError } from '../agent/errors';
import type { CallSummary, Envelope, RequestOf } from '../agent/operations';
import { nodeId } from '../agent/plan';
import type { Fork } from '../agent/protocol';
import type { NodeRecord } from '../agent/result';
import type { Execution } from './format';
import { activitiesOf, type Exchange, startOf, unknownHeardBy } from './histories';

// Where a fork cuts into a run. `first` is the run's own plan entry among `entries`, its whole journal.

type Turn = RequestOf<'model'> & Envelope & { purpose: 'turn' };
type AgentCut = Omit<Fork & { kind: 'agent' }, 'kind' | 'journal'> & { length: number };

function refusal(message: string): PerdureError {
  return new PerdureError('invalid_input', message);
}

/** Undefined if the agent never called its model. */
export function agentCut(
  executions: Execution[],
  entries: Entry[],
  first: number,
  at: number | string | undefined,
): AgentCut | undefined {
  const activities = executions.flatMap(activitiesOf);
  const turns = activities.map(({ request }) => request as Turn).filter(({ purpose }) => purpose === 'turn');
  const last = turns.at(-1);
  if (!last) return undefined;
  const chosen = at === undefined ? last : turns.findLast(({ turn }) => String(turn) === String(at));
  if (!chosen) throw refusal(`The run has turns ${turns[0]!.turn} to ${last.turn}, and no turn ${JSON.stringify(at)}.`);

  // A last turn whose tools have run is kept, and the fork takes the next.
  const reply = entries[chosen.at.length];
  const goesOn = at === undefined && reply?.kind === 'reply' && reply.ids !== undefined;
  const kept = goesOn ? entries : entries.slice(0, chosen.at.length);
  const active = kept.findLastIndex(({ kind }) => kind === 'plan');
  const summary = kept.findLastIndex(({ kind }) => kind === 'summary');
  const { fork, resume } = startOf(executions[0]!).start;
  const carried = (resume as { state: { agent?: { task: number }; unknown: string[] } } | undefined)?.state;
  const inherited = carried?.agent
    ? { ...carried, ...carried.agent }
    : (fork as (Fork & { kind: 'agent' }) | undefined);
  return {
    length: kept.length,
    task: inherited?.task ?? first + 1,
    turn: chosen.turn + (goesOn ? 1 : 0),
    summary: summary === NONE ? undefined : summary,
    active: active === first ? undefined : (kept[active] as PlanEntry).definition,
    unknown: [
      ...(inherited?.unknown ?? []),
      ...executions.flatMap(unknownHeardBy),
      ...unknownCalls(activities, kept.length),
    ],
  };
}

/** The digests of the `once` calls before `length` that may have acted and gave no result. */
function unknownCalls(activities: Exchange[], length: number): string[] {
  // A reply's entry is the first after the position that its model call was made at.
  const turns = activities.filter(({ name }) => name === 'model');
  const replies = new Map(turns.map(({ request, reply }) => [request.at.length, reply as { calls?: CallSummary[] }]));
  return inDoubt(activities, ({ name, request }) => {
    const { effect, reply, call } = request as Envelope & RequestOf<'tool'>;
    return name === 'tool' && effect === 'once' && reply < length
      ? replies.get(reply)?.calls?.[call]?.digest
      : undefined;
  });
}

/** The paths of the steps with effects that may have acted and gave no result. */
function stepsInDoubt(executions: Execution[]): string[] {
  return inDoubt(executions.flatMap(activitiesOf), ({ name, request }) => {
    const { effect, path, undo } = request as Envelope & RequestOf<'step'>;
    return name === 'step' && effect !== 'read' && !undo ? path : undefined;
  });
}

function inDoubt(activities: Exchange[], keyOf: (attempt: Exchange) => string | undefined): string[] {
  const keys = new Set<string>();
  for (const attempt of activities) {
    const key = keyOf(attempt);
    const { status, acted }: { status: string; acted?: true } = attempt.reply ?? { status: 'lost' };
    if (key !== undefined && (status === 'lost' || status === 'unknown' || acted)) keys.add(key);
    if (key !== undefined && (status === 'done' || status === 'not_done')) keys.delete(key);
  }
  return [...keys];
}

interface Ended extends NodeRecord {
  index: number;
}

function isWithin(path: string, outer: string): boolean {
  return path === outer || path.startsWith(`${outer}/`) || path.startsWith(`${outer}[`);
}

/** The paths of the nodes around a node, outermost first. Names of branches are among them, and match no node. */
function outerPaths(path: string): string[] {
  return Array.from(path.matchAll(/[/[]/g), ({ index }) => path.slice(0, index));
}

/** What an entry says has ended. The start of a fallback settles its attempt's first flow, as a completed node would. */
function endedAt(entries: Entry[], index: number): Ended[] {
  const entry = entries[index]!;
  if (entry.kind === 'node') return [{ ...entry.record, index }];
  if (entry.kind !== 'bind' || entry.attempt === undefined) return [];
  return [{ path: `${entry.attempt}/body`, status: 'completed', index } as Ended];
}

type Inherited = Pick<Fork & { kind: 'workflow' }, 'done' | 'children'>;

/** What the run was to reuse, if it is itself a fork. */
function inheritedBy(executions: Execution[]): Inherited {
  const { fork, resume } = startOf(executions[0]!).start;
  const given = (resume as { state: { flow?: Partial<Inherited> } } | undefined)?.state.flow ?? (fork as Inherited);
  return { done: given?.done ?? {}, children: given?.children ?? {} };
}

/** `restarted` has the nodes at which the fork starts, and `children` how the run was to begin its own children. */
export function workflowCut(
  executions: Execution[],
  entries: Entry[],
  first: number,
  at: number | string | undefined,
): Inherited & { scope: number; restarted: NodeRecord[] } {
  const nodes = entries.flatMap((_entry, index) => (index > first ? endedAt(entries, index) : []));
  const byPath = new Map(nodes.map((node) => [node.path, node]));
  const named = nodes.filter(({ name }) => name !== undefined);
  const chosen = at === undefined ? [] : nodesNamed(named, String(at));

  /** Items of a map and branches of a parallel do not wait for each other, so their order says nothing. */
  const isBeside = (path: string, other: Ended): boolean => {
    const shared = outerPaths(path).findLast((outer) => isWithin(other.path, outer));
    const lane = (inner: string): string => inner.slice(shared!.length + 1).split('/')[0]!;
    const type = shared && byPath.get(shared)?.type;
    return (type === 'map' || type === 'parallel') && lane(path) !== lane(other.path);
  };
  const standsBefore = (node: Ended, other: Ended): boolean =>
    !isWithin(node.path, other.path) &&
    !isWithin(other.path, node.path) &&
    (node.index < other.index || isBeside(node.path, other));
  const usable = nodes.filter(
    (node) => node.status === 'completed' && chosen.every((other) => standsBefore(node, other)),
  );
  const inherited = inheritedBy(executions);
  const unreached = (path: string): boolean =>
    !byPath.has(path) && chosen.every((other) => !isWithin(path, other.path) && isBeside(path, other));
  for (const [path, index] of Object.entries(inherited.done))
    if (unreached(path)) usable.push(...endedAt(entries, index));
  const paths = new Set(usable.map(({ path }) => path));
  const outermost = ({ path }: Ended): boolean => !outerPaths(path).some((outer) => paths.has(outer));
  const done = new Map(usable.filter(outermost).map(({ path, index }) => [path, index]));

  // What was undone before its group completed, as in an attempt, is already part of that group's value.
  const undone = entries.findLast(
    (entry, index): entry is Entry & { kind: 'undone' } =>
      entry.kind === 'undone' && [...outerPaths(entry.path), entry.path].some((path) => done.get(path)! < index),
  );
  if (undone) {
    const what = undone.error ? 'had its undo run, which failed' : 'was undone';
    const remedy = `Fork at "${undone.path}" or earlier, so that it runs again.`;
    throw refusal(`The node "${undone.path}" ${what}, so a fork cannot build on its value. ${remedy}`);
  }
  const settled = (path: string): boolean =>
    [...outerPaths(path), path].some((outer) => done.has(outer)) ||
    entries.some((entry) => entry.kind === 'undone' && entry.path === path && !entry.error);
  const doubtful = at === undefined ? stepsInDoubt(executions).find((path) => !settled(path)) : undefined;
  if (doubtful) {
    const remedy = `To run it again, with a new idempotency key, fork at "${doubtful}".`;
    throw refusal(`The node "${doubtful}" gave no usable result, and may have taken effect. ${remedy}`);
  }
  return {
    scope: entries.findIndex((entry) => entry.kind === 'bind' && entry.up === NONE),
    done: Object.fromEntries(done),
    children: Object.fromEntries(
      Object.entries(inherited.children).filter(([path]) => at === undefined || unreached(path)),
    ),
    restarted: at === undefined ? nodes.filter((node) => node.status !== 'completed' && outermost(node)) : chosen,
  };
}

/** A path names one node. An id or a name stands for that node in every item and round. */
function nodesNamed(nodes: Ended[], at: string): Ended[] {
  const idsOf = (some: Ended[]): string[] => [...new Set(some.map(({ path }) => nodeId(path)))];
  const exact = nodes.filter(({ path }) => path === at || nodeId(path) === at);
  const found = exact.length > 0 ? exact : nodes.filter(({ name }) => name === at);
  if (idsOf(found).length === 1) return found;
  if (found.length > 0) throw refusal(`Several nodes are named "${at}". Choose one of: ${idsOf(found).join(', ')}.`);
  throw refusal(`No node "${at}" has ended in this run. Those that have are: ${idsOf(nodes).join(', ') || 'none'}.`);
}
