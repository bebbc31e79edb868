import type { Agent } from '../agent/agent';
import { PerdureError } from '../agent/errors';
import type { Registry } from '../agent/registry';
import { nodesOf, type PlacedNode } from '../agent/workflow';

interface Substitutes {
  agent?: (agent: Agent) => Agent;
  node?: (node: PlacedNode, id: string) => PlacedNode;
}

/** A view of a registry in which some code stands in for other code. */
export function withSubstitutes(registry: Registry, { agent, node }: Substitutes): Registry {
  const view: Pick<Registry, keyof Registry> = {
    definitions: registry.definitions,
    names: registry.names,
    find(id) {
      const found = registry.find(id);
      return found?.kind === 'agent' && agent ? agent(found) : found;
    },
    node(definition, id) {
      const found = registry.node(definition, id);
      return found && node ? node(found, id) : found;
    },
  };
  return view as Registry;
}

export type Names = Record<'agent' | 'model' | 'tool' | 'step' | 'undo', string[]>;

/** What a test can name in these definitions. A node goes by its name and by its id. */
export function namesIn({ definitions }: Registry): Names {
  const agents = definitions.filter((definition) => definition.kind === 'agent');
  const nodes = definitions.flatMap((definition) => (definition.kind === 'workflow' ? [...nodesOf(definition)] : []));
  const named = (test: (node: PlacedNode) => unknown): string[] =>
    nodes.flatMap(([id, node]) => (test(node) ? [node.plan.name, id] : []));
  const tools = [...agents.flatMap((agent) => agent.tools ?? []), ...nodes.map(([, { target }]) => target)];
  return {
    agent: agents.map(({ name }) => name),
    model: agents.flatMap(({ models, goal }) => [...models, ...(typeof goal?.judge === 'string' ? [goal.judge] : [])]),
    tool: tools.flatMap((item) => (item?.kind === 'tool' ? item.name : [])),
    step: named(({ plan }) => plan.type === 'step'),
    undo: named(({ plan }) => plan.undo).map((name) => `${name}#undo`),
  };
}

/** A misspelt name would leave the real code in place, or leave it untested, in silence. */
export function checkNames(option: string, given: Iterable<string>, known: string[]): void {
  const stray = [...given].find((name) => !known.includes(name));
  if (stray === undefined) return;
  const choice = [...new Set(known)].join(', ') || 'nothing';
  throw new PerdureError(
    'invalid_input',
    `${option} names "${stray}", which the definitions lack. They have: ${choice}.`,
  );
}
