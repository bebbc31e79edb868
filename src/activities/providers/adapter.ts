import { LRUCache } from 'lru-cache';
import { textOf, type ReplyPart } from '../../agent/messages';
import type { ModelCallContext, ModelFault, ModelReply, ModelRequest, Provider, TokenUsage } from '../../agent/model';
import type { Endpoint } from './endpoints';
import { failure, toFault } from './faults';
import { stalled } from './fetch';
import { restoreText, type WireSchema } from './schemas';
import { isFields, parseJson, wellFormed, type Fields } from './values';

/** A request body, with the schemas that the reply's JSON will follow. */
export interface Prepared {
  body: Fields;
  output?: WireSchema;
  toolSchema?: (name: string) => WireSchema | undefined;
  createReader: (emit: ModelCallContext['onDelta']) => Reader;
}

/** Builds one reply from one stream's events. */
export interface Reader {
  /** Throws if the event reports an error. */
  read(event: unknown): void;
  usage: TokenUsage | null;
  /** Whether the terminal event has arrived. */
  finished: boolean;
  /** Throws if the provider says that the reply must not be used. */
  reply(): Pick<ModelReply, 'parts' | 'stop' | 'detail'>;
}

export interface Adapter {
  /** `plain` leaves out what `needsPlain` is about. */
  prepare(request: ModelRequest, plain: boolean): Prepared;
  /** Matches a rejection of something that the request can do without, and that no limit could have foretold. */
  needsPlain?: RegExp;
  open(body: Fields, signal: AbortSignal): Promise<{ data: unknown; response: Response }>;
}

/** After the terminal event only usage can follow. Reading on to the end lets the connection be used again. */
const CLOSING_TIMEOUT_MS = 3000;

/** Claude and OpenAI's reasoning models answer 400 to a temperature. */
export function temperatureOf({ model, temperature, options }: ModelRequest): number | undefined {
  const effort = isFields(options?.reasoning) ? options.reasoning.effort : options?.reasoning_effort;
  const reasons = /^(openai\/)?(o\d|gpt-(?![34]\D|oss))/.test(`${model} `) && effort !== 'none';
  return reasons || model.includes('claude') ? undefined : temperature;
}

/** Objects merge and `tools` add up, so that an effort or a hosted tool does not displace a schema. Null removes. */
function withOptions(body: Fields, options: Fields): Fields {
  const merged = { ...body };
  for (const [key, value] of Object.entries(options)) {
    const given = body[key];
    if (isFields(given) && isFields(value)) merged[key] = { ...given, ...value };
    else if (key === 'tools' && Array.isArray(given) && Array.isArray(value)) merged[key] = [...given, ...value];
    else merged[key] = value ?? undefined;
  }
  return merged;
}

function restored(parts: ReplyPart[], { output, toolSchema }: Prepared): ReplyPart[] {
  return parts.map((part) => {
    if (part.type === 'tool_call') return { ...part, arguments: restoreText(part.arguments, toolSchema?.(part.name)) };
    return part.type === 'text' ? { ...part, text: restoreText(part.text, output) } : part;
  });
}

/** Routers report some errors as a JSON body under status 200, and a wrong base URL often gives a web page. */
async function requireStream(response: Response): Promise<void> {
  if (!/^(application\/json|text\/html)/.test(response.headers.get('content-type') ?? '')) return;
  const body = parseJson(await response.text());
  if (isFields(body) && body.error) throw failure(body.error, { headers: response.headers });
  throw failure({ type: 'not_found_error', message: 'The server did not answer with an event stream.' });
}

export function toProvider(adapter: Adapter, endpoint: Endpoint): Provider {
  const [inFull, plainly] = [sender(adapter, endpoint, false), sender(adapter, endpoint, true)];
  /** The conversations that a model takes only in the plain form. */
  const plain = new LRUCache<string, true>({ max: 10_000 });
  return async (request, context) => {
    const key = `${request.model}/${request.cacheKey}`;
    if (plain.get(key)) return plainly(request, context);
    const answer = await inFull(request, context);
    if (
      answer.type !== 'fault' ||
      answer.kind !== 'rejected' ||
      answer.usageLost ||
      !adapter.needsPlain?.test(answer.message)
    )
      return answer;
    const second = await plainly(request, context);
    if (second.type === 'reply') plain.set(key, true);
    return second;
  };
}

/** Does for every protocol what the SDKs leave out: they end a stream quietly if it is cut, and wait if it stalls. */
function sender(adapter: Adapter, { name, idleTimeoutMs }: Endpoint, plain: boolean): Provider {
  return async (request, { signal, onDelta }) => {
    const prepared = adapter.prepare(request, plain);
    const body = { ...withOptions(prepared.body, wellFormed(request.options ?? {})), stream: true };
    let streamed = '';
    const reader = prepared.createReader((type, text) => {
      // A wrapped answer is held back, since readers expect the original shape.
      if (!text || (type === 'text' && prepared.output?.wrapped)) return;
      if (type === 'text') streamed += text;
      onDelta(type, text);
    });

    const controller = new AbortController();
    const abort = (): void => controller.abort();
    if (signal.aborted) abort();
    signal.addEventListener('abort', abort);
    let timer = setTimeout(abort, idleTimeoutMs);
    let began = false;
    let thrown: unknown;
    try {
      const { data, response } = await adapter.open(body, controller.signal);
      await requireStream(response);
      began = true;
      // From here on, the fetch notices a stall.
      clearTimeout(timer);
      for await (const event of data as AsyncIterable<unknown>) {
        const wasFinished = reader.finished;
        reader.read(event);
        if (reader.finished && !wasFinished) timer = setTimeout(abort, Math.min(idleTimeoutMs, CLOSING_TIMEOUT_MS));
      }
    } catch (error) {
      thrown = error;
    } finally {
      clearTimeout(timer);
      signal.removeEventListener('abort', abort);
    }

    const { usage, finished } = reader;
    const fault = (error: unknown): ModelFault => ({
      ...toFault(error, name),
      ...(usage && { usage }),
      ...((began || controller.signal.aborted) && !(finished && usage) && { usageLost: true }),
    });
    if (!finished) {
      if (signal.aborted) return fault('It was cancelled.');
      if (controller.signal.aborted) return fault(stalled(idleTimeoutMs));
      return fault(thrown ?? 'The stream ended before the reply was complete.');
    }
    let reply: ReturnType<Reader['reply']>;
    try {
      reply = reader.reply();
    } catch (error) {
      return fault(error);
    }
    const parts = restored(reply.parts, prepared);
    const text = textOf(parts);
    if (text.length > streamed.length && text.startsWith(streamed)) onDelta('text', text.slice(streamed.length));
    return { type: 'reply', parts, stop: reply.stop, ...(reply.detail && { detail: reply.detail }), usage };
  };
}
