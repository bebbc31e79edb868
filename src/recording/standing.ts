import type { DefinitionId } from '../agent/definition';
import type { NodeStatus, Request } from '../agent/events';
import type { JsonSchema } from '../agent/json';
import type { ReplyOf } from '../agent/operations';
import { nodeId, type Plan } from '../agent/plan';
import type { PendingItem } from '../agent/protocol';
import { JournalView } from '../store/journal';
import type { Values } from '../store/values';
import type { Resume } from '../workflows/state';
import type { Execution } from './format';
import { startOf } from './histories';
import type { Trace } from './replayer';

/** Where an open run stands, as far as a deploy can affect it. */
export interface Standing {
  definition: { name: string; version?: number };
  /** Undefined until a worker has planned the run. After a handoff, it is the plan of `active`. */
  plan?: Plan;
  active?: DefinitionId;
  /** The run's own agent has a judge function. */
  judged: boolean;
  /** The output schema that the run's own agent had. */
  output?: JsonSchema;
  /** What waits for a person. */
  requests: Request[];
  /** By id, for the nodes that have started. */
  nodes: Map<string, NodeStatus>;
}

/** From a run's latest execution: the state that it was handed, and what it has done since. */
export async function standingOf(execution: Execution, trace: Trace, values: Values): Promise<Standing> {
  const { name, options, start } = startOf(execution);
  const { state, journal } = (start.resume ?? {}) as Partial<Resume>;
  const plans = trace.exchanges
    .filter((exchange) => exchange.name === 'plan')
    .flatMap(({ reply }) => (reply.status === 'done' ? (reply as ReplyOf<'plan'> & { status: 'done' }) : []));
  const own = state?.definition ? undefined : plans[0];

  const pending = new Map<string, PendingItem>(Object.values(state?.pending ?? {}).map(({ item }) => [item.id, item]));
  const nodes = new Map(Object.values(state?.flow?.progress ?? {}).map(({ id, status }) => [id, status]));
  for (const note of trace.notes) {
    if (note.type === 'pending') pending.set(note.item.id, note.item);
    if (note.type === 'decision') pending.delete(note.id);
    if (note.type === 'node') nodes.set(nodeId(note.path), note.status);
  }
  const carried = state?.agent && new JournalView(journal!.segments, journal!.tail, values);
  const active = plans.at(-1)?.entry ?? (await carried?.at<'plan'>(state!.agent!.planEntry));
  const entry = own?.entry ?? (await carried?.at<'plan'>(state!.first));
  const prompt = entry?.prompt && (await values.load(entry.prompt));
  return {
    definition: state?.definition ??
      own?.entry.definition ?? { name, version: (state?.request?.options ?? options).version },
    plan: plans.at(-1)?.plan ?? state?.agent?.plan ?? state?.flow?.plan,
    active: active?.definition,
    judged: (own?.plan.kind === 'agent' ? own.plan : state?.agent)?.goal?.judge === 'function',
    output: prompt?.outputPerRun ? undefined : prompt?.output,
    requests: await Promise.all([...pending.values()].map(({ request }) => values.load(request))),
    nodes,
  };
}
