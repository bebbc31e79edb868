import { loadInline } from '../agent/ending';
import type { Stored } from '../agent/entries';
import type { Request } from '../agent/events';
import { textOf, type ContentPart } from '../agent/messages';
import type { Interruption, OperationName, ReplyOf, RequestOf } from '../agent/operations';
import type { AgentPlan, NodePlan, Prompt } from '../agent/plan';
import { type PlannedNode, plannedNodes } from '../recording/planned-nodes';
import type { Comparison, DifferenceKind } from './differences';

// Splits two replies to one operation, with their stored values inline, into the things that a person would compare.

type Planned = Extract<ReplyOf<'plan'>, { status: 'done' }>;
type Facet = [kind: DifferenceKind, subject: string, value: unknown, node?: string];

/** The fields that replies have between them. */
interface AnyReply {
  status: string;
  failure?: { message: string };
  message?: string;
  reason?: string;
  value?: Stored<unknown>;
  input?: Stored<unknown>;
  childInput?: Stored<unknown>;
  request?: Stored<Request>;
  structured?: Stored<unknown>;
  rewritten?: { parts: Stored<ContentPart[]> };
  entry?: { output?: Stored<unknown>; content?: Stored<ContentPart[]>; isError?: true };
  verdict?: unknown;
}

const VALUES: Partial<Record<NodePlan['type'], [DifferenceKind, string]>> = {
  branch: ['route', 'the case that it takes'],
  agent: ['input', 'the prompt that it gives its agent'],
  workflow: ['input', 'the input that it gives its workflow'],
  tool: ['arguments', 'the input that it gives its tool'],
  map: ['input', 'its list of items'],
  loop: ['input', 'its first state'],
  sleep: ['settings', 'the time that it waits'],
  human: ['input', 'its question'],
};

function read<T>(stored: Stored<T> | undefined): T | undefined {
  return stored && loadInline(stored);
}

/** `tool` names the tool of a call. */
export function compareReplies(
  name: OperationName,
  request: object,
  replies: [recorded: AnyReply, today: AnyReply],
  tool?: string,
): Comparison[] {
  const [recorded, today] = replies;
  if (today.status === 'blocked') {
    const { reason } = today as Interruption & { status: 'blocked' };
    const subject = tool ? `the tool "${tool}", which this turn calls,` : 'the code that this needs';
    return [{ kind: tool ? 'tools' : 'definition', subject, recorded: reason, today: undefined }];
  }
  if (name === 'plan' && recorded.status === 'done' && today.status === 'done')
    return comparePlans(recorded as Planned, today as Planned);
  const [kind, subject] = topicOf(name, request, tool);
  return [{ kind, subject, recorded: outcomeOf(name, recorded), today: outcomeOf(name, today) }];
}

function topicOf(name: OperationName, request: object, tool?: string): [DifferenceKind, string] {
  switch (name) {
    case 'plan':
      return ['input', 'whether the run can start'];
    case 'steer':
      return ['input', 'a message that was sent to it'];
    case 'check':
      return ['arguments', `the check of the call to "${tool}"`];
    case 'tool':
    case 'screen':
      return ['output', `the result of "${tool}"`];
    case 'review':
      return ['output', 'the review of its answer'];
    case 'judge':
      return ['output', "the judge's verdict"];
    case 'validate':
      return ['input', 'the value that was sent to it'];
    case 'closure': {
      const { type, role } = request as RequestOf<'closure'>;
      if (role === 'until') return ['route', 'whether it stops'];
      return VALUES[type as NodePlan['type']] ?? ['output', 'its value'];
    }
    default:
      return ['output', (request as RequestOf<'step'>).undo ? 'the outcome of its undo' : 'its value'];
  }
}

function outcomeOf(name: OperationName, reply: AnyReply): unknown {
  const { status, entry } = reply;
  if (status !== 'done') return `${status}: ${reply.failure?.message ?? reply.message ?? reply.reason}`;
  const asked = read(reply.request);
  switch (name) {
    case 'plan':
      return 'It starts.';
    case 'check':
      return { needsApproval: Boolean(asked), rewrittenTo: read(reply.input), childInput: read(reply.childInput) };
    case 'review':
      return { output: read(reply.structured), rewrittenTo: reply.rewritten && textOf(read(reply.rewritten.parts)!) };
    case 'steer':
      return textOf(read(entry!.content)!);
    case 'tool':
    case 'screen':
      return entry!.isError ? { error: read(entry!.output) } : read(entry!.output);
    case 'judge':
      return reply.verdict;
    default:
      if (asked?.kind === 'question') return { prompt: asked.prompt, answer: asked.schema };
      return asked ? { needsApproval: true, input: read(reply.value) } : read(reply.value);
  }
}

function comparePlans(recorded: Planned, today: Planned): Comparison[] {
  const [before, after] = [recorded, today].map(
    (planned) => new Map(facetsOf(planned).map((facet) => [`${facet[1]}/${facet[3]}`, facet])),
  );
  if (recorded.plan.kind !== today.plan.kind)
    return [{ kind: 'definition', subject: 'its kind', recorded: recorded.plan.kind, today: today.plan.kind }];
  const facets = [...new Map([...before!, ...after!])].map(([key, [kind, subject, , node]]): Comparison => {
    return { kind, subject, node, recorded: before!.get(key)?.[2], today: after!.get(key)?.[2] };
  });
  const [first, second] = [namesOf(recorded), namesOf(today)];
  const order = {
    recorded: first.filter((name) => second.includes(name)),
    today: second.filter((name) => first.includes(name)),
  };
  const kind = today.plan.kind === 'agent' ? 'tools' : 'nodes';
  return [...facets, { kind, subject: `the order of its ${kind}`, ...order }];
}

function namesOf({ plan, entry }: Planned): string[] {
  if (plan.kind === 'workflow') return [...plannedNodes(plan.nodes).keys()];
  return read(entry.prompt)!.tools.map(({ name }) => name);
}

function facetsOf({ plan, entry, settings, input }: Planned): Facet[] {
  const given = read(input);
  const shared: Facet[] = [
    ['input', 'its input', plan.kind === 'agent' ? textIn(given) : given],
    ['settings', 'its budget or timeout', { budget: settings.budget, timeoutMs: settings.timeoutMs }],
  ];
  if (plan.kind === 'agent') return [...agentFacets(plan, read(entry.prompt)!), ...shared];
  return [...shared, ...[...plannedNodes(plan.nodes)].map(([id, node]): Facet => ['nodes', 'it', shapeOf(node), id])];
}

function textIn(input: unknown): unknown {
  return Array.isArray(input) ? textOf(input as ContentPart[]) : input;
}

/** A version only says which code serves a child, and the child's own replay compares that code. */
function shapeOf({ plan }: PlannedNode): unknown {
  const cases = 'flows' in plan ? Object.keys(plan.flows).sort() : undefined;
  return { ...plan, flows: cases, target: 'target' in plan ? plan.target.name : undefined };
}

function agentFacets(
  { models, tools: plans, goal, review, withhold, screen, ...plan }: AgentPlan,
  prompt: Prompt,
): Facet[] {
  const { instructions, retrieved: _retrieved, tools, output, ...rest } = prompt;
  // With a schema or a guardrail there is a review anyway, and replaying it shows what `accept` does.
  const checks = {
    outputGuardrail: withhold,
    toolResultGuardrail: screen,
    accept: output || withhold ? undefined : review,
  };
  const each = tools.map((spec): Facet => {
    const { fingerprint: _fingerprint, child: _child, handoff: _handoff, check, policy, ...more } = plans[spec.name]!;
    return ['tools', `the tool "${spec.name}"`, { ...spec, ...policy, ...more, approvalOrGuardrail: check }];
  });
  return [
    ['instructions', 'the text of its instructions', instructions],
    ['model', 'its model', models.join(', ')],
    ...each,
    ['output', 'its output schema', output],
    ['settings', 'its set of options', { ...plan, ...rest, ...checks, goal: goal && { ...goal, ...rest.goal } }],
  ];
}
