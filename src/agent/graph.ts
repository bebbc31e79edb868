import type { NodePlan } from './plan';

export interface GraphNode {
  /** The node's path with no map indexes or loop rounds, as in `NodeProgress`. */
  id: string;
  name: string;
  type: NodePlan['type'];
  /** What sets it apart from others of its type, such as a step's effect or the agent that it runs. May be empty. */
  detail: string;
  /** It has an `undo`. */
  undo: boolean;
  /** The id of the `parallel`, `branch`, `map`, `loop` or `attempt` that holds it. */
  parent: string | null;
}

export interface GraphEdge {
  /** A node's id, or `START`. */
  from: string;
  /** A node's id, or `END`. */
  to: string;
  /** A case, a branch's name, or the like. */
  label?: string;
  /** It leads back to a loop's beginning. Without these edges the graph has no cycle. */
  back?: true;
}

/** Nodes are in the order of their definition, so each edge but a `back` one leads to a later node. */
export interface Graph {
  nodes: GraphNode[];
  edges: GraphEdge[];
}

/** No node can have these ids. */
export const START = '[start]';
export const END = '[end]';

const ATTEMPT_LABELS: Record<string, string> = { body: 'try', fallback: 'on failure' };

/** An edge that has yet to reach a node. */
type Exit = Omit<GraphEdge, 'to'>;

/** The ways that control can pass through a workflow's nodes. */
export function graphOf(plans: readonly NodePlan[]): Graph {
  const graph: Graph = { nodes: [], edges: [] };
  const join = (exits: Exit[], to: string): void => void graph.edges.push(...exits.map((exit) => ({ ...exit, to })));

  const addFlow = (flow: readonly NodePlan[], prefix: string, parent: string | null, entries: Exit[]): Exit[] =>
    flow.reduce((exits, plan) => {
      const { name, type } = plan;
      const id = prefix + name;
      graph.nodes.push({ id, name, type, detail: detailOf(plan), undo: plan.undo ?? false, parent });
      join(exits, id);
      return addInside(plan, id);
    }, entries);

  const addInside = (plan: NodePlan, id: string): Exit[] => {
    if (!('flows' in plan)) return [{ from: id }];
    if (plan.type === 'map') return addFlow(plan.flows.body, `${id}/`, id, [{ from: id, label: `each ${plan.as}` }]);
    if (plan.type === 'loop') {
      const exits = addFlow(plan.flows.body, `${id}/`, id, [{ from: id, label: 'each round' }]);
      join(
        exits.map((exit) => ({ ...exit, back: true })),
        id,
      );
      return [{ from: id, label: 'done' }];
    }
    return Object.entries(plan.flows).flatMap(([key, flow]) =>
      addFlow(flow, `${id}/${key}/`, id, [{ from: id, label: plan.type === 'attempt' ? ATTEMPT_LABELS[key] : key }]),
    );
  };

  join(addFlow(plans, '', null, [{ from: START }]), END);
  return graph;
}

function detailOf(plan: NodePlan): string {
  switch (plan.type) {
    case 'step':
      return plan.policy.effect;
    case 'tool':
      return `${plan.tool}, ${plan.policy.effect}`;
    case 'agent':
    case 'workflow':
      return plan.target.name;
    case 'map':
      return `${plan.concurrency} at a time`;
    case 'loop':
      return `up to ${plan.max} rounds`;
    case 'waitFor':
      return plan.event;
    default:
      return '';
  }
}
