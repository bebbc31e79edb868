import { z } from 'zod';
import { type Route, route } from './route';

export const operatorRoutes: Route[] = [
  route({
    name: 'exportRun',
    method: 'get',
    path: '/runs/:id/export',
    summary: 'Export a run and all beneath it as a recording',
    operator: true,
    response: z.looseObject({}),
    handle: async ({ access, parameters }) => (await access.run(parameters.id)).export(),
  }),
  route({
    name: 'forkRun',
    method: 'post',
    path: '/runs/:id/fork',
    summary: 'Start a new run from a turn or a node of this one',
    operator: true,
    body: z.strictObject({
      at: z.union([z.number(), z.string()]).optional().describe('A turn or a node. Default: where the run failed.'),
      model: z.string().optional(),
      instructions: z.string().optional(),
    }),
    response: z.object({ id: z.string() }),
    async handle({ access, parameters, body }) {
      const { id } = await (await access.run(parameters.id)).fork(body);
      return { id };
    },
  }),
];
