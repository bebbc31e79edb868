import { createHash } from 'node:crypto';
import type { Definition } from '../agent/definition';
import type { RunContext } from '../agent/effect';
import { PerdureError } from '../agent/errors';
import { canonicalJson, type Json, type JsonObject } from '../agent/json';
import { backendOf } from '../client/app';
import { describeRun, ifFound, summaryOf } from '../client/describe';
import type { App, RunHandle, RunSummary, Thread } from '../client/types';
import type { Identity } from './options';

export interface Exposure {
  app: App;
  definitions: ReadonlyMap<string, Definition>;
  operator: boolean;
}

export function digestOf(value: unknown): string {
  return createHash('sha256').update(canonicalJson(value)).digest('hex').slice(0, 32);
}

/** The part of an app that one caller may reach. Routes find runs, threads and definitions only through it. */
export class Access {
  readonly app: App;
  readonly definitions: Exposure['definitions'];
  readonly operator: boolean;
  /** Marks the caller's runs, and filters for them. */
  readonly metadata?: JsonObject;
  readonly by?: string;
  readonly canDecide: boolean;

  constructor(
    { app, definitions, operator }: Exposure,
    private readonly caller: Identity | undefined,
    readonly context: () => Promise<RunContext | undefined>,
  ) {
    this.app = app;
    this.definitions = definitions;
    this.operator = operator && !caller;
    this.metadata = caller && { owner: caller.owner };
    this.by = caller && (caller.by ?? caller.owner);
    this.canDecide = !caller || caller.canDecide === true;
  }

  definition(name: string): Definition {
    const definition = this.definitions.get(name);
    if (definition) return definition;
    const names = [...this.definitions.keys()].join(', ');
    throw new PerdureError('not_found', `Nothing named ${JSON.stringify(name)} is exposed. These are: ${names}.`);
  }

  /** An id of the caller's choosing, made distinct from that of any other owner or task queue. */
  scoped(id: string): string {
    return digestOf([this.app.temporal.taskQueue, this.caller?.owner ?? null, id]);
  }

  thread(agent: string, id: string): Thread<Json> {
    if (this.definition(agent).kind === 'agent') return this.app.thread<Json>(agent, this.scoped(id));
    throw new PerdureError('invalid_input', `A thread is a conversation with an agent, and "${agent}" is a workflow.`);
  }

  /** The run, if the caller may reach it. */
  async find(id: string): Promise<RunSummary | undefined> {
    const found = await describeRun(backendOf(this.app), id).catch(ifFound);
    if (found?.description.taskQueue !== this.app.temporal.taskQueue) return undefined;
    const run = summaryOf(found.description);
    if (this.caller && run.metadata?.owner !== this.caller.owner) return undefined;
    // An operator may also look into the unexposed children of an exposed run.
    if (!this.definitions.has(run.name) && !(this.operator && run.rootId)) return undefined;
    return run.rootId && !(await this.find(run.rootId)) ? undefined : run;
  }

  /** A run that is out of reach looks just like one that never was. */
  async run(id: string): Promise<RunHandle> {
    if (await this.find(id)) return this.app.get(id);
    throw new PerdureError('not_found', 'There is no such run.');
  }
}
