import type { Agent } from './agent';
import type { Workflow } from './workflow-types';

/** Something that can be run. */
export type Definition = Agent | Workflow;

export interface DefinitionId {
  name: string;
  version: number;
}

export function isDefinition(value: unknown): value is Definition {
  const kind = (value as Partial<Definition> | null | undefined)?.kind;
  return kind === 'agent' || kind === 'workflow';
}

/** The options that agents and workflows share. */
export function optionsOf(definition: Definition): Pick<Agent, 'description' | 'budget' | 'version'> {
  return definition.kind === 'agent' ? definition : definition.options;
}

export function idOf(definition: Definition): DefinitionId {
  return { name: definition.name, version: optionsOf(definition).version ?? 1 };
}
