import { handoffsOf } from './agent';
import { invalid } from './checks';
import { type Definition, idOf, isDefinition } from './definition';
import { nodesOf, type PlacedNode } from './workflow';
import type { Workflow } from './workflow-types';

/** The given definitions, and every one that they can run or hand off to. */
export function reachable(roots: readonly Definition[]): Set<Definition> {
  const found = new Set(roots);
  for (const definition of found) {
    const used =
      definition.kind === 'agent'
        ? [...(definition.tools ?? []), ...handoffsOf(definition)]
        : [...nodesOf(definition).values()].map(({ target }) => target);
    for (const item of used) if (isDefinition(item)) found.add(item);
  }
  return found;
}

/** The definitions that one worker serves. */
export class Registry {
  readonly definitions: readonly Definition[];
  readonly #versions = new Map<string, Map<number, Definition>>();
  readonly #nodes = new Map<Workflow, Map<string, PlacedNode>>();

  constructor(listed: readonly Definition[]) {
    if (!Array.isArray(listed)) throw invalid('definitions', 'expected a list of agents and workflows.');
    const stray = listed.findIndex((item) => !isDefinition(item));
    if (stray >= 0) throw invalid(`definitions[${stray}]`, 'this was not made by agent() or workflow().');
    this.definitions = [...reachable(listed)];
    for (const definition of this.definitions) {
      const { name, version } = idOf(definition);
      const versions = this.#versions.get(name) ?? new Map<number, Definition>();
      if (versions.has(version)) {
        throw invalid(`Definition "${name}"`, 'two definitions have this name. Rename one, or give it a version.');
      }
      this.#versions.set(name, versions.set(version, definition));
      if (definition.kind === 'workflow') this.#nodes.set(definition, nodesOf(definition));
    }
  }

  get names(): string[] {
    return [...this.#versions.keys()];
  }

  /** With no version, the highest. */
  find({ name, version }: { name: string; version?: number }): Definition | undefined {
    const versions = this.#versions.get(name);
    return versions?.get(version ?? Math.max(...versions.keys()));
  }

  node(definition: Workflow, id: string): PlacedNode | undefined {
    return this.#nodes.get(definition)?.get(id);
  }
}
