import { loadInline } from '../../agent/ending';
import { NONE, type Source, type Stored } from '../../agent/entries';
import type { Failure } from '../../agent/errors';
import { type Json, own } from '../../agent/json';
import type { NodePlan } from '../../agent/plan';
import { keep, recall } from '../invoke';
import { COST } from '../meter';
import { failureIn, Halt, halt, Stop } from '../stop';
import { runFlow } from './flow';
import { type Frame, noUndos, type Place, type Task } from './state';
import { pushUndo, unwind } from './undo';
import { evaluate } from './work';

// Nodes that hold flows. A nested flow leaves `state.frames` in the same step as its outcome is recorded.

export async function parallel(task: Task<'parallel'>): Promise<Source> {
  const { node, state, path, scope } = task;
  const keys = Object.keys(node.flows);
  const frames = (state.frames ??= Object.fromEntries(keys.map((key) => [key, { at: 0, scope }])));
  const values = (state.values ??= {});
  await together(task, Object.keys(frames), async (key) => {
    try {
      values[key] = await runFlow({ ...task, prefix: `${path}/${key}/` }, node.flows[key]!, frames[key]!);
    } finally {
      delete frames[key];
    }
  });
  return { fields: Object.fromEntries(keys.map((key) => [key, values[key]!])) };
}

export async function branch(task: Task<'branch'>): Promise<Source> {
  const { node, state, path, scope } = task;
  if (!state.frames) {
    const key = String(loadInline((await evaluate(task, { cases: Object.keys(node.flows) })).value as Stored<string>));
    if (!own(node.flows, key)) {
      throw halt('invalid_value', `There is no case "${key}". The cases are ${Object.keys(node.flows).join(', ')}.`);
    }
    state.frames = { [key]: { at: 0, scope } };
  }
  const [key, frame] = Object.entries(state.frames)[0]!;
  return runFlow({ ...task, prefix: `${path}/${key}/` }, node.flows[key]!, frame);
}

export async function map(task: Task<'map'>): Promise<Source> {
  const { run, node, state, path, stop } = task;
  if (state.input === undefined) {
    const { value, length } = await evaluate(task);
    Object.assign(state, { input: keep(run, value), length, next: 0, cells: NONE, frames: {} });
  }
  const frames = state.frames!;
  const length = state.length!;

  const open = (): number | undefined => {
    if (state.next! >= length) return undefined;
    const index = state.next!++;
    const names = { [node.as]: { entry: state.input!, item: index }, index: { value: index } };
    frames[index] = { at: 0, scope: run.journal.append({ kind: 'bind', names, up: task.scope }) };
    run.meter.add(COST.round);
    return index;
  };
  const runItem = async (index: number): Promise<void> => {
    const place = { ...task, prefix: `${path}[${index}]/` };
    try {
      const frame = frames[index]!;
      const value = node.collect
        ? settled(await isolated(place, node.flows.body, frame))
        : await runFlow(place, node.flows.body, frame);
      state.cells = run.journal.append({ kind: 'cell', index, value, previous: state.cells! });
    } finally {
      delete frames[index];
    }
  };

  const resumed = Object.keys(frames).map(Number);
  const lanes = Array.from({ length: Math.min(node.concurrency, length) }, (_, lane) => resumed[lane]);
  await together(task, lanes, async (first) => {
    if (first !== undefined) await runItem(first);
    for (let index; state.next! < length && (index = await run.gate(stop, open)) !== undefined;) await runItem(index);
  });
  return { cells: state.cells!, length };
}

export async function loop(task: Task<'loop'>): Promise<Source> {
  const { run, node, state, path, stop } = task;
  state.input ??= keep(run, (await evaluate(task)).value);
  for (state.next ??= 0; ; state.next++) {
    if (!state.frames) {
      await run.gate(stop, () => run.meter.add(COST.round));
      const names = { state: { entry: state.input }, round: { value: state.next } };
      state.frames = { body: { at: 0, scope: run.journal.append({ kind: 'bind', names, up: task.scope }) } };
    }
    if (!state.cleared) {
      const { scope } = state.frames.body!;
      if (node.until && loadInline((await evaluate({ ...task, scope }, { role: 'until' })).value) === true) break;
      if (state.next >= node.max) {
        if (!node.until || node.onMax === 'continue') break;
        throw halt(
          'loop_limit',
          `until was still false after ${node.max} rounds. Raise max, or set onMax: 'continue'.`,
        );
      }
      state.cleared = true;
    }
    const value = await runFlow({ ...task, prefix: `${path}[${state.next}]/` }, node.flows.body, state.frames.body!);
    if ('entry' in value) state.input = value.entry;
    delete state.frames;
    delete state.cleared;
  }
  return { entry: state.input };
}

export async function attempt(task: Task<'attempt'>): Promise<Source> {
  const { run, flow, node, state, path, scope } = task;
  const { body } = (state.frames ??= { body: { at: 0, scope } });
  if (body) {
    const failedBefore = own(flow.done, `${path}/body`);
    const outcome = failedBefore === undefined ? await tryBody(task, body) : await recall<'bind'>(run, failedBefore);
    if ('value' in outcome) return outcome.value;
    const names = 'names' in outcome ? outcome.names : { error: { value: outcome.error as unknown as Json } };
    const bound = run.journal.append({ kind: 'bind', names, up: scope, attempt: path });
    state.frames = { fallback: { at: 0, scope: bound } };
  }
  return runFlow({ ...task, prefix: `${path}/fallback/` }, node.flows.fallback, state.frames.fallback!);
}

/** Throws instead of giving a failure that a fallback could turn into a second effect. */
async function tryBody(task: Task<'attempt'>, body: Frame): Promise<Isolated> {
  const { run, node, state, path } = task;
  const { bodyTimeoutMs } = node;
  const stop = new Stop(body, task.stop);
  const late: Failure = { code: 'timeout', message: `It passed its timeout of ${bodyTimeoutMs} ms.` };
  const outcome = await run.within(
    bodyTimeoutMs === undefined ? undefined : state.startedAt + bodyTimeoutMs,
    stop,
    late,
    () => isolated({ ...task, prefix: `${path}/body/` }, node.flows.body, body, stop),
  );
  const { doubt } = body.undos!;
  if ('value' in outcome || doubt === undefined) return outcome;
  task.undos.doubt ??= doubt;
  const message = `It may have taken effect and has no undo, so "${path}" did not fall back. ${outcome.error.message}`;
  throw new Halt({ code: 'outcome_unknown', message, node: doubt });
}

/** Runs jobs at once. The first failure stops the others, and is thrown when all have wound down. */
async function together<Job>({ stop }: Task, jobs: Job[], work: (job: Job) => Promise<void>): Promise<void> {
  await Promise.all(jobs.map((job) => work(job).catch((error: unknown) => stop.trigger(failureIn(error)))));
  stop.throwIfRequested();
}

type Isolated = { value: Source } | { error: Failure };

/** Runs a flow whose failure stays inside: what it did is undone, and the workflow goes on. */
async function isolated(place: Place, nodes: NodePlan[], frame: Frame, stop = place.stop): Promise<Isolated> {
  const inner = { ...place, stop, undos: (frame.undos ??= noUndos()) };
  const handOver = (): void => {
    if (inner.undos.head !== NONE) pushUndo(place, { nested: inner.undos.head });
  };
  if (!frame.failure) {
    try {
      const value = await runFlow(inner, nodes, frame);
      handOver();
      return { value };
    } catch (error) {
      frame.failure = failureIn(error);
      // When everything around it is stopping too, its undos wait for their turn among the rest.
      if (place.stop.requested()) {
        handOver();
        place.undos.doubt ??= inner.undos.doubt;
        throw error;
      }
    }
  }
  await unwind(inner);
  return { error: frame.failure };
}

function settled(outcome: Isolated): Source {
  if ('value' in outcome) return { fields: { ok: { value: true }, value: outcome.value } };
  return { value: { ok: false, error: outcome.error as unknown as Json } };
}
