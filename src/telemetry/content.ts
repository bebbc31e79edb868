import type { Attributes } from '@opentelemetry/api';
import { parseArguments } from '../agent/ending';
import { callsOf, type ContentPart, type Message, type ReplyPart, textOf } from '../agent/messages';
import type { Call, CallResult } from './observer';

/** Collectors refuse a batch of a few megabytes, with every span in it. */
const TEXT_CHARACTERS = 8000;
const ATTRIBUTE_CHARACTERS = 64_000;

function cut(text: string): string {
  return text.length > TEXT_CHARACTERS ? `${text.slice(0, TEXT_CHARACTERS)}[cut]` : text;
}

function partOf(part: ContentPart | ReplyPart): object {
  if (part.type === 'text' || part.type === 'reasoning') return { type: part.type, content: cut(part.text) };
  if (part.type !== 'tool_call') return { type: part.type, mime_type: part.mediaType };
  const input = part.arguments.length > TEXT_CHARACTERS ? undefined : parseArguments(part);
  return { type: 'tool_call', id: part.id, name: part.name, arguments: input ?? cut(part.arguments) };
}

function messageOf(message: Message, before: Message | undefined): object {
  if (message.role === 'user') return { role: 'user', parts: message.content.map(partOf) };
  if (message.role === 'assistant') return { role: 'assistant', parts: message.parts.map(partOf) };
  const calls = before?.role === 'assistant' ? callsOf(before.parts) : [];
  const parts = message.results.map(({ content }, index) => {
    return { type: 'tool_call_response', id: calls[index]?.id, response: cut(textOf(content)) };
  });
  return { role: 'tool', parts };
}

/** The newest messages that fit an attribute. */
function newest(messages: Message[]): string {
  const kept: string[] = [];
  for (let index = messages.length - 1, room = ATTRIBUTE_CHARACTERS; index >= 0 && room > 0; index--) {
    const json = JSON.stringify(messageOf(messages[index]!, messages[index - 1]));
    kept.unshift(json);
    room -= json.length;
  }
  return `[${kept.join(',')}]`;
}

/** The attributes that the conventions make opt-in. */
export function contentOf({ kind, input }: Call, { exchange, output }: CallResult): Attributes {
  if (kind === 'tool') {
    return {
      'gen_ai.tool.call.arguments': cut(JSON.stringify(input)),
      'gen_ai.tool.call.result': output === undefined ? undefined : cut(JSON.stringify(output)),
    };
  }
  if (!exchange) return {};
  const { request, reply } = exchange;
  return {
    'gen_ai.system_instructions':
      request.instructions && JSON.stringify([partOf({ type: 'text', text: request.instructions })]),
    'gen_ai.input.messages': newest(request.messages),
    'gen_ai.output.messages':
      reply && JSON.stringify([{ role: 'assistant', parts: reply.parts.map(partOf), finish_reason: reply.stop }]),
  };
}
