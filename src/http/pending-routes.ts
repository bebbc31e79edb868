import { z } from 'zod';
import { type Route, route } from './route';
import * as schemas from './schemas';

export const pendingRoutes: Route[] = [
  route({
    name: 'listPending',
    method: 'get',
    path: '/pending',
    summary: 'List what waits for a person, across all runs',
    response: z.array(schemas.pending.extend({ rootId: z.string(), name: z.string() })),
    async handle({ access }) {
      const items = await access.app.pending({ metadata: access.metadata });
      // A top run's name is known already. That of the run above a child must be looked up.
      const children = items.filter(({ runId, rootId }) => runId !== rootId);
      const roots = [...new Set(children.map(({ rootId }) => rootId))];
      const reached = new Set(await Promise.all(roots.map(async (id) => (await access.find(id))?.id)));
      return items.filter(({ runId, rootId, name }) =>
        runId === rootId ? access.definitions.has(name) : reached.has(rootId),
      );
    },
  }),
  route({
    name: 'listRunPending',
    method: 'get',
    path: '/runs/:id/pending',
    summary: 'List what waits for a person in a run and beneath it',
    response: z.array(schemas.pending),
    handle: async ({ access, parameters }) => (await access.run(parameters.id)).pending(),
  }),
  route({
    name: 'approve',
    method: 'post',
    decides: true,
    path: '/runs/:id/pending/:item/approve',
    summary: 'Approve a call, as it is or with other arguments',
    body: z.strictObject({ input: schemas.json.optional() }),
    response: schemas.nothing,
    handle: async ({ access, parameters: { id, item }, body }) =>
      (await access.run(id)).approve(item, { input: body.input, by: access.by }),
  }),
  route({
    name: 'reject',
    method: 'post',
    decides: true,
    path: '/runs/:id/pending/:item/reject',
    summary: 'Reject a call or a question',
    body: z.strictObject({ reason: z.string().max(4000).optional() }),
    response: schemas.nothing,
    handle: async ({ access, parameters: { id, item }, body }) =>
      (await access.run(id)).reject(item, body.reason, { by: access.by }),
  }),
  route({
    name: 'answer',
    method: 'post',
    decides: true,
    path: '/runs/:id/pending/:item/answer',
    summary: 'Answer a question',
    body: z.strictObject({ value: schemas.json.refine((value) => value !== undefined, 'expected the answer') }),
    response: schemas.nothing,
    handle: async ({ access, parameters: { id, item }, body }) =>
      (await access.run(id)).answer(item, body.value, { by: access.by }),
  }),
];
