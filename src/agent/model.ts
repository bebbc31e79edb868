import type { JsonObject, JsonSchema } from './json';
import type { Message, ReplyPart } from './messages';

/** Input includes both cache counts, and output includes reasoning, for every provider. */
export interface TokenUsage {
  inputTokens: number;
  outputTokens: number;
  cacheReadTokens: number;
  cacheWriteTokens: number;
  reasoningTokens: number;
}

export interface ToolSpec {
  name: string;
  description: string;
  /** Always an object schema. */
  input: JsonSchema;
}

export interface ModelRequest {
  /** The part of `provider:model` before the first colon. */
  provider: string;
  /** The part after it. */
  model: string;
  instructions?: string;
  /** Starts with a user message and ends with a user or tool message, or with a paused assistant message. */
  messages: Message[];
  /**
   * Messages before this index were written under other instructions, tools or earlier messages than this request
   * has. A provider that binds reasoning to its prefix must leave their reasoning out.
   */
  stableFrom: number;
  tools: ToolSpec[];
  /** The schema of the final answer, of any root type. The reply's text is then JSON for exactly this schema. */
  output?: JsonSchema;
  temperature?: number;
  maxTokens?: number;
  /** Extra fields for this provider's request body. */
  options?: JsonObject;
  /** Stable for one conversation, and at most 64 characters. */
  cacheKey: string;
}

export interface ModelCallContext {
  signal: AbortSignal;
  /** Called with each piece of the reply as it arrives. */
  onDelta: (type: 'text' | 'reasoning', text: string) => void;
}

export interface ModelReply {
  type: 'reply';
  parts: ReplyPart[];
  /** `end` covers tool calls too: the parts decide. `pause` asks to be called again with this reply appended. */
  stop: 'end' | 'length' | 'refusal' | 'pause';
  /** The provider's own words on a refusal or a cut-off. */
  detail?: string;
  /** Null if the provider reported none. */
  usage: TokenUsage | null;
}

export interface ModelFault {
  type: 'fault';
  /** Only `passing` is retried. `overflow` means that the input does not fit the context window. */
  kind: 'passing' | 'config' | 'auth' | 'quota' | 'rejected' | 'overflow';
  /** Names the cause and the fix. Never holds a key. */
  message: string;
  retryAfterMs?: number;
  /** What the provider reported before it failed. */
  usage?: TokenUsage;
  /** The provider began to answer, so it may have billed more than `usage` says. */
  usageLost?: boolean;
}

/** One attempt at one model call. A provider never retries, and reports trouble as a fault instead of throwing. */
export type Provider = (request: ModelRequest, context: ModelCallContext) => Promise<ModelReply | ModelFault>;

/** US dollars per million tokens. The cache prices default to `input`. */
export interface Price {
  input: number;
  output: number;
  cacheRead?: number;
  cacheWrite?: number;
}
