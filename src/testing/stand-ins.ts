import type { Operation } from '../activities/context';
import { createProviders } from '../activities/providers';
import type { Agent } from '../agent/agent';
import type { CallContext } from '../agent/effect';
import { own } from '../agent/json';
import type { Provider } from '../agent/model';
import type { Registry } from '../agent/registry';
import type { Tool } from '../agent/tool';
import type { PlacedNode } from '../agent/workflow';
import type { Middleware } from '../worker/activities';
import type { LaunchOptions } from '../worker/options';
import { checkNames, namesIn, withSubstitutes } from './substitutes';

/** Written as a method, so that its first parameter can be given the type of the real tool's input or step's scope. */
type StandIn = { run(input: Record<string, unknown>, call: CallContext): unknown }['run'];

export interface StandIns {
  /** Answers every model call that `models` does not. */
  model?: Provider;
  /** By an agent's name, by `provider:model`, or by provider, in that order. */
  models?: Record<string, Provider>;
  /** Replaces `run` of the tools with these names. Their schemas, effects and approvals stay. */
  tools?: Record<string, StandIn>;
  /** Replaces `run` of the steps with these names or ids, and as `name#undo` a node's undo. */
  steps?: Record<string, StandIn>;
  /** Lets calls reach real providers: all of them, or those named. Default: false. */
  allowProviders?: boolean | readonly string[];
}

export function checkStandIns(registry: Registry, { models = {}, tools = {}, steps = {} }: StandIns): void {
  const names = namesIn(registry);
  const providers = names.model.map((model) => model.split(':')[0]!);
  checkNames('tools', Object.keys(tools), names.tool);
  checkNames('steps', Object.keys(steps), [...names.step, ...names.undo]);
  // Any `provider:model` may be wanted, since a fork can name one that no definition has.
  const plain = Object.keys(models).filter((name) => !name.includes(':'));
  checkNames('models', plain, [...names.agent, ...providers]);
}

/** Runs each operation with the test's models, tools and steps in place of the real ones. */
export function standIns(registry: Registry, options: StandIns & Pick<LaunchOptions, 'providers'>): Middleware {
  const { tools, steps } = options;
  const tool = <Item extends { kind: string; name: string }>(item: Item): Item => {
    const run = item.kind === 'tool' && own(tools, item.name);
    return run ? { ...item, run } : item;
  };
  const agents = new Map<Agent, Agent>();
  const agent = (real: Agent): Agent => {
    if (!agents.has(real)) agents.set(real, { ...real, tools: real.tools?.map(tool) });
    return agents.get(real)!;
  };
  const node = (real: PlacedNode, id: string): PlacedNode => {
    const given = (suffix: string): StandIn | undefined =>
      own(steps, id + suffix) ?? own(steps, real.plan.name + suffix);
    const { run, undo } = real.closures;
    const closures = { ...real.closures, run: run && (given('') ?? run), undo: undo && (given('#undo') ?? undo) };
    return { ...real, closures, target: real.target && tool(real.target as Tool) };
  };
  const substituted = withSubstitutes(registry, { agent, node });

  return (_name, operation, next) => {
    const host = { ...operation.host, registry: substituted, provider: providerFor(operation, options) };
    Object.assign(operation, { host });
    return next();
  };
}

function providerFor(operation: Operation, options: StandIns & Pick<LaunchOptions, 'providers'>): Provider {
  const { model, models, providers, allowProviders = false } = options;
  const real = operation.host.provider;
  return async (request, context) => {
    const { provider } = request;
    const name = `${provider}:${request.model}`;
    const { definition } = await operation.plan();
    const standIn = own(models, definition.name) ?? own(models, name) ?? own(models, provider) ?? model;
    if (standIn) return createProviders({ providers: { [provider]: standIn }, env: {} })(request, context);
    const allowed = typeof allowProviders === 'boolean' ? allowProviders : allowProviders.includes(provider);
    if (allowed || typeof own(providers, provider) === 'function') return real(request, context);
    const remedy = 'Give testApp a model, such as scriptedModel([...]), or set allowProviders.';
    return {
      type: 'fault',
      kind: 'config',
      message: `Real providers are blocked in tests, and "${definition.name}" called ${name}. ${remedy}`,
    };
  };
}
