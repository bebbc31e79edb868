import type { ChatCompletionCreateParams } from 'openai/resources/chat/completions';
import { textOf, type ContentPart } from '../../agent/messages';
import type { ModelRequest } from '../../agent/model';
import { temperatureOf, type Adapter, type Prepared } from './adapter';
import { ChatReader } from './chat-reader';
import { openAiClient } from './clients';
import type { Endpoint } from './endpoints';
import { instructionsWith, looseSchemas, openAiSchemas } from './schemas';
import {
  entriesOf,
  markedContent,
  omitted,
  opaqueOf,
  plainText,
  urlOf,
  type AssistantEntry,
  type ResultEntry,
} from './transcript';
import { wellFormed, type Fields } from './values';

const LEGAL_ID = /^[\w.:-]{1,40}$/;
/** These take no schema for the answer, or only on a few models, but can be held to JSON. */
const JSON_MODE_ONLY = new Set(['deepseek', 'groq']);
/** Gemini's stand-in for a call that it did not sign. */
const UNSIGNED = { google: { thought_signature: 'skip_thought_signature_validator' } };

function wireContent(content: ContentPart[], provider: string): string | Fields[] {
  return (
    plainText(content) ??
    content.map((part) => {
      if (part.type === 'text') return { type: 'text', text: part.text };
      if (part.type === 'image' || provider === 'google') return { type: 'image_url', image_url: { url: urlOf(part) } };
      return { type: 'file', file: { filename: part.filename ?? 'document.pdf', file_data: urlOf(part) } };
    })
  );
}

function assistantMessages(entry: AssistantEntry, { provider, model, stableFrom }: ModelRequest): Fields[] {
  const text = textOf(entry.parts);
  const calls = entry.parts
    .filter((part) => part.type === 'tool_call')
    .map((call, index) => ({
      id: call.id,
      type: 'function',
      function: { name: call.name, arguments: call.arguments },
      extra_content:
        opaqueOf(call, entry)?.extra_content ?? (provider === 'google' && index === 0 ? UNSIGNED : undefined),
    }));
  if (!text && calls.length === 0) return [];
  const message: Fields = { role: 'assistant', content: text || null, tool_calls: calls.length ? calls : undefined };
  const reasoning = entry.parts.find((part) => part.type === 'reasoning');
  const opaque = reasoning && opaqueOf(reasoning, entry);
  if (opaque?.field === 'reasoning_content' && provider !== 'groq') message.reasoning_content = reasoning?.text;
  else if (provider === 'deepseek') message.reasoning_content = '';
  // Claude's thinking is bound to its prefix behind a router too.
  if (entry.index >= stableFrom || !model.includes('claude')) message.reasoning_details = opaque?.details;
  return [message];
}

/** A tool message holds only text, so the media of a turn's results follows in a user message. */
function toolMessages(results: ResultEntry[], provider: string, plain: boolean): Fields[] {
  const attached: ContentPart[] = [];
  const messages = results.map((result): Fields => {
    const content = markedContent(result).map((part): ContentPart => {
      if (part.type === 'text') return part;
      if (plain || provider === 'deepseek') return omitted(part);
      attached.push({ type: 'text', text: `Attachment from call ${result.id}:` }, part);
      return { type: 'text', text: '(An attachment follows in the next user message.)' };
    });
    return { role: 'tool', tool_call_id: result.id, content: plainText(content) };
  });
  return attached.length > 0 ? [...messages, { role: 'user', content: wireContent(attached, provider) }] : messages;
}

function prepare(request: ModelRequest, plain: boolean): Prepared {
  const { provider } = request;
  const tools = request.tools.map(({ name, description, input }) => ({
    type: 'function',
    function: { name, description: wellFormed(description), parameters: looseSchemas.tool(input).schema },
  }));
  // Next to tools, a response format is rejected by some servers and keeps the model from calling them on others.
  const jsonMode = JSON_MODE_ONLY.has(provider);
  const output =
    request.output && tools.length === 0 ? (jsonMode ? looseSchemas : openAiSchemas).output(request.output) : undefined;
  // Many servers enforce a schema without showing it to the model, and some ignore it, so it is always described.
  const system = instructionsWith(request.instructions, output?.schema ?? request.output);
  const messages = entriesOf(request, LEGAL_ID).flatMap((entry): Fields[] => {
    if (entry.role === 'assistant') return assistantMessages(entry, request);
    if (entry.role === 'tool') return toolMessages(entry.results, provider, plain);
    return [{ role: 'user', content: wireContent(entry.content, provider) }];
  });
  const format = { name: 'answer', schema: output?.schema, strict: output?.strict };
  return {
    body: {
      model: request.model,
      messages: system ? [{ role: 'system', content: system }, ...messages] : messages,
      tools: tools.length > 0 ? tools : undefined,
      response_format: output && (jsonMode ? { type: 'json_object' } : { type: 'json_schema', json_schema: format }),
      temperature: temperatureOf(request),
      // OpenAI's reasoning models reject the old name, and Ollama ignores the new one.
      [/^(o\d|gpt-(?!oss))/.test(request.model) ? 'max_completion_tokens' : 'max_tokens']: request.maxTokens,
      stream_options: { include_usage: true },
    },
    output,
    createReader: (emit) => new ChatReader(emit),
  };
}

/** Chat Completions, as the many servers that copy it speak it. */
export async function createAdapter(endpoint: Endpoint): Promise<Adapter> {
  const { completions } = (await openAiClient(endpoint)).chat;
  return {
    prepare,
    // Servers do not say beforehand whether a model reads the images and PDFs that a tool has returned.
    needsPlain:
      /support.*(image|file|vision|multi-?modal)|(image|vision|multi-?modal).*support|content must be a string|invalid message format/i,
    open: (body, signal) =>
      completions.create(body as unknown as ChatCompletionCreateParams, { signal }).withResponse(),
  };
}
