import { z } from 'zod';
import { PerdureError } from '../agent/errors';
import type { ContentPart } from '../agent/messages';
import type { ThreadEntry } from '../client/types';
import { errorTextOf } from './chat-chunks';

/** The fields of the AI SDK's `UIMessage` that are read here. */
export const uiMessage = z.looseObject({
  id: z.string().min(1),
  role: z.enum(['system', 'user', 'assistant']),
  parts: z.array(
    z.looseObject({
      type: z.string(),
      text: z.string().optional(),
      url: z.string().optional(),
      mediaType: z.string().optional(),
      filename: z.string().optional(),
      toolCallId: z.string().optional(),
      state: z.string().optional(),
      approval: z
        .looseObject({ id: z.string(), approved: z.boolean().optional(), reason: z.string().optional() })
        .optional(),
    }),
  ),
});

export type UiMessage = z.output<typeof uiMessage>;
type UiPart = UiMessage['parts'][number];

export function inputOf({ parts }: UiMessage): ContentPart[] {
  return parts.flatMap(({ type, text = '', url = '', mediaType, filename }): ContentPart[] => {
    if (type === 'text') return text === '' ? [] : [{ type, text }];
    if (type !== 'file') return [];
    const data = /^data:[^,]*;base64,(.*)$/s.exec(url)?.[1];
    if (data === undefined && !/^https?:\/\//.test(url))
      throw new PerdureError('invalid_input', "A file's url must be a base64 data URL, or start with https://.");
    const source = data === undefined ? { url } : { data };
    return [{ type: mediaType?.startsWith('image/') ? 'image' : 'file', ...source, mediaType, filename }];
  });
}

function uiPartOf(part: ContentPart): UiPart {
  if (part.type === 'text') return { type: 'text', text: part.text };
  const { mediaType, filename, data, url = `data:${mediaType};base64,${data}` } = part;
  return { type: 'file', url, mediaType, filename };
}

/** A conversation as `useChat` takes it: all the turns that answer one message are one assistant message. */
export function uiMessagesOf(entries: ThreadEntry[]): UiMessage[] {
  const messages: UiMessage[] = [];
  for (const [index, entry] of entries.entries()) {
    const id = `entry-${index}`;
    if (entry.role === 'user') {
      messages.push({ id, role: 'user', parts: entry.content.map(uiPartOf) });
      continue;
    }
    if (messages.at(-1)?.role !== 'assistant') messages.push({ id, role: 'assistant', parts: [] });
    const { parts } = messages.at(-1)!;
    if (entry.role === 'assistant') {
      parts.push({ type: 'step-start' }, ...(entry.text ? [{ type: 'text', text: entry.text, state: 'done' }] : []));
      for (const { toolCallId, toolName, input } of entry.toolCalls)
        parts.push({ type: `tool-${toolName}`, toolCallId, state: 'input-available', input, providerExecuted: true });
    } else {
      const outcome = entry.isError
        ? { state: 'output-error', errorText: errorTextOf(entry.output) }
        : { state: 'output-available', output: entry.output };
      Object.assign(
        parts.findLast(({ toolCallId }) => toolCallId === entry.toolCallId)!,
        outcome,
      );
    }
  }
  return messages;
}
