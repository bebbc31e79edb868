import { z } from 'zod';
import { type Route, route } from './route';
import * as schemas from './schemas';
import { startFor } from './start';

export const threadRoutes: Route[] = [
  route({
    name: 'sendMessage',
    method: 'post',
    path: '/threads/:agent/:thread/messages',
    summary: 'Send a message to a thread, which starts a run',
    header: 'Idempotency-Key',
    body: z.strictObject({ input: schemas.agentInput, ...schemas.startFields }),
    response: schemas.started,
    handle({ access, request, parameters: { agent, thread }, body }) {
      return startFor({ access, request }, access.definition(agent), body, (options) =>
        access.thread(agent, thread).start(body.input, options),
      );
    },
  }),
  route({
    name: 'listMessages',
    method: 'get',
    path: '/threads/:agent/:thread/messages',
    summary: "Get a thread's conversation, up to the last answered message",
    response: z.array(z.looseObject({ role: z.enum(['user', 'assistant', 'tool']) })),
    handle: ({ access, parameters: { agent, thread } }) => access.thread(agent, thread).messages(),
  }),
  route({
    name: 'closeThread',
    method: 'post',
    path: '/threads/:agent/:thread/close',
    summary: 'End a thread once its queue is answered',
    response: schemas.nothing,
    handle: ({ access, parameters: { agent, thread } }) => access.thread(agent, thread).close(),
  }),
];
