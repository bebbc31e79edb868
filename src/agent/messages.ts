import type { Json } from './json';

export interface TextPart {
  type: 'text';
  text: string;
}

/** An image or a PDF, given either as base64 `data` with its `mediaType`, or as a `url` that the provider fetches. */
export interface MediaPart {
  type: 'image' | 'file';
  data?: string;
  url?: string;
  mediaType?: string;
  filename?: string;
}

export type ContentPart = TextPart | MediaPart;

/** What an agent is asked: text, or parts with images and PDFs. */
export type AgentInput = string | ContentPart[];

/**
 * One part of a model's reply, in the order it was written. `opaque` holds whatever the provider needs to see again
 * (signatures, encrypted reasoning, item ids). Only the provider that wrote it may read it or send it back.
 */
export type ReplyPart =
  { type: 'text'; text: string; opaque?: Json } | { type: 'reasoning'; text: string; opaque?: Json } | ToolCallPart;

export interface ToolCallPart {
  type: 'tool_call';
  /** The provider's id. It may be empty, or repeat within a conversation: nothing in Perdure is keyed by it. */
  id: string;
  name: string;
  /** The arguments as the model wrote them: possibly empty, cut off or not JSON. */
  arguments: string;
  opaque?: Json;
}

export interface UserMessage {
  role: 'user';
  content: ContentPart[];
}

export interface AssistantMessage {
  role: 'assistant';
  /** Who wrote it, as `provider:model`. */
  model: string;
  parts: ReplyPart[];
}

/** The answers to the calls of the assistant message before it: exactly one for each, in the order of the calls. */
export interface ToolMessage {
  role: 'tool';
  results: { content: ContentPart[]; isError: boolean }[];
}

export type Message = UserMessage | AssistantMessage | ToolMessage;

export function textOf(parts: readonly (ReplyPart | ContentPart)[], type: 'text' | 'reasoning' = 'text'): string {
  let text = '';
  for (const part of parts) if (part.type === type) text += part.text;
  return text;
}

export function callsOf(parts: readonly ReplyPart[]): ToolCallPart[] {
  return parts.filter((part) => part.type === 'tool_call');
}
