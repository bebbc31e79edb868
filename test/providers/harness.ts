import { once } from 'node:events';
import { createServer, type IncomingHttpHeaders } from 'node:http';
import type { AddressInfo } from 'node:net';
import { text as readText } from 'node:stream/consumers';
import { createProviders, type ProvidersOptions } from '../../src/activities/providers';
import { callsOf, type AssistantMessage, type Message } from '../../src/agent/messages';
import type { ModelFault, ModelReply, ModelRequest, ToolSpec } from '../../src/agent/model';
import { startLoopbackProvider, type LoopbackProvider } from '../support/loopback-provider';

/** One provider for each protocol. */
export const PROTOCOLS = ['openai', 'anthropic', 'compatible'];
export const PIXEL = 'iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg==';
export const lookup: ToolSpec = {
  name: 'lookup',
  description: 'Looks something up.',
  input: { type: 'object', properties: { query: { type: 'string' } }, required: ['query'] },
};

export const user = (text: string): Message => ({ role: 'user', content: [{ type: 'text', text }] });
export const said = (provider: string, { parts }: Pick<ModelReply, 'parts'>): AssistantMessage => ({
  role: 'assistant',
  model: `${provider}:model`,
  // As after a restart: nothing survives but the JSON.
  parts: JSON.parse(JSON.stringify(parts)),
});
export const answers = ({ parts }: Pick<ModelReply, 'parts'>, text = 'done', isError = false): Message => ({
  role: 'tool',
  results: callsOf(parts).map(() => ({ content: [{ type: 'text', text }], isError })),
});

export function caller(options: ProvidersOptions) {
  const call = createProviders(options);
  const deltas = { text: '', reasoning: '' };
  const attempt = (provider: string, fields: Partial<ModelRequest> = {}, signal = new AbortController().signal) => {
    deltas.text = deltas.reasoning = '';
    const request = { provider, model: 'model', messages: [user('Hi')], stableFrom: 0, tools: [], cacheKey: 'key' };
    return call({ ...request, ...fields }, { signal, onDelta: (type, text) => void (deltas[type] += text) });
  };
  return {
    deltas,
    reply: async (...parameters: Parameters<typeof attempt>): Promise<ModelReply> => {
      const outcome = await attempt(...parameters);
      if (outcome.type === 'fault') throw new Error(outcome.message);
      return outcome;
    },
    fault: async (...parameters: Parameters<typeof attempt>): Promise<ModelFault> => {
      const outcome = await attempt(...parameters);
      if (outcome.type === 'reply') throw new Error(`Expected a fault, got ${JSON.stringify(outcome)}`);
      return outcome;
    },
  };
}

/** A loopback provider for one test file, reset before each test. */
export function useLoopback() {
  const shared = {} as ReturnType<typeof caller> & { server: LoopbackProvider; sent: () => any };
  beforeAll(async () => {
    const server = await startLoopbackProvider();
    Object.assign(shared, caller({ env: server.env }), { server, sent: () => server.requests.at(-1)!.body });
  });
  beforeEach(() => shared.server.reset());
  afterAll(() => shared.server.close());
  return shared;
}

/** A server for one test file that answers every provider with the bytes that it was last given. */
export function useCannedServer() {
  let answer = { status: 200, type: '', body: '', end: true };
  const received: { headers: IncomingHttpHeaders; body: any }[] = [];
  const server = createServer((request, response) => {
    void readText(request).then((body) => {
      received.push({ headers: request.headers, body: JSON.parse(body) });
      response.writeHead(answer.status, { 'content-type': answer.type }).write(answer.body);
      if (answer.end) response.end();
    });
  });
  const shared = {
    received,
    body: (status: number, type: string, body: string) => void (answer = { status, type, body, end: true }),
    events(events: any[], end = true) {
      const frames = events.map(
        (event) => `${event.type ? `event: ${event.type}\n` : ''}data: ${JSON.stringify(event)}\n\n`,
      );
      const done = end && !events[0]?.type ? 'data: [DONE]\n\n' : '';
      answer = { status: 200, type: 'text/event-stream', body: frames.join('') + done, end };
    },
  };
  beforeAll(async () => {
    await once(server.listen(0, '127.0.0.1'), 'listening');
    const settings = { apiKey: 'canned-key', baseUrl: `http://127.0.0.1:${(server.address() as AddressInfo).port}` };
    Object.assign(
      shared,
      caller({ env: {}, providers: Object.fromEntries(PROTOCOLS.map((name) => [name, settings])) }),
    );
  });
  afterAll(() => {
    server.close();
    server.closeAllConnections();
  });
  return shared as typeof shared & ReturnType<typeof caller>;
}
