import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { createServer, type IncomingMessage, type ServerResponse } from 'node:http';
import type { AddressInfo } from 'node:net';
import { text as readText } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import { chat } from './chat';
import { messages } from './messages';
import { responses } from './responses';
import { demand, Rejection } from './rules';
import type { LoopbackRequest, Protocol, ReplyObject, Respond, StatusFault, Turn, Usage } from './types';

export type { LoopbackMessage, LoopbackRequest, Reply, ReplyObject, Respond, Usage } from './types';

export const PROVIDERS = ['openai', 'anthropic', 'google', 'groq', 'openrouter', 'deepseek', 'ollama', 'compatible'];
const KEYLESS = ['ollama', 'compatible'];
const PROTOCOLS: Record<string, Protocol> = { responses, messages, 'chat/completions': chat };
const LONE_SURROGATE = /(?<!\\)(?:\\\\)*\\ud[89a-f][\da-f]{2}/i;

export interface LoopbackOptions {
  /** Requests of more tokens (four bytes each) are rejected as too long. Default: no limit. */
  contextWindow?: number;
  /** Neither keeps nor validates requests, for long runs and benchmarks. Default: false. */
  lean?: boolean;
  /** Default: a free one. */
  port?: number;
}

export interface LoopbackProvider {
  url: string;
  /** Every provider's base URL and key variable. */
  env: Record<string, string>;
  /** The same, as a `providers` option. */
  settings: Record<string, { apiKey: string; baseUrl: string }>;
  /** The requests that passed validation, in order of arrival. */
  requests: LoopbackRequest[];
  /** Why each of the others was turned down. Scripted faults are not listed. */
  rejections: string[];
  /** The sum of the usage reported to clients. */
  billed: Usage;
  /** May be changed at any time. */
  contextWindow: number | undefined;
  respond(respond: Respond): void;
  /** Forgets requests, rejections and usage, and goes back to the first `respond` and `contextWindow`. */
  reset(): void;
  close(): Promise<void>;
}

const keyOf = (provider: string) => `loopback-key-${provider}`;
const tokensIn = (bytes: number) => Math.ceil(bytes / 4);
const noUsage = (): Usage => ({
  inputTokens: 0,
  outputTokens: 0,
  cacheReadTokens: 0,
  cacheWriteTokens: 0,
  reasoningTokens: 0,
});

function toTurn(reply: ReplyObject, protocol: Protocol, inputTokens: number, report: (usage: Usage) => void): Turn {
  const calls = (reply.calls ?? []).map((call) => ({
    id: call.id ?? protocol.callPrefix + randomUUID().slice(0, 13),
    name: call.name,
    arguments: call.arguments ?? JSON.stringify(call.input ?? {}),
  }));
  let bytes = calls.reduce((sum, call) => sum + call.name.length + call.arguments.length, 0);
  async function* deltas() {
    for await (const delta of typeof reply.text === 'string' ? [reply.text] : (reply.text ?? [])) {
      bytes += Buffer.byteLength(delta);
      if (delta) yield delta;
    }
  }
  const interrupted = reply.fault !== undefined;
  return {
    reasoning: [reply.reasoning ?? []].flat(),
    commentary: reply.commentary,
    deltas: deltas(),
    calls,
    stop: reply.stop,
    interrupted,
    usage() {
      const { cacheReadTokens = 0, cacheWriteTokens = 0, reasoningTokens = 0 } = reply.usage ?? {};
      const usage = {
        ...noUsage(),
        inputTokens: inputTokens + cacheReadTokens + cacheWriteTokens,
        outputTokens: tokensIn(bytes) + reasoningTokens,
        ...reply.usage,
      };
      report(usage);
      return usage;
    },
  };
}

/** Starts a server that streams the three model protocols and turns down what the real APIs turn down. */
export async function startLoopbackProvider(
  initial: Respond = () => 'ok',
  options: LoopbackOptions = {},
): Promise<LoopbackProvider> {
  let respond = initial;

  function admit(incoming: IncomingMessage, raw: string, name: string, protocol: Protocol, signal: AbortSignal) {
    const key = incoming.headers['x-api-key'] ?? incoming.headers.authorization?.replace('Bearer ', '');
    const allowed = key === keyOf(name) || (key === undefined && KEYLESS.includes(name));
    demand(allowed, `Incorrect API key provided: ${String(key)}`, 401);
    const body = JSON.parse(raw);
    if (!options.lean) {
      demand(!LONE_SURROGATE.test(raw), 'The request body is not valid JSON: lone surrogate in string');
      demand(body.model && body.stream === true, 'This server needs a model and stream: true');
      protocol.validate(body, name);
    }
    const tokens = tokensIn(Buffer.byteLength(raw));
    const limit = provider.contextWindow ?? Infinity;
    if (tokens > limit) throw new Rejection(protocol.overflow(tokens, limit));
    const read = protocol.read(body);
    const withRole = (role: string) => read.messages.filter((message) => message.role === role);
    const request: LoopbackRequest = {
      ...read,
      provider: name,
      model: body.model,
      toolResults: withRole('tool').map(({ text, isError = false }) => ({ text, isError })),
      turn: withRole('assistant').length,
      prompt: withRole('user')[0]?.text ?? '',
      last: read.messages.at(-1)?.text ?? '',
      body,
      headers: incoming.headers,
      signal,
    };
    if (!options.lean) provider.requests.push(request);
    return { request, tokens };
  }

  async function serve(incoming: IncomingMessage, outgoing: ServerResponse, name: string, protocol: Protocol) {
    const disconnect = new AbortController();
    const { signal } = disconnect;
    outgoing.on('close', () => outgoing.writableEnded || disconnect.abort());
    const refuse = (fault: StatusFault) => {
      const wait = fault.retryAfter === undefined ? {} : { 'retry-after': String(fault.retryAfter) };
      outgoing.writeHead(fault.status, { 'content-type': 'application/json', ...wait, ...fault.headers });
      outgoing.end(JSON.stringify(protocol.error({ ...fault, message: fault.message ?? 'Scripted fault' }, name)));
    };
    const send = (event: any) => {
      const label = protocol.namedEvents ? `event: ${event.type}\n` : '';
      outgoing.write(typeof event === 'string' ? event : `${label}data: ${JSON.stringify(event)}\n\n`);
    };
    try {
      const { request, tokens } = admit(incoming, await readText(incoming), name, protocol, signal);
      const given = await respond(request);
      const reply = typeof given === 'string' ? { text: given } : given;
      if (reply.delayMs) await sleep(reply.delayMs, undefined, { signal });
      if (signal.aborted) return;
      if (typeof reply.fault === 'object') return refuse(reply.fault);

      // Messages reports its input before the text, so a stream that breaks off has billed that much.
      let early = protocol === messages;
      let reported = noUsage();
      const turn = toTurn(reply, protocol, tokens, (total) => {
        const usage = early ? { ...total, outputTokens: 0, reasoningTokens: 0 } : total;
        for (const key of Object.keys(usage) as (keyof Usage)[]) provider.billed[key] += usage[key] - reported[key];
        reported = usage;
        early = false;
      });
      outgoing.writeHead(200, { 'content-type': 'text/event-stream' });
      for await (const event of protocol.stream(turn, request.body, name)) {
        if (signal.aborted) return;
        send(event);
      }
      if (reply.fault === 'overloaded-midstream') send(protocol.overloaded);
      if (reply.fault !== 'stall') outgoing.end();
    } catch (error) {
      if (signal.aborted || !incoming.complete) return;
      // A mistake in a script must fail its test at once, so it is not a status that gets retried.
      const fault = error instanceof Rejection ? error.fault : { status: 400, message: `Loopback: ${String(error)}` };
      provider.rejections.push(`${name}: ${fault.message}`);
      if (outgoing.headersSent) outgoing.destroy();
      else refuse(fault);
    }
  }

  const server = createServer({ keepAliveTimeout: 60_000 }, (incoming, outgoing) => {
    const [, name = '', path = ''] = /^\/([^/]+)\/v1\/([^?]+)/.exec(incoming.url ?? '') ?? [];
    const protocol = PROTOCOLS[path];
    if (protocol) void serve(incoming, outgoing, name, protocol);
    else outgoing.writeHead(404).end('Not found');
  });
  await once(server.listen({ port: options.port ?? 0, host: '127.0.0.1', backlog: 4096 }), 'listening');
  const url = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;

  const provider: LoopbackProvider = {
    url,
    env: {},
    settings: {},
    requests: [],
    rejections: [],
    billed: noUsage(),
    contextWindow: options.contextWindow,
    respond(next) {
      respond = next;
    },
    reset() {
      respond = initial;
      provider.requests.length = 0;
      provider.rejections.length = 0;
      provider.contextWindow = options.contextWindow;
      Object.assign(provider.billed, noUsage());
    },
    async close() {
      const closed = new Promise((resolve) => server.close(resolve));
      server.closeAllConnections();
      await closed;
    },
  };
  for (const name of PROVIDERS) {
    const baseUrl = name === 'anthropic' ? `${url}/${name}` : `${url}/${name}/v1`;
    provider.settings[name] = { apiKey: keyOf(name), baseUrl };
    provider.env[`${name.toUpperCase()}_API_KEY`] = keyOf(name);
    provider.env[`${name.toUpperCase()}_BASE_URL`] = baseUrl;
  }
  return provider;
}
