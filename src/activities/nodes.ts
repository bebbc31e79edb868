import { jsonSchemaOf } from '../agent/checks';
import type { CallContext } from '../agent/effect';
import type { Stored } from '../agent/entries';
import { messageOf, PerdureError } from '../agent/errors';
import type { Request } from '../agent/events';
import { clone, exactJson, type Json, own } from '../agent/json';
import { LIMITS } from '../agent/limits';
import { nodeId } from '../agent/plan';
import type { Tool } from '../agent/tool';
import { wakeOf } from '../agent/workflow-nodes';
import type { Role, Wake } from '../agent/workflow-types';
import { toolFingerprint } from './agent-plan';
import { effectiveArguments, needsApproval } from './callee';
import { Blocked, type Handler, type Operation } from './context';
import { scopeAt, type Site, siteOf } from './scope';
import { effectOutdated, recovered } from './tool';
import { parse, parseToJson } from '../agent/validation';

// A workflow's closures and steps.

type Code = (scope: unknown, call?: unknown) => unknown;

function codeOf({ workflow, node }: Site, role: Role): Code {
  const code = node.closures[role];
  if (code) return code as Code;
  throw new Blocked(
    `In workflow "${workflow}", node "${node.plan.name}" no longer has the ${role} function that this run needs.`,
  );
}

function storable(value: unknown, path: string): Json | undefined {
  try {
    return exactJson(value);
  } catch (error) {
    throw new PerdureError(
      'invalid_value',
      `In the value of "${path}", ${messageOf(error)}. Convert it, as with toISOString().`,
    );
  }
}

export const closure: Handler<'closure'> = async (
  { path, type, role, scope: index, cases, ask: forced },
  operation,
) => {
  const site = await siteOf(path, type, operation);
  const code = codeOf(site, role);
  const scope = await scopeAt(index, site, operation);
  let value: unknown;
  try {
    value = await code(scope.values);
  } catch (error) {
    throw scope.trespass ?? new PerdureError('step_failed', messageOf(error).slice(0, 8000));
  }
  if (scope.trespass) throw scope.trespass;

  const wrong = (expected: string): PerdureError =>
    new PerdureError('invalid_value', `"${path}" must give ${expected}.`);
  const pack = (result: unknown): Promise<Stored<Json | undefined>> =>
    operation.pack(storable(result, path), `The value of "${path}"`);
  const ask = (request: Request): Promise<Stored<Request>> =>
    operation.pack(request, `The request of "${path}"`, LIMITS.waitingInlineBytes);
  if (role === 'until') return { status: 'done', value: { value: Boolean(value) } };
  switch (site.node.plan.type) {
    case 'branch':
      if (!['string', 'number', 'boolean'].includes(typeof value)) throw wrong('the name of a case');
      if (own(site.node.plan.flows, String(value)) && !cases!.includes(String(value))) {
        throw new Blocked(
          `In workflow "${site.workflow}", "${path}" chose the case "${String(value)}", which this run started without. Serve the old version beside the new one.`,
        );
      }
      return { status: 'done', value: { value: String(value).slice(0, 500) } };
    case 'map':
      if (!Array.isArray(value)) throw wrong('a list');
      return { status: 'done', value: await pack(value), length: value.length };
    case 'sleep':
      try {
        return { status: 'done', value: { value: wakeOf(value as Wake, `"${path}"`) } };
      } catch (error) {
        throw new PerdureError('invalid_value', messageOf(error));
      }
    case 'human': {
      const schema = jsonSchemaOf(site.node.schema!, path);
      return {
        status: 'done',
        value: { value: null },
        request: await ask({ kind: 'question', node: path, prompt: String(value), schema }),
      };
    }
    case 'tool': {
      const tool = site.node.target as Tool;
      const given = storable(value, path) ?? null;
      const asks = (await needsApproval(tool, await argumentsFor(tool, given), operation)) || forced;
      const input = asks ? await effectiveArguments(tool, given) : given;
      const request: Request = {
        kind: 'approval',
        toolName: tool.name,
        node: path,
        input,
        schema: jsonSchemaOf(tool.input, path),
      };
      const approval = asks && { request: await ask(request), fingerprint: toolFingerprint(tool) };
      return { status: 'done', value: await pack(input), ...approval };
    }
    default:
      return { status: 'done', value: await pack(value) };
  }
};

async function argumentsFor(tool: Tool, input: unknown): Promise<unknown> {
  const parsed = await parse(tool.input, input);
  if (parsed.ok) return parsed.value;
  throw new PerdureError('invalid_input', `The arguments for "${tool.name}" are invalid: ${parsed.message}`);
}

export const validate: Handler<'validate'> = async ({ path, value: source, unchecked }, operation) => {
  const { node } = await siteOf(path, undefined, operation);
  const given = await operation.journal.resolve(source);
  // A tool's arguments are kept as they were sent, since the tool parses them when it runs.
  const tool = !unchecked && node.target?.kind === 'tool' ? node.target : undefined;
  const parsed = await (tool ? parse(tool.input, given) : parseToJson(node.schema, given));
  if (!parsed.ok) return { status: 'refused', message: `The value for "${path}" is invalid: ${parsed.message}` };
  return {
    status: 'done',
    value: await operation.pack((tool ? given : parsed.value) as Json, `The value for "${path}"`),
  };
};

export const step: Handler<'step'> = async (request, operation) => {
  const { path, undo, mode } = request;
  const site = await siteOf(path, request.type, operation);
  const { plan } = site.node;
  const effect = undo || !('policy' in plan) ? request.effect : plan.policy.effect;
  const outdated = effectOutdated(effect, request, operation);
  if (outdated) return outdated;
  if (request.approved && request.approved !== toolFingerprint(site.node.target as Tool))
    return { status: 'refused', message: 'The tool has changed since it was approved.' };

  const scope = await scopeAt(request.scope, site, operation);
  const role = undo ? 'undo' : (mode ?? 'run');
  const code = await stepCode(site, role, request, operation);
  // A `once` step that stumbled on an absent node midway could not be started again, so look before it starts.
  const source = effect === 'once' ? String(site.node.closures[role] ?? '') : '';
  for (const [name, error] of scope.absent) if (new RegExp(`\\b${name}\\b`).test(source)) throw error;

  const acted = await operation.act(request, undo ? `${path}#undo` : path, (call) => code(scope.values, call));
  if (scope.trespass && effect !== 'once') throw scope.trespass;
  if (scope.trespass) return { status: 'unknown', reason: scope.trespass.message };
  const outcome = mode ? recovered(acted) : acted;
  if (outcome.status === 'threw') return { status: 'threw', message: outcome.message, durationMs: outcome.durationMs };
  if (outcome.status !== 'returned') return outcome;
  const { durationMs } = outcome;
  if (effect === 'read') operation.noteDuration(site.workflow, nodeId(path), durationMs);
  return {
    status: 'done',
    value: await operation.pack(undo ? null : storable(outcome.value, path), `The value of "${path}"`),
    durationMs,
  };
};

async function stepCode(
  site: Site,
  role: 'run' | 'recover' | 'undo',
  { path, input, undo }: Parameters<Handler<'step'>>[0],
  operation: Operation,
): Promise<(scope: unknown, call: CallContext) => unknown> {
  if (undo) {
    const code = codeOf(site, 'undo');
    const value = clone(await operation.journal.resolve(undo.value));
    const about = { value, outcome: undo.value ? 'done' : 'unknown', stepKey: await operation.idempotencyKey(path) };
    return (scope, call) => code(scope, { ...call, ...about });
  }
  if (input === undefined)
    return role === 'recover' && !site.node.closures.recover ? (): undefined => undefined : codeOf(site, role);
  const tool = site.node.target as Tool;
  const parsed = await argumentsFor(tool, await operation.journal.resolve({ entry: input }));
  return (_scope, call) => (role === 'recover' ? tool.recover?.(parsed, call) : tool.run(parsed, call));
}
