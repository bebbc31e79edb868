import type { z } from 'zod';
import type { Agent } from './agent';
import { checkCount, checkFunction, checkKeys, checkName, invalid, jsonSchemaOf } from './checks';
import { idOf } from './definition';
import { milliseconds, optionalMilliseconds } from './duration';
import { policyOf, retryPolicy } from './effect';
import { messageOf } from './errors';
import { exactJson, isPlainObject } from './json';
import { LIMITS } from './limits';
import type { NodeBase, NodePlan, Waiting } from './plan';
import type { Tool } from './tool';
import type * as Types from './workflow-types';

// Each builder checks one kind of node and splits it into its plan and its closures.

interface Site {
  name: string;
  /** Names the node in errors. */
  subject: string;
  nest: (key: string, define: unknown, binds?: readonly string[]) => readonly Types.FlowNode[];
}

export type NodeBuilder = (site: Site, ...args: never[]) => Types.FlowNode;
type Common = Types.Timed & { undo?: Types.Closure };
type Flows = Record<string, readonly Types.FlowNode[]>;

function base({ name, subject }: Site, options: Common, keys: string): NodeBase {
  checkKeys(subject, options, keys.split(' '));
  if (options.undo !== undefined) checkFunction(subject, 'undo', options.undo);
  const timeoutMs = optionalMilliseconds(options.timeout, `${subject}: timeout`);
  return { name, ...(timeoutMs === undefined ? {} : { timeoutMs }), ...(options.undo ? { undo: true } : {}) };
}

function closure({ subject }: Site, what: string, value: Types.Closure): Types.Closure {
  checkFunction(subject, what, value);
  return value;
}

function plansOf<Key extends string>(flows: Record<Key, readonly Types.FlowNode[]>): Record<Key, NodePlan[]> {
  const plans = Object.entries<Flows[string]>(flows).map(([key, nodes]) => [key, nodes.map(({ plan }) => plan)]);
  return Object.fromEntries(plans) as Record<Key, NodePlan[]>;
}

function branchesOf(site: Site, what: string, branches: unknown): Flows {
  if (!isPlainObject(branches) || Object.keys(branches).length === 0) {
    throw invalid(site.subject, `it needs an object with at least one ${what}.`);
  }
  const flows = Object.entries(branches).map(([key, define]) => {
    if (/[/[\]]/.test(key)) throw invalid(site.subject, `the ${what} "${key}" may not contain /, [ or ].`);
    return [key, site.nest(key, define)];
  });
  return Object.fromEntries(flows) as Flows;
}

function waiting({ subject }: Site, options: Types.Deadline<unknown>): Waiting {
  const waitMs = optionalMilliseconds(options.timeout, `${subject}: timeout`);
  if (options.default === undefined) return { waitMs };
  if (waitMs === undefined) throw invalid(subject, 'default needs a timeout.');
  try {
    return { waitMs, fallback: { value: exactJson(options.default) } };
  } catch (error) {
    throw invalid(subject, `in default, ${messageOf(error)}.`);
  }
}

function child(type: 'agent' | 'workflow'): NodeBuilder {
  return (
    site,
    target: Agent | Types.Workflow,
    input: Types.Closure,
    options: Types.ChildOptions<never, never> = {},
  ) => {
    if (target?.kind !== type) throw invalid(site.subject, `the second argument must be made by ${type}().`);
    const retry = retryPolicy(site.subject, options.retry ?? 1);
    return {
      plan: { ...base(site, options, 'timeout retry undo'), type, target: idOf(target), retry },
      closures: { value: closure(site, 'its input', input), undo: options.undo },
      target,
    };
  };
}

/** A `sleep` node's time, from now or since the epoch. */
export function wakeOf(wake: Types.Wake, subject: string): { ms: number } | { at: number } {
  if (typeof wake !== 'object' || wake === null) return { ms: milliseconds(wake, `${subject}: the time`) };
  const at = new Date(wake.until ?? NaN).getTime();
  if (Number.isNaN(at)) throw invalid(subject, `until must be a date, not ${JSON.stringify(wake.until)}.`);
  return { at };
}

export const NODE_BUILDERS: Record<NodePlan['type'], NodeBuilder> = {
  step(site, options: Types.StepOptions<never, unknown>) {
    const { timeoutMs: _perAttempt, ...plan } = base(site, options, 'effect run recover undo timeout retry');
    const policy = policyOf(site.subject, options, options.effect === 'once' ? 1 : 3);
    const { run, recover, undo } = options;
    return { plan: { ...plan, type: 'step', policy }, closures: { run, recover, undo } };
  },

  agent: child('agent'),
  workflow: child('workflow'),

  tool(site, target: Tool, input: Types.Closure, options: Common = {}) {
    if (target?.kind !== 'tool') throw invalid(site.subject, 'the second argument must be made by tool().');
    const { name: tool, policy, approvalTimeoutMs: waitMs } = target;
    return {
      plan: { ...base(site, options, 'undo'), type: 'tool', tool, policy, waitMs },
      closures: { value: closure(site, 'its input', input), undo: options.undo },
      target,
    };
  },

  parallel(site, branches: unknown, options: Common = {}) {
    const flows = branchesOf(site, 'branch', branches);
    return {
      plan: { ...base(site, options, 'timeout'), type: 'parallel', flows: plansOf(flows) },
      closures: {},
      flows,
    };
  },

  branch(site, select: Types.Closure, cases: unknown, options: Common = {}) {
    const flows = branchesOf(site, 'case', cases);
    const plan: NodePlan = { ...base(site, options, 'timeout'), type: 'branch', flows: plansOf(flows) };
    return { plan, closures: { value: closure(site, 'select', select) }, flows };
  },

  map(site, items: Types.Closure, body: unknown, options: Types.MapOptions<string, string> = {}) {
    const common = base(site, options, 'concurrency errors as timeout');
    const { concurrency = 10, errors = 'fail', as = 'item' } = options;
    checkCount(site.subject, 'concurrency', concurrency, 1, LIMITS.concurrency);
    checkName(`${site.subject}, as`, as);
    if (['input', 'context', 'index'].includes(as)) throw invalid(site.subject, `as may not be "${as}".`);
    if (!['fail', 'collect'].includes(errors)) throw invalid(site.subject, `errors must be 'fail' or 'collect'.`);
    const binds = [as, 'index'];
    const flows = { body: site.nest('body', body, binds) };
    const plan: NodePlan = {
      ...common,
      type: 'map',
      concurrency,
      collect: errors === 'collect',
      as,
      flows: plansOf(flows),
    };
    return { plan, closures: { value: closure(site, 'items', items) }, flows, binds };
  },

  loop(site, initial: Types.Closure, body: unknown, options: Types.LoopOptions<never>) {
    const common = base(site, options, 'max until onMax timeout');
    const { max, until, onMax = 'fail' } = options;
    checkCount(site.subject, 'max', max ?? null, 1);
    const binds = ['state', 'round'];
    const flows = { body: site.nest('body', body, binds) };
    const plan: NodePlan = { ...common, type: 'loop', max, until: until !== undefined, onMax, flows: plansOf(flows) };
    const closures = { value: closure(site, 'initial', initial), until: until && closure(site, 'until', until) };
    return { plan, closures, flows, binds };
  },

  sleep({ name, subject }, wake: Types.Wake | Types.Closure) {
    if (typeof wake === 'function') return { plan: { name, type: 'sleep' }, closures: { value: wake } };
    return { plan: { name, type: 'sleep', wake: wakeOf(wake, subject) }, closures: {} };
  },

  waitFor(site, options: { event?: string; payload?: z.ZodType } & Types.Deadline<unknown> = {}) {
    checkKeys(site.subject, options, ['event', 'payload', 'timeout', 'default']);
    const { event = site.name, payload: schema } = options;
    if (schema) jsonSchemaOf(schema, `${site.subject}, payload`);
    return { plan: { name: site.name, type: 'waitFor', event, ...waiting(site, options) }, closures: {}, schema };
  },

  human(site, options: { prompt?: string | Types.Closure; answer: z.ZodType } & Types.Deadline<unknown>) {
    checkKeys(site.subject, options, ['prompt', 'answer', 'timeout', 'default']);
    const { prompt = site.name, answer: schema } = options;
    jsonSchemaOf(schema, `${site.subject}, answer`);
    const value = typeof prompt === 'function' ? prompt : (): string => prompt;
    return { plan: { name: site.name, type: 'human', ...waiting(site, options) }, closures: { value }, schema };
  },

  attempt(site, body: unknown, fallback: unknown, options: Common = {}) {
    const { timeoutMs: bodyTimeoutMs, ...common } = base(site, options, 'timeout');
    const flows = { body: site.nest('body', body), fallback: site.nest('fallback', fallback, ['error']) };
    const plan: NodePlan = { ...common, type: 'attempt', bodyTimeoutMs, flows: plansOf(flows) };
    return { plan, closures: {}, flows };
  },

  output(site, value: Types.Closure) {
    return { plan: { name: site.name, type: 'output' }, closures: { value: closure(site, 'its value', value) } };
  },
};
