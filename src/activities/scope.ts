import { NONE, type Source } from '../agent/entries';
import { clone, isPlainObject } from '../agent/json';
import { nodeId } from '../agent/plan';
import type { PlacedNode } from '../agent/workflow';
import { Blocked, type Operation } from './context';

export interface Site {
  workflow: string;
  node: PlacedNode;
}

/** Today's code for a node of the run's plan. */
export async function siteOf(path: string, type: string | undefined, operation: Operation): Promise<Site> {
  const definition = await operation.definition('workflow');
  const node = operation.host.registry.node(definition, nodeId(path));
  if (node && (type ?? node.plan.type) === node.plan.type) return { workflow: definition.name, node };
  throw new Blocked(
    `Workflow "${definition.name}" no longer has the ${type ?? ''} node "${nodeId(path)}", which this run needs. Serve the old version beside the new one.`,
  );
}

export interface Scope {
  values: Record<string, unknown>;
  /** Nodes that today's code has in scope and this run never had, each with the error that reading it throws. */
  absent: Map<string, Blocked>;
  /** Set once the closure has read one of them, even if it caught the error. */
  trespass?: Blocked;
}

/** What a closure receives. Each value is copied when it is first read, so that no closure can change another's. */
export async function scopeAt(index: number, { workflow, node }: Site, operation: Operation): Promise<Scope> {
  const { journal } = operation;
  const sources = new Map<string, Source | undefined>();
  for (let at = index; at !== NONE;) {
    const entry = await journal.at<'node' | 'bind'>(at);
    const names = entry.kind === 'bind' ? entry.names : { [entry.record.name]: entry.value };
    for (const [name, source] of Object.entries(names)) if (!sources.has(name)) sources.set(name, source);
    at = entry.up;
  }
  sources.set('context', (await operation.plan()).context as Source);

  const scope: Scope = { values: {}, absent: new Map() };
  for (const [name, source] of [...sources].reverse()) {
    const shared = await journal.resolve(source);
    let copy: unknown;
    const read = typeof shared === 'object' ? { get: (): unknown => (copy ??= copyOf(shared)) } : { value: shared };
    Object.defineProperty(scope.values, name, { enumerable: true, ...read });
  }
  for (const name of node.visible.filter((visible) => !sources.has(visible))) {
    const error = new Blocked(
      `In workflow "${workflow}", "${node.plan.name}" reads "${name}", which this run started without. Serve the old version beside the new one.`,
    );
    scope.absent.set(name, error);
    Object.defineProperty(scope.values, name, {
      get: () => {
        throw (scope.trespass = error);
      },
    });
  }
  return scope;
}

const LONG_LIST = 100;

/** A long list inside is copied only if it is read, or each item of a map over `input.items` would copy them all. */
function copyOf(value: unknown): unknown {
  if (!isPlainObject(value)) return clone(value);
  const copy = {};
  const fix = (key: string, field: unknown): unknown => {
    Object.defineProperty(copy, key, { value: field, enumerable: true, configurable: true, writable: true });
    return field;
  };
  for (const [key, field] of Object.entries(value)) {
    if (!Array.isArray(field) || field.length < LONG_LIST) fix(key, copyOf(field));
    else
      Object.defineProperty(copy, key, {
        get: () => fix(key, clone(field)),
        set: fix.bind(undefined, key),
        enumerable: true,
        configurable: true,
      });
  }
  return copy;
}
