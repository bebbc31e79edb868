import type { z } from 'zod';
import { checkBudget, checkCount, checkKeys, checkName, invalid, jsonSchemaOf } from './checks';
import { optionalMilliseconds } from './duration';
import type { Json, MustBeJson } from './json';
import { NODE_BUILDERS, type NodeBuilder } from './workflow-nodes';
import type { Flow, FlowNode, RootScope, Workflow, WorkflowOptions } from './workflow-types';

const RESERVED = ['input', 'context', 'output', 'item', 'index', 'state', 'round', 'error', 'then'];

/** Starts the definition of a workflow. Chain its nodes on the result. */
export function workflow<Schema extends z.ZodType = z.ZodType<Json, unknown>>(
  options: WorkflowOptions<Schema> & MustBeJson<NoInfer<z.output<Schema>>>,
): Flow<RootScope<z.output<Schema>>, null, z.input<Schema>>;
export function workflow(options: WorkflowOptions): Workflow {
  const subject = checkName('Workflow', options?.name);
  checkKeys(subject, options, ['name', 'description', 'input', 'timeout', 'budget', 'version']);
  if (options.input) jsonSchemaOf(options.input, `${subject}, input`);
  optionalMilliseconds(options.timeout, `${subject}: timeout`);
  checkBudget(subject, options.budget);
  checkCount(subject, 'version', options.version, 1);
  return flowOf(options, [], []);
}

/** Flows are immutable, so one beginning can serve several endings. `visible` holds the names in scope. */
function flowOf(options: WorkflowOptions, nodes: readonly FlowNode[], visible: readonly string[]): Workflow {
  const add = (name: string, build: NodeBuilder, args: unknown[]): Workflow => {
    const subject = `Workflow "${options.name}", node "${name}"`;
    if (nodes.at(-1)?.plan.type === 'output') throw invalid(subject, 'nothing can follow output().');
    const nest = (key: string, define: unknown, binds: readonly string[] = []): readonly FlowNode[] => {
      const nested =
        typeof define === 'function' ? (define(flowOf(options, [], [...visible, ...binds])) as Workflow) : null;
      if (nested?.kind === 'workflow' && nested.options === options) return nested.nodes;
      throw invalid(
        subject,
        `"${key}" must be a function that returns the flow it is given: (flow) => flow.step(...).`,
      );
    };
    return flowOf(options, [...nodes, build({ name, subject, nest }, ...(args as never[]))], [...visible, name]);
  };

  const methods = Object.entries(NODE_BUILDERS).map(([type, build]) => {
    if (type === 'output') return [type, (value: unknown): Workflow => add(type, build, [value])];
    const method = (name: string, ...args: unknown[]): Workflow => {
      const subject = checkName(`Workflow "${options.name}", node`, name);
      if (RESERVED.includes(name)) throw invalid(subject, `this name is reserved, as are ${RESERVED.join(', ')}.`);
      if (visible.includes(name)) throw invalid(subject, 'this is a duplicate: the name is already in scope.');
      return add(name, build, args);
    };
    return [type, method];
  });
  return { ...Object.fromEntries(methods), kind: 'workflow', name: options.name, options, nodes };
}

export interface PlacedNode extends FlowNode {
  /** The names that the node's closures expect in their scope. */
  visible: readonly string[];
}

/** Every node by its id: its path with no map indexes or loop rounds, such as `verdict/high/review`. */
export function nodesOf(definition: Workflow): Map<string, PlacedNode> {
  const placed = new Map<string, PlacedNode>();
  const walk = (nodes: readonly FlowNode[], prefix: string, outer: readonly string[]): void => {
    let visible = outer;
    for (const node of nodes) {
      const id = prefix + node.plan.name;
      placed.set(id, { ...node, visible });
      for (const [key, nested] of Object.entries(node.flows ?? {})) {
        const repeats = node.plan.type === 'map' || node.plan.type === 'loop';
        walk(nested, repeats ? `${id}/` : `${id}/${key}/`, [...visible, ...(node.binds ?? [])]);
      }
      visible = [...visible, node.plan.name];
    }
  };
  walk(definition.nodes, '', ['input']);
  return placed;
}
