import type { RunHandle } from '../client/types';
import { ChatChunks, type Chunk } from './chat-chunks';
import type { UiMessage } from './chat-messages';
import { eventStream } from './event-stream';
import type { Call } from './route';

interface ChatOptions {
  /** The client's copy of a message that it goes on with. */
  held?: UiMessage;
  /** Work to do once the stream is open, before the run is followed. */
  before?: (signal: AbortSignal) => Promise<void>;
}

/**
 * A run as one assistant message, up to its end or until it waits only for the caller's approvals. The run is always read from its
 * start, so any server can answer.
 */
async function* chunksOf(
  run: RunHandle,
  signal: AbortSignal,
  { held, before, canDecide }: ChatOptions & { canDecide: boolean },
): AsyncGenerator<Chunk> {
  const chunks = new ChatChunks();
  const parts = held?.parts ?? [];
  const shown = new Set(parts.map(({ toolCallId }) => toolCallId));
  const asked = new Set(parts.map(({ approval }) => approval?.id));
  const answered = new Set(answersIn(held).map(({ id }) => id));
  // The client has all the steps and text up to the approvals that it answers.
  let caughtUp = !held;
  // Text goes out again with the step after that.
  let writing = !held;
  const isNew = ({ type, toolCallId, approvalId }: Chunk): boolean => {
    if (type === 'tool-input-available') return !shown.has(toolCallId);
    if (type === 'tool-approval-request') return canDecide && !asked.has(approvalId as string);
    if (/^(text|reasoning)-/.test(type)) return writing;
    return caughtUp || !type.endsWith('-step');
  };

  yield { type: 'start', messageId: run.id };
  await before?.(signal);
  for await (const event of run.events({ signal })) {
    const known = event.type === 'approval' && asked.has(event.id);
    for (const chunk of chunks.of(event)) {
      if (chunk.type === 'start-step' && known) continue;
      if (chunk.type === 'start-step') writing ||= caughtUp;
      if (isNew(chunk)) yield chunk;
    }
    caughtUp ||= event.type === 'approval' && answered.has(event.id);

    const { awaited } = chunks;
    if (!canDecide || !caughtUp || awaited.length === 0 || awaited.some((id) => answered.has(id))) continue;
    // An approval that is read from history may have been decided since.
    const pending = new Set((await run.pending()).map(({ id }) => id));
    if (!awaited.every((id) => pending.has(id))) continue;
    for (const chunk of chunks.finish('tool-calls')) if (isNew(chunk)) yield chunk;
    return;
  }
}

export function answersIn(message: UiMessage | undefined): NonNullable<UiMessage['parts'][number]['approval']>[] {
  return message?.parts.flatMap(({ state, approval }) => (state === 'approval-responded' && approval) || []) ?? [];
}

export function chatStream(
  call: Pick<Call, 'access' | 'request'>,
  run: RunHandle,
  options: ChatOptions = {},
): Promise<Response> {
  return eventStream(call, {
    headers: { 'x-vercel-ai-ui-message-stream': 'v1' },
    async *frames(signal) {
      for await (const chunk of chunksOf(run, signal, { ...options, canDecide: call.access.canDecide }))
        yield { data: JSON.stringify(chunk) };
      if (!signal.aborted) yield { data: '[DONE]' };
    },
    failed: ({ code, message }) => ({ data: JSON.stringify({ type: 'error', errorText: `${code}: ${message}` }) }),
  });
}
