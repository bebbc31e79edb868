import { agent, type App, launch, tool, workflow } from 'perdure';
import { createHandler, type HandlerOptions, listen, type Listener } from 'perdure/http';
import { z } from 'zod';
import { eventually, freshQueue } from '../support/harness';
import { startLoopbackProvider } from '../support/loopback-provider';
import type { Respond } from '../support/loopback-provider/types';

export const MASTER = 'master-token';
export const MARKUP = '<script>alert(1)</script>\u001b[2J\n\ndata: {"type":"end"}\r\n\r\n';
export const refunds: unknown[] = [];

const model = 'openai:gpt-5.6-luna';
const refund = tool({
  name: 'refund',
  description: 'Refunds an order.',
  input: z.object({ order: z.number() }),
  effect: 'idempotent',
  approval: true,
  run: ({ order }) => (refunds.push(order), { refunded: order }),
});
const look = tool({ name: 'look', description: 'Looks.', input: z.object({}), effect: 'read', run: () => MARKUP });

export const hidden = agent({ name: 'hidden', description: 'Internal.', model, tools: [refund] });
export const support = agent({ name: 'support', description: 'Helps.', model, tools: [refund, look, hidden] });
export const frugal = agent({ name: 'frugal', model, tools: [look], budget: { toolCalls: 0 } });
export const echo = workflow({ name: 'echo', input: z.object({ n: z.number() }) }).output(({ input, context }) => ({
  n: input.n,
  context,
}));
export const review = workflow({ name: 'review' }).human('verdict', { answer: z.object({ ok: z.boolean() }) });
export const parcel = workflow({ name: 'parcel' }).waitFor('arrived');

const refundOf = (order: number) => ({ name: 'refund', input: { order } });

/** Does what the latest user message names, and then reports the last tool result. */
export const script: Respond = ({ messages, last }) => {
  if (messages.at(-1)!.role === 'tool') return `Done: ${last}`;
  if (last === 'refund') return { text: 'One moment.', calls: [refundOf(7)] };
  if (last === 'refund two') return { text: 'Both.', calls: [refundOf(1), { name: 'look' }, refundOf(2)] };
  if (last === 'look') return { calls: [{ name: 'look' }] };
  if (last === 'delegate') return { text: 'Asking.', calls: [{ name: 'hidden', input: { input: 'refund' } }] };
  return `You said: ${last}`;
};

interface Sent {
  token?: string | null;
  body?: unknown;
  headers?: Record<string, string>;
  signal?: AbortSignal;
}

/** One app and one server for a file. The token `user-ann` is the owner `ann`; `guest-ann` is too, and cannot decide. */
export function useSite(options: Partial<HandlerOptions> = {}) {
  const site = {
    app: undefined as unknown as App,
    provider: undefined as unknown as Awaited<ReturnType<typeof startLoopbackProvider>>,
    server: undefined as unknown as Listener,
    queue: freshQueue(),
    warnings: [] as string[],
    handler: (more: Partial<HandlerOptions> = {}) =>
      createHandler({
        app: site.app,
        expose: [support, frugal, echo, review, parcel],
        token: MASTER,
        authorize: (token) =>
          /^(user|guest)-/.test(token)
            ? { owner: token.replace(/^\w+-/, ''), canDecide: token.startsWith('user-') || undefined }
            : undefined,
        ...options,
        ...more,
      }),
    fetch: (method: string, path: string, { token = 'user-ann', body, headers, signal }: Sent = {}) =>
      fetch(`${site.server.url}/api${path}`, {
        method,
        headers: { ...(token && { authorization: `Bearer ${token}` }), ...headers },
        ...(body !== undefined && { body: typeof body === 'string' ? body : JSON.stringify(body) }),
        signal,
      }),
    async call(method: string, path: string, sent?: Sent) {
      const response = await site.fetch(method, path, sent);
      return { status: response.status, body: (await response.json()) as any };
    },
    get: (path: string, sent?: Sent) => site.call('GET', path, sent),
    post: (path: string, body?: unknown, sent?: Sent) => site.call('POST', path, { ...sent, body }),
    async start(name: string, input?: unknown, sent?: Sent): Promise<string> {
      const { status, body } = await site.post('/runs', { name, input }, sent);
      expect({ status, body }).toEqual({ status: 200, body: { id: expect.any(String) } });
      return body.id;
    },
    pending: (id: string, sent?: Sent) => eventually(async () => (await site.get(`/runs/${id}/pending`, sent)).body[0]),
  };
  beforeAll(async () => {
    site.provider = await startLoopbackProvider(script);
    site.app = await launch({
      ...site.queue,
      definitions: [support, frugal, echo, review, parcel],
      providers: site.provider.settings,
      shutdownGrace: '1s',
      onWarning: (message) => site.warnings.push(message),
    });
    site.server = await listen(site.handler(), { port: 0 });
  });
  beforeEach(() => {
    site.provider.reset();
    refunds.length = 0;
  });
  afterEach(() => {
    expect([...site.warnings.splice(0), ...site.provider.rejections]).toEqual([]);
  });
  afterAll(async () => {
    await site.server.close();
    await site.app.close();
    await site.provider.close();
  });
  return site;
}

export async function* framesOf(response: Response) {
  let buffer = '';
  for await (const text of response.body!.pipeThrough(new TextDecoderStream())) {
    const frames = (buffer + text).split('\n\n');
    buffer = frames.pop()!;
    for (const frame of frames.filter((candidate) => !candidate.startsWith(':')))
      yield { id: /^id: (.*)$/m.exec(frame)?.[1], event: JSON.parse(/^data: (.*)$/m.exec(frame)![1]) };
  }
}

export async function eventsOf(response: Response) {
  const events = [];
  for await (const { event } of framesOf(response)) events.push(event);
  return events;
}

export function refused(status: number, code: string, message: string | RegExp = '') {
  return { status, body: { error: { code, message: expect.stringMatching(message) } } };
}
