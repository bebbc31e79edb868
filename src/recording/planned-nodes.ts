import type { NodePlan } from '../agent/plan';

export interface PlannedNode {
  plan: NodePlan;
  /** The names in the scope of its closures. */
  visible: string[];
  /** The id of the node that holds it, and the prefix of the ids in its flow. */
  outer?: string;
  flow: string;
}

/** A plan's nodes by id, each before those inside it. */
export function plannedNodes(
  nodes: readonly NodePlan[],
  { flow, outer, visible }: Omit<PlannedNode, 'plan'> = { flow: '', visible: ['input'] },
  found = new Map<string, PlannedNode>(),
): Map<string, PlannedNode> {
  for (const plan of nodes) {
    const id = flow + plan.name;
    found.set(id, { plan, visible, outer, flow });
    const binds = plan.type === 'map' ? [plan.as, 'index'] : plan.type === 'loop' ? ['state', 'round'] : [];
    for (const [key, nested] of Object.entries<NodePlan[]>('flows' in plan ? plan.flows : {})) {
      const inner = binds.length > 0 ? `${id}/` : `${id}/${key}/`;
      plannedNodes(nested, { flow: inner, outer: id, visible: [...visible, ...binds] }, found);
    }
    visible = [...visible, plan.name];
  }
  return found;
}
