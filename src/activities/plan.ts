import type { Agent } from '../agent/agent';
import { checkBudget, checkKeys } from '../agent/checks';
import { type Definition, idOf, optionsOf } from '../agent/definition';
import { milliseconds } from '../agent/duration';
import { isRef, type PlanEntry, type Stored } from '../agent/entries';
import { isPerdureError, messageOf, PerdureError } from '../agent/errors';
import { type CheckContext, guard } from '../agent/guardrails';
import { isPlainObject, type Json } from '../agent/json';
import { type ContentPart, textOf } from '../agent/messages';
import type { Plan, RunSettings } from '../agent/plan';
import type { WireOptions } from '../agent/protocol';
import { reachable } from '../agent/registry';
import { tighterBudget } from '../agent/usage';
import { planAgent } from './agent-plan';
import { Blocked, type Handler, type Operation, sha256 } from './context';
import { checkInput, partsOf } from '../agent/validation';
import { zodOf } from './zod-of';

/** A run's first operation: validates what it was given, and turns its definition into data. */
export const plan: Handler<'plan'> = async (request, operation) => {
  const { registry, values, quick } = operation.host;
  const definition = registry.find(request.definition);
  if (!definition) {
    const { name, version } = request.definition;
    const wanted = version === undefined ? `"${name}"` : `version ${version} of "${name}"`;
    const served = registry.names.slice(0, 50).join(', ') || 'nothing';
    throw new Blocked(
      `No worker on this queue has an agent or workflow ${wanted}. This one serves: ${served}.`,
      'unknown_definition',
    );
  }
  // A local activity may run twice, and these are meant to run once and may be slow.
  if (operation.local && definition.kind === 'agent' && hasSetUp(definition)) return { status: 'regular' };

  const settings: RunSettings = { ...operation.host.settings, store: values.store && true };
  try {
    Object.assign(settings, await settingsOf(definition, request.options));
    if (request.priced || settings.budget?.usd !== undefined) requirePrices(definition, operation);
    const context = request.context ?? (await operation.pack(request.options.context ?? {}, 'The context'));
    const entry: PlanEntry = {
      kind: 'plan',
      definition: idOf(definition),
      key: request.key,
      rootKey: request.rootKey,
      context,
    };
    const given = 'task' in request.input ? undefined : request.input;
    let made: Plan;
    let input: Stored<unknown> | undefined;

    if (definition.kind === 'workflow') {
      made = { kind: 'workflow', nodes: definition.nodes.map((node) => node.plan) };
      if (given) input = await operation.pack(await checkInput(definition, await values.load(given)), 'The input');
    } else {
      const call = { context: await operation.copy(context), signal: operation.signal };
      let parts: ContentPart[];
      if (given) {
        const asked = partsOf(await values.load(given));
        parts = await screenInput(definition, asked, call);
        const packed = await operation.pack(parts, 'The input');
        if (parts !== asked || isRef(packed) || isRef(given)) input = packed;
      } else
        parts = await operation.copy(
          (await operation.journal.at<'user'>((request.input as { task: number }).task)).content,
        );
      const { plan: agentPlan, prompt } = await planAgent(
        definition,
        { parts, call, output: request.options.output, ...request.override },
        operation,
      );
      made = agentPlan;
      entry.prompt = await operation.pack(prompt, 'The prompt');
      entry.fingerprint = sha256(JSON.stringify(prompt)).slice(0, 16);
    }
    return {
      status: 'done',
      plan: made,
      settings,
      entry,
      input: input as Stored<Json>,
      quick: [...(quick.get(definition.name) ?? [])],
    };
  } catch (error) {
    if (!isPerdureError(error) || error.code === 'store') throw error;
    return { status: 'failed', failure: { code: error.code, message: error.message }, kind: definition.kind, settings };
  }
};

/** Takes in a message for an agent that is already at work. */
export const steer: Handler<'steer'> = async ({ message }, operation) => {
  const asked = partsOf(await operation.journal.resolve({ entry: message }));
  const parts = await screenInput(await operation.agent(), asked, await operation.checkContext());
  return { status: 'done', entry: { kind: 'user', content: await operation.pack(parts, 'The message') } };
};

function hasSetUp({ instructions, guardrails }: Agent): boolean {
  return typeof instructions === 'function' || guardrails?.input !== undefined;
}

async function settingsOf(definition: Definition, options: WireOptions): Promise<RunSettings> {
  try {
    checkKeys('Run options', options, ['id', 'output', 'context', 'budget', 'timeout', 'failExecution', 'version']);
    checkBudget('Run options', options.budget ?? undefined);
    if (!isPlainObject(options.context ?? {})) throw new Error('The run option context must be an object.');
    if (options.output && definition.kind === 'workflow') throw new Error('The run option output is only for agents.');
    if (options.output) await zodOf(options.output);
    const timeouts = [options.timeout, definition.kind === 'workflow' ? definition.options.timeout : undefined];
    const timeoutMs = Math.min(
      ...timeouts.map((timeout) => (timeout == null ? Infinity : milliseconds(timeout, 'timeout'))),
    );
    const budget = tighterBudget(options.budget ?? undefined, optionsOf(definition).budget);
    return { budget, timeoutMs: timeoutMs === Infinity ? undefined : timeoutMs };
  } catch (error) {
    throw new PerdureError('invalid_input', messageOf(error));
  }
}

function requirePrices(definition: Definition, { host }: Operation): void {
  for (const used of reachable([definition])) {
    if (used.kind !== 'agent') continue;
    const judge = used.goal?.judge;
    const unknown = [...used.models, ...(typeof judge === 'string' ? [judge] : [])].find(
      (model) => !host.pricing.knows(model),
    );
    if (unknown === undefined) continue;
    const remedy = `Give it one with launch({ prices: { '${unknown}': { input, output } } }), or use a token budget.`;
    throw new PerdureError(
      'provider_config',
      `A usd budget needs every model's price, and ${unknown} has no known price. ${remedy}`,
    );
  }
}

async function screenInput({ guardrails }: Agent, parts: ContentPart[], call: CheckContext): Promise<ContentPart[]> {
  if (!guardrails?.input) return parts;
  const verdict = await guard(guardrails.input, textOf(parts), (text) => text, call);
  if (verdict.action !== 'allow')
    throw new PerdureError('guardrail', `An input guardrail refused the message: ${verdict.reason}`);
  if (!verdict.rewritten) return parts;
  return partsOf([{ type: 'text', text: verdict.value }, ...parts.filter(({ type }) => type !== 'text')]);
}
