import type { Response, ResponseOutputItem, ResponseStreamEvent } from 'openai/resources/responses/responses';
import type { Json } from '../../agent/json';
import type { ContentPart, ReplyPart } from '../../agent/messages';
import type { ModelCallContext, ModelRequest, TokenUsage } from '../../agent/model';
import { temperatureOf, type Adapter, type Prepared, type Reader } from './adapter';
import { openAiClient } from './clients';
import type { Endpoint } from './endpoints';
import { failure } from './faults';
import { instructionsWith, openAiSchemas } from './schemas';
import { entriesOf, markedContent, opaqueOf, plainText, upToLast, urlOf, type AssistantEntry } from './transcript';
import { wellFormed, type Fields } from './values';

const LEGAL_ID = /^[\w-]{1,64}$/;
const LOWEST_MAX_TOKENS = 16;

function wireContent(content: ContentPart[]): string | Fields[] {
  return (
    plainText(content) ??
    content.map((part) => {
      if (part.type === 'text') return { type: 'input_text', text: part.text };
      if (part.type === 'image') return { type: 'input_image', image_url: urlOf(part), detail: 'auto' };
      if (part.data === undefined) return { type: 'input_file', file_url: part.url };
      return { type: 'input_file', filename: part.filename ?? 'document.pdf', file_data: urlOf(part) };
    })
  );
}

function assistantItems(entry: AssistantEntry): Fields[] {
  const stored = entry.parts.map((part) => opaqueOf(part, entry));
  const reasoning = stored.filter((item) => item?.type === 'reasoning');
  // Nothing is stored at OpenAI, so reasoning needs its encrypted content, and an item's id needs that reasoning.
  const linked = reasoning.length > 0 && reasoning.every((item) => item?.encrypted_content);
  const items = entry.parts.flatMap((part, index): Fields[] => {
    const opaque = stored[index];
    const kept = linked ? opaque : { ...opaque, id: undefined };
    if (part.type === 'tool_call')
      return [{ ...kept, type: 'function_call', call_id: part.id, name: part.name, arguments: part.arguments }];
    if (part.type === 'reasoning' && opaque?.type !== 'message')
      return opaque && (linked || opaque.type !== 'reasoning') ? [opaque] : [];
    const message = { ...kept, type: 'message', role: 'assistant' };
    if (!linked) return [{ ...message, content: part.text }];
    return [{ ...message, status: 'completed', content: [{ type: 'output_text', text: part.text, annotations: [] }] }];
  });
  return upToLast(items, (item) => item.type !== 'reasoning');
}

function prepare(request: ModelRequest): Prepared {
  const output = request.output && openAiSchemas.output(request.output);
  const tools = request.tools.map(({ name, description, input }) => {
    const { schema, strict } = openAiSchemas.tool(input);
    return { type: 'function', name, description: wellFormed(description), parameters: schema, strict };
  });
  const input = entriesOf(request, LEGAL_ID).flatMap((entry): Fields[] => {
    if (entry.role === 'assistant') return assistantItems(entry);
    if (entry.role === 'user') return [{ role: 'user', content: wireContent(entry.content) }];
    return entry.results.map((result) => ({
      type: 'function_call_output',
      call_id: result.id,
      output: wireContent(markedContent(result)),
    }));
  });
  return {
    body: {
      model: request.model,
      instructions: instructionsWith(request.instructions),
      input,
      tools: tools.length > 0 ? tools : undefined,
      text: output && { format: { type: 'json_schema', name: 'answer', schema: output.schema, strict: output.strict } },
      temperature: temperatureOf(request),
      max_output_tokens: request.maxTokens && Math.max(request.maxTokens, LOWEST_MAX_TOKENS),
      prompt_cache_key: request.cacheKey,
      store: false,
    },
    output,
    toolSchema(name) {
      const tool = request.tools.find((candidate) => candidate.name === name);
      return tool && openAiSchemas.tool(tool.input);
    },
    createReader: (emit) => new ResponsesReader(emit),
  };
}

const isCommentary = (item: ResponseOutputItem | undefined): boolean =>
  item?.type === 'message' && item.phase === 'commentary';

const messageText = (item: ResponseOutputItem): string =>
  item.type === 'message' ? item.content.map((part) => (part.type === 'output_text' ? part.text : '')).join('') : '';

/** Without the undefined fields, which are not JSON. */
const toJson = (fields: object): Json => JSON.parse(JSON.stringify(fields)) as Json;

class ResponsesReader implements Reader {
  usage: TokenUsage | null = null;
  finished = false;
  private response: Response | undefined;
  private readonly items = new Map<number, ResponseOutputItem>();
  private readonly unfinished = new Set<ResponseOutputItem>();
  /** Commentary waits until it is known whether a final answer follows, which makes it reasoning and not text. */
  private commentary = '';

  constructor(private readonly emit: ModelCallContext['onDelta']) {}

  read(raw: unknown): void {
    const event = raw as ResponseStreamEvent;
    const item = 'output_index' in event ? this.items.get(event.output_index) : undefined;
    switch (event.type) {
      case 'response.output_item.added':
        this.unfinished.add(event.item);
        this.items.set(event.output_index, event.item);
        break;
      case 'response.output_item.done':
        this.items.set(event.output_index, event.item);
        break;
      case 'response.output_text.delta':
        if (item?.type === 'message') item.content?.push({ type: 'output_text', text: event.delta, annotations: [] });
        if (isCommentary(item)) this.commentary += event.delta;
        else {
          this.emit('reasoning', this.commentary);
          this.commentary = '';
          this.emit('text', event.delta);
        }
        break;
      case 'response.function_call_arguments.delta':
        if (item?.type === 'function_call') item.arguments += event.delta;
        break;
      case 'response.reasoning_summary_part.added':
        if (event.summary_index > 0) this.emit('reasoning', '\n\n');
        break;
      case 'response.reasoning_summary_text.delta':
      case 'response.reasoning_text.delta':
        this.emit('reasoning', event.delta);
        break;
      case 'error':
        throw failure({ code: event.code, message: event.message });
      case 'response.completed':
      case 'response.incomplete':
      case 'response.failed':
        this.finish(event.response);
        break;
      default:
    }
  }

  private finish(response: Response): void {
    this.response = response;
    this.finished = true;
    if (!response.usage) return;
    const { input_tokens: input, output_tokens: output, input_tokens_details: cache } = response.usage;
    this.usage = {
      inputTokens: input ?? 0,
      outputTokens: output ?? 0,
      cacheReadTokens: cache?.cached_tokens ?? 0,
      cacheWriteTokens: (cache as { cache_write_tokens?: number } | undefined)?.cache_write_tokens ?? 0,
      reasoningTokens: response.usage.output_tokens_details?.reasoning_tokens ?? 0,
    };
  }

  reply(): ReturnType<Reader['reply']> {
    const { status, error, output, incomplete_details: incomplete } = this.response!;
    if (error || status === 'failed') throw failure(error);
    // An item that was cut off gets no event of its own to end it.
    const streamed = [...this.items.values()].map((item) =>
      this.unfinished.has(item) ? (output?.find(({ id }) => id === item.id) ?? item) : item,
    );
    const items = streamed.length > 0 ? streamed : (output ?? []);
    const answered = items.some((item) => !isCommentary(item) && messageText(item));
    const parts = items.flatMap((item): ReplyPart[] => {
      if (item.type === 'function_call') {
        const { type: _type, status: _status, call_id: id, name, arguments: text, ...rest } = item;
        const { id: itemId, namespace, caller } = rest as Fields;
        const opaque = toJson({ id: itemId, namespace, caller });
        return [{ type: 'tool_call', id: id ?? '', name, arguments: text ?? '', opaque }];
      }
      if (item.type === 'message') {
        const text = messageText(item);
        const opaque = toJson({ type: 'message', id: item.id, phase: item.phase ?? undefined });
        return text ? [{ type: answered && isCommentary(item) ? 'reasoning' : 'text', text, opaque }] : [];
      }
      if (item.type !== 'reasoning') return [{ type: 'reasoning', text: '', opaque: toJson(item) }];
      const text = [...(item.summary ?? []), ...(item.content ?? [])].map((part) => part.text).join('\n\n');
      const usable = item.encrypted_content && !this.unfinished.has(item);
      const opaque = usable ? toJson({ ...item, status: undefined }) : { type: 'reasoning' };
      return [{ type: 'reasoning', text, opaque }];
    });
    const refusal = items
      .flatMap((item) => (item.type === 'message' ? item.content : []))
      .find((part) => part.type === 'refusal');
    if (refusal) return { parts, stop: 'refusal', detail: refusal.refusal };
    if (status !== 'incomplete') return { parts, stop: 'end' };
    return { parts, stop: incomplete?.reason === 'content_filter' ? 'refusal' : 'length', detail: incomplete?.reason };
  }
}

/** OpenAI's Responses API, used without stored state. */
export async function createAdapter(endpoint: Endpoint): Promise<Adapter> {
  const client = await openAiClient(endpoint);
  return { prepare, open: (body, signal) => client.responses.create(body, { signal }).withResponse() };
}
