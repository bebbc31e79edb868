import type { Json, JsonObject } from '../../agent/json';
import type { ReplyPart, ToolCallPart } from '../../agent/messages';
import type { ModelCallContext, TokenUsage } from '../../agent/model';
import type { Reader } from './adapter';
import { failure } from './faults';
import { parseJson } from './values';

type Maybe<Fields> = { [Key in keyof Fields]?: Fields[Key] | null };

type CallDelta = Maybe<{
  index: number;
  id: string;
  function: Maybe<{ name: string; arguments: Json }>;
  extra_content: Json;
}>;

type Delta = Maybe<{
  content: string | { text?: string }[];
  refusal: string;
  reasoning: string;
  reasoning_content: string;
  reasoning_details: JsonObject[];
  tool_calls: CallDelta[];
}>;

type Usage = Maybe<{
  prompt_tokens: number;
  completion_tokens: number;
  total_tokens: number;
  prompt_cache_hit_tokens: number;
  prompt_tokens_details: Maybe<{ cached_tokens: number; cache_write_tokens: number }>;
  completion_tokens_details: Maybe<{ reasoning_tokens: number }>;
}>;

/** A chunk as servers really send it: with extensions, and with any field missing. */
type Chunk = Maybe<{
  choices: Maybe<{ index: number; delta: Delta; finish_reason: string; error: Json }>[];
  usage: Usage;
  x_groq: Maybe<{ usage: Usage }>;
}>;

const FAILED = /error|insufficient_system_resource|malformed/i;

function toUsage(usage: Usage): TokenUsage {
  const inputTokens = usage.prompt_tokens ?? 0;
  const visible = usage.completion_tokens ?? 0;
  // Gemini counts thinking in the total alone.
  const outputTokens = Math.max(visible, (usage.total_tokens ?? 0) - inputTokens);
  return {
    inputTokens,
    outputTokens,
    cacheReadTokens: usage.prompt_tokens_details?.cached_tokens ?? usage.prompt_cache_hit_tokens ?? 0,
    cacheWriteTokens: usage.prompt_tokens_details?.cache_write_tokens ?? 0,
    reasoningTokens: usage.completion_tokens_details?.reasoning_tokens ?? outputTokens - visible,
  };
}

export class ChatReader implements Reader {
  usage: TokenUsage | null = null;
  finished = false;
  private text = '';
  private refusal = '';
  private reasoning = '';
  private reasoningField: string | undefined;
  private readonly details: JsonObject[] = [];
  private readonly calls: ToolCallPart[] = [];
  private readonly callsByIndex = new Map<number, ToolCallPart>();
  private finishReason = '';
  private error: Json | undefined;

  constructor(private readonly emit: ModelCallContext['onDelta']) {}

  read(raw: unknown): void {
    const chunk = raw as Chunk;
    const usage = chunk.usage ?? chunk.x_groq?.usage;
    if (usage) this.usage = toUsage(usage);
    const choice = chunk.choices?.find(({ index }) => !index);
    if (!choice) return;
    const delta = choice.delta ?? {};
    const reasoning = delta.reasoning_content || delta.reasoning || '';
    if (delta.reasoning_content) this.reasoningField = 'reasoning_content';
    this.reasoning += reasoning;
    this.emit('reasoning', reasoning);
    const text = Array.isArray(delta.content) ? delta.content.map((part) => part.text ?? '').join('') : delta.content;
    this.text += text ?? '';
    this.emit('text', text ?? '');
    this.refusal += delta.refusal ?? '';
    for (const detail of delta.reasoning_details ?? []) this.addDetail(detail);
    for (const call of delta.tool_calls ?? []) this.addCall(call);
    this.error ??= choice.error;
    this.finishReason = choice.finish_reason || this.finishReason;
    this.finished = Boolean(this.finishReason || this.error);
  }

  /** OpenRouter streams a block in pieces, its signature last, and wants it back whole. */
  private addDetail(detail: JsonObject): void {
    const last = this.details.at(-1);
    const field = { 'reasoning.text': 'text', 'reasoning.summary': 'summary' }[detail.type as string];
    if (!last || !field || last.type !== detail.type || last.index !== detail.index || last.signature) {
      this.details.push(detail);
      return;
    }
    const joined = [last[field], detail[field]].filter((piece) => typeof piece === 'string').join('');
    for (const [key, value] of Object.entries(detail)) last[key] ||= value;
    last[field] = joined;
  }

  private addCall({ index, id, function: given, extra_content: extra }: CallDelta): void {
    const name = given?.name;
    const written = given?.arguments ?? '';
    const text = typeof written === 'string' ? written : JSON.stringify(written);
    let call = typeof index === 'number' ? this.callsByIndex.get(index) : this.calls.at(-1);
    // Some servers leave out the index or give every call the same, and others repeat the name in every piece.
    const isAnother = (open: ToolCallPart): boolean =>
      name !== open.name || Boolean(id && id !== open.id) || (text !== '' && parseJson(open.arguments) !== undefined);
    if (!call || (name && call.name && isAnother(call))) {
      call = { type: 'tool_call', id: '', name: '', arguments: '' };
      this.calls.push(call);
      if (typeof index === 'number') this.callsByIndex.set(index, call);
    }
    call.id ||= id ?? '';
    call.name ||= name ?? '';
    call.arguments += text;
    if (extra) call.opaque = { extra_content: extra };
  }

  reply(): ReturnType<Reader['reply']> {
    const reason = this.finishReason;
    if (this.error || FAILED.test(reason)) throw failure(this.error ?? `The reply ended with "${reason}".`);
    const parts: ReplyPart[] = [];
    if (this.reasoning || this.details.length > 0) {
      const opaque: JsonObject = {};
      if (this.reasoningField) opaque.field = this.reasoningField;
      if (this.details.length > 0) opaque.details = this.details;
      parts.push({ type: 'reasoning', text: this.reasoning, opaque });
    }
    if (this.text) parts.push({ type: 'text', text: this.text });
    parts.push(...this.calls);
    if (this.refusal || reason.startsWith('content_filter'))
      return { parts, stop: 'refusal', detail: this.refusal || reason };
    return reason.endsWith('length') ? { parts, stop: 'length', detail: reason } : { parts, stop: 'end' };
  }
}
