import type { Source } from '../../agent/entries';
import type { Failure } from '../../agent/errors';
import type { NodeStatus } from '../../agent/events';
import { own } from '../../agent/json';
import { TIMING } from '../../agent/limits';
import { nodeId, type NodePlan } from '../../agent/plan';
import type { NodeRecord } from '../../agent/result';
import type { Run } from '../run';
import { failureIn, Halt, Stop } from '../stop';
import { attempt, branch, loop, map, parallel } from './groups';
import { type FlowState, type Frame, noUndos, type Place, type Task } from './state';
import { pushUndo, unwind } from './undo';
import { human, sleep, waitFor } from './waits';
import { child, output, step, tool } from './work';

/** The flow interpreter. A failure is thrown as a `Halt`, once everything that can be undone has been. */
export async function runWorkflow(run: Run, flow: FlowState): Promise<void> {
  const { root } = flow;
  const place: Place = { run, flow, prefix: '', stop: run.stop, undos: (root.undos ??= noUndos()) };
  if (!root.failure) {
    try {
      flow.output = await runFlow(place, flow.plan.nodes, root);
      return;
    } catch (error) {
      root.failure = failureIn(error);
    }
  }
  await unwind(place);
  throw new Halt(root.failure);
}

/** Runs nodes in order, and gives the last one's value. */
export async function runFlow(place: Place, nodes: NodePlan[], frame: Frame): Promise<Source> {
  for (; frame.at < nodes.length; frame.at++) {
    if (!frame.node) place.stop.throwIfRequested();
    frame.scope = await runNode(place, nodes[frame.at]!, frame);
    delete frame.node;
  }
  return nodes.length > 0 ? { entry: frame.scope } : { value: null };
}

/** Gives the entry that adds the node's value to the scope. */
async function runNode(place: Place, node: NodePlan, frame: Frame): Promise<number> {
  const { run } = place;
  const path = place.prefix + node.name;
  if (!frame.node) report(place, path, node.type, 'running');
  const state = (frame.node ??= { startedAt: run.scheduler.now(), tries: {} });
  const task: Task = { ...place, node, path, scope: frame.scope, state, stop: new Stop(state, place.stop) };

  const record = (status: NodeRecord['status'], value?: Source, extra?: Partial<NodeRecord>): number => {
    report(place, path, node.type, status, extra?.error);
    const startedAt = new Date(state.startedAt).toISOString();
    const timing = { startedAt, durationMs: run.scheduler.now() - state.startedAt };
    const made: NodeRecord = { path, name: node.name, type: node.type, status, ...timing, ...state.record, ...extra };
    return run.journal.append({ kind: 'node', record: made, up: frame.scope, value });
  };
  const undoLater = (value?: Source): void => {
    const timeoutMs = 'policy' in node ? Math.max(node.policy.timeoutMs, TIMING.callTimeoutMs) : TIMING.callTimeoutMs;
    if (node.undo) pushUndo(place, { node: { path, type: node.type, scope: frame.scope, value, timeoutMs } });
  };

  const irreversible = !node.undo && 'policy' in node && node.policy.effect === 'once';

  const reused = own(place.flow.done, path);
  if (reused !== undefined) return record('completed', { entry: reused }, { reused: true });
  try {
    const late: Failure = { code: 'timeout', message: `It passed its timeout of ${node.timeoutMs} ms.`, node: path };
    const deadline = node.timeoutMs === undefined ? undefined : state.startedAt + node.timeoutMs;
    const entry = record('completed', await run.within(deadline, task.stop, late, () => work(task)));
    undoLater({ entry });
    // It has taken effect although its flow was told to stop, and may be about to fail for that reason alone.
    if (irreversible && place.stop.requested()) place.undos.doubt ??= path;
    return entry;
  } catch (error) {
    const failure = failureIn(error);
    const located = { ...failure, node: failure.node ?? path };
    const outside = place.stop.reason;
    const stopped =
      outside?.code === failure.code && outside.message === failure.message && !located.node.startsWith(`${path}/`);
    if (stopped || failure.code === 'cancelled') record('cancelled');
    else record('failed', undefined, { error: located });
    if (state.tries.acted) undoLater();
    // These two come after a person has had their say on the outcome.
    const settled = !stopped && (failure.code === 'outcome_unknown' || failure.code === 'step_failed');
    if (state.tries.acted && !settled && irreversible) place.undos.doubt ??= path;
    throw new Halt(located);
  }
}

function work(task: Task): Promise<Source> {
  const kinds = {
    step,
    tool,
    agent: child,
    workflow: child,
    output,
    sleep,
    waitFor,
    human,
    parallel,
    branch,
    map,
    loop,
    attempt,
  };
  return (kinds[task.node.type] as (task: Task) => Promise<Source>)(task);
}

/** Tells readers of a node's new status, and keeps count for `status()`. */
export function report(
  { run, flow }: Place,
  path: string,
  nodeType: NodePlan['type'],
  status: NodeStatus,
  error?: Failure,
): void {
  run.note({ type: 'node', path, nodeType, status, error });
  const id = nodeId(path);
  const progress = (flow.progress[id] ??= { id, status, running: 0, completed: 0, failed: 0 });
  if (status === 'running') progress.running++;
  if (status === 'completed' || status === 'failed' || status === 'cancelled') progress.running--;
  if (status === 'completed' || status === 'failed') progress[status]++;
  progress.status = progress.running > 0 ? 'running' : status;
}
