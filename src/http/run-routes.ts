import { z } from 'zod';
import { partsOf } from '../agent/validation';
import { jsonSchemaOf } from '../agent/checks';
import { type Definition, optionsOf } from '../agent/definition';
import type { JsonSchema } from '../agent/json';
import { backendOf } from '../client/app';
import { startRun } from '../client/start';
import type { ListFilter, RunSummary } from '../client/types';
import type { Access } from './access';
import { eventStream } from './event-stream';
import { type Route, route } from './route';
import * as schemas from './schemas';
import { startFor } from './start';

export function inputSchemaOf(definition: Definition): JsonSchema {
  const schema = definition.kind === 'agent' ? schemas.agentInput : definition.options.input;
  return schema ? jsonSchemaOf(schema, definition.name) : {};
}

/** Reads one run beyond the page, so that `next` is null on the last. */
async function listPage(
  { app, definitions, metadata }: Access,
  { limit, after, ...filter }: ListFilter & { limit: number },
): Promise<{ runs: RunSummary[]; next: string | null }> {
  const found: Awaited<ReturnType<typeof app.list>> = [];
  for (let from = after; found.length <= limit;) {
    const wanted = Math.max(limit + 1, 100);
    const batch = await app.list({ ...filter, metadata, limit: wanted, after: from });
    found.push(...batch.filter(({ name }) => definitions.has(name)));
    if (batch.length < wanted) break;
    from = batch.at(-1)!.cursor;
  }
  const runs = found.slice(0, limit).map(({ cursor: _cursor, ...run }) => run);
  return { runs, next: found.length > limit ? found[limit - 1]!.cursor : null };
}

export const runRoutes: Route[] = [
  route({
    name: 'listDefinitions',
    method: 'get',
    path: '/definitions',
    summary: 'List the agents and workflows that can be started',
    response: z.array(schemas.definition),
    handle: ({ access }) =>
      [...access.definitions.values()].map((definition) => ({
        name: definition.name,
        kind: definition.kind,
        description: optionsOf(definition).description ?? null,
        input: inputSchemaOf(definition),
        nodes: definition.kind === 'workflow' ? definition.nodes.map(({ plan }) => plan) : undefined,
      })),
  }),
  route({
    name: 'startRun',
    method: 'post',
    path: '/runs',
    summary: 'Start a run',
    header: 'Idempotency-Key',
    body: z.strictObject({
      name: z.string(),
      input: schemas.json.optional(),
      ...schemas.startFields,
      context: z.record(z.string(), schemas.json).optional().describe('Only for an operator.'),
    }),
    response: schemas.started,
    handle({ access, request, body }) {
      const definition = access.definition(body.name);
      return startFor({ access, request }, definition, body, (options) =>
        startRun(backendOf(access.app), definition, body.input, options),
      );
    },
  }),
  route({
    name: 'listRuns',
    method: 'get',
    path: '/runs',
    summary: 'List runs, open ones first',
    query: z.strictObject({
      name: z.string().optional(),
      status: schemas.runState.optional(),
      limit: z.coerce.number().int().min(1).max(1000).default(100),
      after: z.string().optional().describe('The "next" of the page before.'),
    }),
    response: z.object({ runs: z.array(schemas.runSummary), next: z.string().nullable() }),
    handle({ access, query }) {
      if (query.name !== undefined) access.definition(query.name);
      return listPage(access, query);
    },
  }),
  route({
    name: 'getRun',
    method: 'get',
    path: '/runs/:id',
    summary: "Get a run's status, and its result once it has ended",
    response: schemas.runStatus,
    async handle({ access, parameters }) {
      const run = await access.run(parameters.id);
      const status = await run.status();
      return status.endedAt ? { ...status, result: await run.result() } : status;
    },
  }),
  route({
    name: 'followRun',
    method: 'get',
    path: '/runs/:id/events',
    summary: "Follow a run's events, from the start or after a cursor",
    header: 'Last-Event-ID',
    query: z.strictObject({ after: z.string().optional() }),
    response: 'events',
    async handle(call) {
      const run = await call.access.run(call.parameters.id);
      const after = call.request.headers.get('last-event-id') || call.query.after;
      return eventStream(call, {
        async *frames(signal) {
          for await (const event of run.events({ after, signal }))
            yield { id: event.cursor, data: JSON.stringify(event) };
        },
        failed: ({ code, message }) => ({ event: 'error', data: JSON.stringify({ error: { code, message } }) }),
      });
    },
  }),
  route({
    name: 'cancelRun',
    method: 'post',
    path: '/runs/:id/cancel',
    summary: 'Cancel a run',
    response: schemas.nothing,
    handle: async ({ access, parameters }) => (await access.run(parameters.id)).cancel(),
  }),
  route({
    name: 'steerRun',
    method: 'post',
    path: '/runs/:id/send',
    summary: 'Send a message to an agent at work',
    body: z.strictObject({ message: schemas.agentInput }),
    response: schemas.nothing,
    handle: async ({ access, parameters, body }) => (await access.run(parameters.id)).send(partsOf(body.message)),
  }),
  route({
    name: 'signalRun',
    method: 'post',
    decides: true,
    path: '/runs/:id/signal',
    summary: "Deliver an event to a workflow's waitFor node",
    body: z.strictObject({ event: z.string().min(1).max(256), payload: schemas.json.optional() }),
    response: schemas.nothing,
    handle: async ({ access, parameters, body }) => (await access.run(parameters.id)).signal(body.event, body.payload),
  }),
];
