import { handoffName, toolFingerprint } from '../activities/agent-plan';
import { describeId } from '../activities/context';
import { type Agent, handoffsOf } from '../agent/agent';
import { jsonSchemaOf, shapeOf } from '../agent/checks';
import { type AgentPlan, nodeId, type ToolPlan, type WorkflowPlan } from '../agent/plan';
import type { Registry } from '../agent/registry';
import type { PlacedNode } from '../agent/workflow';
import type { Role, Workflow } from '../agent/workflow-types';
import { type PlannedNode, plannedNodes } from './planned-nodes';
import type { Standing } from './standing';

// What a run still needs of its definitions, set against what new ones have.

export interface Problem {
  /** A blocked run waits until a worker has what it needs. One that breaks goes on wrongly, or not at all. */
  effect: 'blocks' | 'breaks';
  reason: string;
}

const blocks = (reason: string): Problem[] => [{ effect: 'blocks', reason }];
const breaks = (reason: string): Problem[] => [{ effect: 'breaks', reason }];

export function problemsOf(standing: Standing, registry: Registry): Problem[] {
  const { definition, plan, active = definition, judged } = standing;
  const absent = absence(definition, plan?.kind, registry);
  // A run that has no plan yet does not wait for its definition: it fails.
  if (!plan) return absent.map(({ reason }) => ({ effect: 'breaks', reason }));
  if (absent.length > 0) return absent;
  if (plan.kind === 'workflow')
    return workflowProblems(plan, registry.find(definition) as Workflow, standing, registry);

  const owner = registry.find(definition) as Agent;
  const judge = judged && typeof owner.goal?.judge !== 'function' ? blocks('Its judge function is gone.') : [];
  const reshaped =
    standing.output && owner.output && shapeOf(standing.output) !== shapeOf(jsonSchemaOf(owner.output, owner.name));
  const output = reshaped
    ? breaks('Its output schema has changed, so the model is asked for one and held to another.')
    : [];
  const handedOff = absence(active, 'agent', registry);
  return [
    ...judge,
    ...output,
    ...(handedOff.length > 0 ? handedOff : toolProblems(plan, registry.find(active) as Agent, standing, registry)),
  ];
}

function absence(id: Standing['definition'], kind: string | undefined, registry: Registry): Problem[] {
  const found = registry.find(id);
  if (found) return !kind || found.kind === kind ? [] : blocks(`"${id.name}" is no longer of the kind ${kind}.`);
  if (!registry.find({ name: id.name })) return blocks(`There is no definition "${id.name}".`);
  return blocks(`Version ${id.version} of "${id.name}" is gone. Serve it beside the new one.`);
}

function toolProblems(plan: AgentPlan, agent: Agent, { requests }: Standing, registry: Registry): Problem[] {
  const problemsWith = (name: string, { mcp, child, handoff, fingerprint, permission }: ToolPlan): Problem[] => {
    const waiting = requests.some((request) => request.kind === 'approval' && request.toolName === name);
    const subject = `The tool "${name}" of ${describeId({ name: agent.name, version: agent.version ?? 1 })}`;
    const gone = (how: string): Problem[] =>
      blocks(`${subject} ${how}, and ${waiting ? 'a call to it waits for approval' : 'the model may still call it'}.`);
    const tools = agent.tools ?? [];
    if (permission === 'deny') return [];
    if (mcp) {
      const server = tools.find((item) => item.kind === 'mcp' && item.name === mcp.server);
      if (server?.kind !== 'mcp') return gone(`has lost its MCP server "${mcp.server}"`);
      return server.allow && !server.allow.includes(mcp.tool) ? gone('is no longer allowed') : [];
    }
    if (handoff) {
      const offered = handoffsOf(agent).some((to) => handoffName(to) === name);
      return offered || !plan.tools[name]!.check ? absence(handoff, 'agent', registry) : gone('is gone');
    }
    const found = tools.find((item) => item.kind !== 'mcp' && item.name === name);
    if (!found) return gone('is gone');
    if ((found.kind === 'tool') === Boolean(child)) return gone('is of another kind');
    if (child) return absence(child, undefined, registry);
    if (!waiting || found.kind !== 'tool' || toolFingerprint(found) === fingerprint) return [];
    return breaks(`${subject} has another schema or effect, so the call that waits for approval would be refused.`);
  };
  return Object.entries(plan.tools).flatMap(([name, tool]) => problemsWith(name, tool));
}

function workflowProblems(plan: WorkflowPlan, workflow: Workflow, standing: Standing, registry: Registry): Problem[] {
  const planned = plannedNodes(plan.nodes);
  const { nodes } = standing;
  const isOver = (id: string): boolean => ![undefined, 'running'].includes(nodes.get(id));

  /** `once` if the node is yet to finish, and `again` if it is inside a map or a loop that is. */
  const ahead = new Map<string, 'once' | 'again' | undefined>();
  const outlookOf = (id: string, { outer, flow }: PlannedNode): 'once' | 'again' | undefined => {
    if (outer !== undefined) {
      const { type } = planned.get(outer)!.plan;
      if (!ahead.get(outer)) return undefined;
      if (ahead.get(outer) === 'again' || type === 'map' || type === 'loop') return 'again';
      const taken = type === 'branch' && [...nodes.keys()].find((other) => other.startsWith(`${outer}/`));
      if (taken && !taken.startsWith(flow)) return undefined;
    }
    return isOver(id) ? undefined : 'once';
  };

  const isRepeated = ({ outer }: PlannedNode): boolean => {
    const holder = outer === undefined ? undefined : planned.get(outer)!;
    return holder !== undefined && (['map', 'loop'].includes(holder.plan.type) || isRepeated(holder));
  };

  const problems: Problem[] = [];
  for (const [id, node] of planned) {
    ahead.set(id, outlookOf(id, node));
    const status = nodes.get(id);
    // In a map or a loop, the status is only that of the latest item or round.
    const undone = (status === 'undone' || status === 'undo_failed') && !isRepeated(node);
    const mayUndo = node.plan.undo && (ahead.get(id) || (status && !undone));
    const roles = [...(ahead.get(id) ? rolesOf(node, ahead.get(id) === 'once' && status !== undefined) : [])];
    if (mayUndo) roles.push('undo');
    const today = registry.node(workflow, id);
    // An event is validated by its node, although that has no closure.
    if (roles.length > 0 || (ahead.get(id) && ['waitFor', 'human'].includes(node.plan.type)))
      problems.push(...nodeProblems(id, node, today, roles, standing));
    if (ahead.get(id) && 'target' in node.plan) problems.push(...absence(node.plan.target, node.plan.type, registry));
  }
  return problems;
}

/** The closures that a node has yet to call. One that has `begun` has its items, its case or its question. */
function rolesOf({ plan }: PlannedNode, begun: boolean): Role[] {
  switch (plan.type) {
    case 'step':
      return ['run'];
    case 'loop':
      return [...(begun ? [] : ['value' as const]), ...(plan.until ? ['until' as const] : [])];
    case 'sleep':
      return plan.wake || begun ? [] : ['value'];
    case 'map':
    case 'branch':
    case 'human':
      return begun ? [] : ['value'];
    case 'agent':
    case 'workflow':
      return begun && plan.retry.attempts === 1 ? [] : ['value'];
    case 'tool':
    case 'output':
      return ['value'];
    default:
      return [];
  }
}

function nodeProblems(
  id: string,
  { plan, visible }: PlannedNode,
  today: PlacedNode | undefined,
  roles: Role[],
  { requests }: Standing,
): Problem[] {
  const subject = `The node "${id}"`;
  const need = roles.join() === 'undo' ? 'the run may have to undo it' : 'the run still needs it';
  if (!today) return blocks(`${subject} is gone, and ${need}.`);
  if (today.plan.type !== plan.type)
    return blocks(`${subject} has changed from ${plan.type} to ${today.plan.type}, and ${need}.`);

  const absent = today.visible.filter((name) => !visible.includes(name));
  const problems = roles.flatMap((role) => {
    const code = today.closures[role];
    if (!code) return blocks(`${subject} has lost its ${role} function, and ${need}.`);
    const read = absent.find((name) => new RegExp(`\\b${name}\\b`).test(String(code)));
    return read ? blocks(`${subject} reads "${read}", which this run started without.`) : [];
  });
  if (plan.type === 'branch' && today.plan.type === 'branch' && roles.includes('value')) {
    const added = Object.keys(today.plan.flows).find((key) => !Object.hasOwn(plan.flows, key));
    if (added) problems.push(...blocks(`${subject} may choose the case "${added}", which this run started without.`));
  }
  const asked = requests.find((request) => request.kind === 'approval' && nodeId(request.node ?? '') === id);
  const { target } = today;
  if (asked?.kind !== 'approval' || target?.kind !== 'tool') return problems;
  const same = target.name === asked.toolName && shapeOf(jsonSchemaOf(target.input, id)) === shapeOf(asked.schema!);
  return same
    ? problems
    : [...problems, ...breaks(`${subject} waits for approval of a tool that has since changed, and would ask again.`)];
}
