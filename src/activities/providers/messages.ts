import { createHash } from 'node:crypto';
import type { MessageCreateParams, RawMessageStreamEvent } from '@anthropic-ai/sdk/resources/messages';
import type { JsonObject } from '../../agent/json';
import type { ContentPart, ReplyPart } from '../../agent/messages';
import type { ModelCallContext, ModelReply, ModelRequest, TokenUsage } from '../../agent/model';
import { temperatureOf, type Adapter, type Prepared, type Reader } from './adapter';
import { anthropicClient } from './clients';
import type { Endpoint } from './endpoints';
import { failure } from './faults';
import { anthropicSchemas, instructionsWith, looseSchemas, type WireSchema } from './schemas';
import { entriesOf, opaqueOf, upToLast, type AssistantEntry, type Entry } from './transcript';
import { byIdentity, isFields, parseJson, wellFormed, type Fields } from './values';

const LEGAL_ID = /^[\w-]{1,64}$/;
/** Thinking counts against it, and every current model allows this much. */
const DEFAULT_MAX_TOKENS = 32_000;
/** For all the strict schemas of one request together. */
const STRICT_LIMITS = { tools: 20, optionals: 24, unions: 16 };
/** A conversation that holds calls must define a tool, even when none may be used. */
const PLACEHOLDER_TOOL = { name: 'unavailable', input_schema: { type: 'object', properties: {} } };
const STOPS: Record<string, ModelReply['stop']> = { max_tokens: 'length', refusal: 'refusal', pause_turn: 'pause' };

const isThinking = (block: Fields): boolean => block.type === 'thinking' || block.type === 'redacted_thinking';
const digest = (value: unknown): string => createHash('sha256').update(JSON.stringify(value)).digest('base64url');
const schemaDigest = byIdentity(digest);

function wireBlock(part: ContentPart): Fields {
  if (part.type === 'text') return { type: 'text', text: part.text };
  const source =
    part.data === undefined
      ? { type: 'url', url: part.url }
      : { type: 'base64', media_type: part.mediaType, data: part.data };
  return part.type === 'image' ? { type: 'image', source } : { type: 'document', source, title: part.filename };
}

function assistantBlocks(entry: AssistantEntry, keepThinking: boolean): Fields[] {
  const blocks = entry.parts.flatMap((part): Fields[] => {
    const opaque = opaqueOf(part, entry);
    if (part.type === 'text') return [{ type: 'text', text: part.text }];
    if (part.type === 'tool_call') return [{ type: 'tool_use', id: part.id, name: part.name, input: part.input }];
    const block = opaque?.block;
    if (!isFields(block) || (isThinking(block) && !keepThinking)) return [];
    return [block.type === 'thinking' ? { ...block, thinking: part.text } : block];
  });
  return upToLast(blocks, (block) => !isThinking(block));
}

/**
 * Thinking is bound to the system prompt and the tools as they were sent, and those also depend on the output schema.
 * So each block records them, and thinking is left out up to the last block that was written under others.
 */
function wireMessages(entries: Entry[], stableFrom: number, binding: string): Fields[] {
  const lastStale = entries.findLastIndex(
    (entry) =>
      entry.role === 'assistant' && entry.parts.some((part) => (opaqueOf(part, entry)?.binding ?? binding) !== binding),
  );
  return entries.flatMap((entry, index): Fields[] => {
    if (entry.role === 'user') return [{ role: 'user', content: entry.content.map(wireBlock) }];
    if (entry.role === 'tool') {
      const content = entry.results.map((result) => ({
        type: 'tool_result',
        tool_use_id: result.id,
        content: result.content.map(wireBlock),
        is_error: result.isError || undefined,
      }));
      return [{ role: 'user', content }];
    }
    const content = assistantBlocks(entry, index >= stableFrom && index > lastStale);
    if (content.length === 0) return [];
    // Only a turn that Anthropic paused itself may be continued. Any other would be a prefill, which it rejects.
    const paused = (entries[index + 1]?.role ?? 'assistant') === 'assistant';
    const nudge = paused && !entry.own ? [{ role: 'user', content: [{ type: 'text', text: 'Continue.' }] }] : [];
    return [{ role: 'assistant', content }, ...nudge];
  });
}

function prepare(request: ModelRequest, plain: boolean): Prepared {
  const left = { ...STRICT_LIMITS };
  const admit = ({ strict, optionals, unions }: WireSchema): boolean => {
    if (plain || !strict || optionals > left.optionals || unions > left.unions) return false;
    left.optionals -= optionals;
    left.unions -= unions;
    return true;
  };
  const wanted = request.output && anthropicSchemas.output(request.output);
  const output = wanted && admit(wanted) ? wanted : undefined;
  const system = instructionsWith(request.instructions, output ? undefined : request.output);
  const tools = request.tools.map(({ name, description, input }) => {
    const strict = left.tools > 0 && admit(anthropicSchemas.tool(input));
    if (strict) left.tools--;
    const { schema } = (strict ? anthropicSchemas : looseSchemas).tool(input);
    return { name, description: wellFormed(description), input_schema: schema, strict: strict || undefined };
  });
  const entries = entriesOf(request, LEGAL_ID);
  const needsPlaceholder = tools.length === 0 && entries.some((entry) => entry.role === 'tool');
  const binding = digest([
    system,
    tools.map((tool) => [tool.name, tool.description, tool.strict, schemaDigest(tool.input_schema)]),
    needsPlaceholder,
    request.options?.system,
    request.options?.tools,
  ]).slice(0, 11);
  return {
    body: {
      model: request.model,
      max_tokens: request.maxTokens ?? DEFAULT_MAX_TOKENS,
      system,
      messages: wireMessages(entries, request.stableFrom, binding),
      tools: needsPlaceholder ? [PLACEHOLDER_TOOL] : tools.length > 0 ? tools : undefined,
      tool_choice: needsPlaceholder ? { type: 'none' } : undefined,
      output_config: output && { format: { type: 'json_schema', schema: output.schema } },
      temperature: request.provider === 'anthropic' ? undefined : temperatureOf(request),
      cache_control: { type: 'ephemeral' },
    },
    output,
    createReader: (emit) => new MessagesReader(emit, binding),
  };
}

class MessagesReader implements Reader {
  usage: TokenUsage | null = null;
  finished = false;
  private readonly blocks = new Map<number, { start: JsonObject; text: string; signature: string }>();
  private readonly counts: Fields = {};
  private stopReason = '';
  private detail: string | undefined;

  constructor(
    private readonly emit: ModelCallContext['onDelta'],
    private readonly binding: string,
  ) {}

  read(raw: unknown): void {
    const event = raw as RawMessageStreamEvent;
    if (event.type === 'message_start') this.count(event.message.usage);
    else if (event.type === 'message_stop') this.finished = true;
    else if (event.type === 'message_delta') {
      this.count(event.usage);
      this.stopReason = event.delta.stop_reason ?? this.stopReason;
      this.detail = event.delta.stop_details?.explanation ?? event.delta.stop_details?.category ?? undefined;
    } else if (event.type === 'content_block_start') {
      const start = event.content_block;
      const signature = start.type === 'thinking' ? (start.signature ?? '') : '';
      this.blocks.set(event.index, { start: start as unknown as JsonObject, text: '', signature });
      if (start.type === 'text') this.append(event.index, start.text ?? '', 'text');
      if (start.type === 'thinking') this.append(event.index, start.thinking ?? '', 'reasoning');
    } else if (event.type === 'content_block_delta') {
      const { delta, index } = event;
      if (delta.type === 'text_delta') this.append(index, delta.text, 'text');
      else if (delta.type === 'thinking_delta') this.append(index, delta.thinking, 'reasoning');
      else if (delta.type === 'input_json_delta') this.append(index, delta.partial_json);
      else if (delta.type === 'signature_delta') this.blocks.get(index)!.signature += delta.signature;
    }
  }

  private append(index: number, text: string, type?: 'text' | 'reasoning'): void {
    this.blocks.get(index)!.text += text;
    if (type) this.emit(type, text);
  }

  /** Counts are running totals: a later one replaces an earlier one, and null leaves it. */
  private count(reported: object | undefined): void {
    if (!reported) return;
    for (const [key, value] of Object.entries(reported)) this.counts[key] = value ?? this.counts[key];
    const tokens = (key: string, from: unknown = this.counts): number => Number((from as Fields | null)?.[key] ?? 0);
    const cacheReadTokens = tokens('cache_read_input_tokens');
    const cacheWriteTokens = tokens('cache_creation_input_tokens');
    this.usage = {
      inputTokens: tokens('input_tokens') + cacheReadTokens + cacheWriteTokens,
      outputTokens: tokens('output_tokens'),
      cacheReadTokens,
      cacheWriteTokens,
      reasoningTokens: tokens('thinking_tokens', this.counts.output_tokens_details ?? null),
    };
  }

  reply(): ReturnType<Reader['reply']> {
    const { stopReason, binding } = this;
    if (stopReason === 'schema_enforcement_failed')
      throw failure({ code: stopReason, message: 'The reply did not follow its schema and was discarded.' });
    if (stopReason === 'model_context_window_exceeded')
      throw failure({ code: stopReason, message: 'The context window filled up before the reply was complete.' });
    const parts = [...this.blocks.values()].flatMap(({ start, text, signature }): ReplyPart[] => {
      if (start.type === 'text') return text ? [{ type: 'text', text }] : [];
      if (start.type === 'tool_use') {
        const whole = isFields(start.input) && Object.keys(start.input).length > 0 ? JSON.stringify(start.input) : '';
        const { id = '', name } = start as { id?: string; name: string };
        return [{ type: 'tool_call', id, name, arguments: text || whole }];
      }
      // Thinking that was cut off has no signature, and cannot be sent back.
      if (start.type === 'thinking')
        return [
          {
            type: 'reasoning',
            text,
            ...(signature && { opaque: { block: { type: 'thinking', signature }, binding } }),
          },
        ];
      // Redacted thinking, or a hosted tool's call or result.
      const block = text ? { ...start, input: (parseJson(text) ?? {}) as JsonObject } : start;
      return [{ type: 'reasoning', text: '', opaque: { block, binding } }];
    });
    const stop = STOPS[stopReason] ?? 'end';
    return { parts, stop, detail: this.detail ?? (stop === 'length' ? stopReason : undefined) };
  }
}

/** Anthropic's Messages API. */
export async function createAdapter(endpoint: Endpoint): Promise<Adapter> {
  const client = await anthropicClient(endpoint);
  return {
    prepare,
    // Besides its stated limits, Anthropic has one on the size of the grammar that it compiles from the schemas.
    needsPlain: /grammar is too large|schema is too complex/i,
    open: (body, signal) => client.messages.create(body as unknown as MessageCreateParams, { signal }).withResponse(),
  };
}
