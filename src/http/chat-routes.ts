import { z } from 'zod';
import { partsOf } from '../agent/validation';
import { isPerdureError, PerdureError } from '../agent/errors';
import type { Json } from '../agent/json';
import type { RunHandle, Thread } from '../client/types';
import { type Access, digestOf } from './access';
import { inputOf, type UiMessage, uiMessage, uiMessagesOf } from './chat-messages';
import { answersIn, chatStream } from './chat-stream';
import { CANNOT_DECIDE, refusal } from './errors';
import { type Call, type Route, route } from './route';

/** Someone else decided first. Their decision holds, and the stream shows it. */
function unlessDecided(error: unknown): void {
  if (!isPerdureError(error) || error.code !== 'conflict') throw error;
}

async function ask(
  access: Access,
  thread: Thread<Json>,
  message: UiMessage,
  { again, named }: { again: boolean; named: boolean },
): Promise<RunHandle> {
  const input = partsOf(inputOf(message));
  // A message that is named is being retried or edited. An edit back to an earlier text must not find the old answer.
  const said = named ? (await thread.messages({ unanswered: true })).filter((entry) => entry.role === 'user') : [];
  const isSame = ({ content }: (typeof said)[number]): boolean => digestOf(content) === digestOf(input);
  const reverted = said.some(isSame) && !isSame(said.at(-1)!);
  const id = again || reverted ? undefined : digestOf([message.id, input]);
  return thread.stream(input, { id, context: await access.context(), metadata: access.metadata }).handle();
}

/** A person who types on will not answer the approvals of earlier messages, which would hold up the thread for good. */
async function passOver({ by }: Access, thread: Thread<Json>, run: RunHandle, signal: AbortSignal): Promise<void> {
  const open = await thread.open();
  const place = open.findIndex(({ id }) => id === run.id);
  for (const earlier of open.slice(0, Math.max(place, 0))) {
    for await (const event of earlier.events({ signal })) {
      if (event.type === 'approval' && event.kind === 'approval')
        await earlier.reject(event.id, 'The user sent a new message instead.', { by }).catch(unlessDecided);
    }
  }
}

function answer(call: Pick<Call, 'access' | 'request'>, thread: Thread<Json>, run: RunHandle): Promise<Response> {
  const { access } = call;
  return chatStream(call, run, access.canDecide ? { before: (signal) => passOver(access, thread, run, signal) } : {});
}

/** An assistant message's id is that of its run. */
async function decide(call: Pick<Call, 'access' | 'request'>, message: UiMessage): Promise<Response> {
  const { access } = call;
  const answers = answersIn(message);
  if (message.role !== 'assistant' || answers.length === 0)
    throw new PerdureError('invalid_input', "The last message must be the user's, or hold answers to approvals.");
  const run = await access.run(message.id);
  if (!access.canDecide) return refusal(CANNOT_DECIDE);
  const { by } = access;
  for (const { id, approved, reason } of answers)
    await (approved ? run.approve(id, { by }) : run.reject(id, reason, { by })).catch(unlessDecided);
  return chatStream(call, run, { held: message });
}

export const chatRoutes: Route[] = [
  route({
    name: 'chat',
    method: 'post',
    path: '/chat/:agent',
    summary: "Send a message or answer approvals, in the AI SDK's UI message stream",
    body: z.looseObject({
      id: z.string().min(1),
      messages: z.array(uiMessage).min(1),
      trigger: z.string().optional(),
      messageId: z.string().optional(),
    }),
    response: 'events',
    async handle(call) {
      const { access, parameters, body } = call;
      const thread = access.thread(parameters.agent, body.id);
      // The thread has the conversation, so whatever else the client says of the past is ignored.
      const message = body.messages.find(({ id }) => id === body.messageId) ?? body.messages.at(-1)!;
      if (message.role !== 'user') return decide(call, message);
      const how = { again: body.trigger === 'regenerate-message', named: body.messageId === message.id };
      return answer(call, thread, await ask(access, thread, message, how));
    },
  }),
  route({
    name: 'resumeChat',
    method: 'get',
    path: '/chat/:agent/:thread/stream',
    summary: 'Stream the newest open answer again from its start, or give 204 if there is none',
    response: 'events',
    async handle(call) {
      const thread = call.access.thread(call.parameters.agent, call.parameters.thread);
      const run = (await thread.open()).at(-1);
      return run ? answer(call, thread, run) : new Response(null, { status: 204 });
    },
  }),
  route({
    name: 'listChatMessages',
    method: 'get',
    path: '/chat/:agent/:thread/messages',
    summary: "Get a thread's conversation as the AI SDK's UI messages",
    response: z.array(uiMessage),
    handle: async ({ access, parameters: { agent, thread } }) =>
      uiMessagesOf(await access.thread(agent, thread).messages({ unanswered: true })),
  }),
];
