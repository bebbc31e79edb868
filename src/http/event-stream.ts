import { setImmediate as nextTurn } from 'node:timers/promises';
import { backendOf } from '../client/app';
import { type HttpFailure, httpFailureOf } from './errors';
import type { Call } from './route';

export interface Frame {
  id?: string;
  event?: string;
  /** One line. */
  data: string;
}

export interface EventSource {
  /** Must end when `signal` aborts. */
  frames(signal: AbortSignal): AsyncGenerator<Frame>;
  /** The last frame of a stream that breaks once its status has been sent. */
  failed(failure: HttpFailure): Frame;
  headers?: Record<string, string>;
}

/** Well inside the minute after which proxies commonly drop a silent connection. */
const KEEP_ALIVE_MS = 15_000;
const HEADERS = {
  'content-type': 'text/event-stream',
  'cache-control': 'no-store, no-transform',
  'x-accel-buffering': 'no',
};

/** Server-sent events. A frame is read from the source only when the client has room for it. */
export async function eventStream(
  { request, access }: Pick<Call, 'request' | 'access'>,
  source: EventSource,
): Promise<Response> {
  const headers = { ...HEADERS, ...source.headers };
  if (request.method === 'HEAD' || request.signal.aborted) return new Response(null, { headers });
  const over = new AbortController();
  const frames = source.frames(over.signal);
  let first: Promise<IteratorResult<Frame>> | undefined = frames.next();
  let timer: NodeJS.Timeout | undefined;
  const stop = (): void => {
    over.abort();
    clearInterval(timer);
    frames.return(undefined).catch(() => undefined);
  };
  request.signal.addEventListener('abort', stop);
  // A bad cursor fails at once, in time to be told by the status.
  await Promise.race([first, nextTurn()]);

  const encode = ({ id, event, data }: Frame): Uint8Array =>
    Buffer.from(`${id ? `id: ${id}\n` : ''}${event ? `event: ${event}\n` : ''}data: ${data}\n\n`);
  let cancelled = false;
  const body = new ReadableStream<Uint8Array>({
    start(controller) {
      const keepAlive = (): void => {
        if (controller.desiredSize! > 0) controller.enqueue(Buffer.from(': keep-alive\n\n'));
      };
      // Some servers hold the headers back until the first bytes.
      keepAlive();
      if (!over.signal.aborted) timer = setInterval(keepAlive, KEEP_ALIVE_MS).unref();
    },
    async pull(controller) {
      try {
        const next = await (first ?? frames.next());
        first = undefined;
        if (!next.done && !cancelled) return controller.enqueue(encode(next.value));
      } catch (error) {
        if (!over.signal.aborted)
          controller.enqueue(encode(source.failed(httpFailureOf(error, backendOf(access.app).warn))));
      }
      stop();
      if (!cancelled) controller.close();
    },
    cancel() {
      cancelled = true;
      stop();
    },
  });
  return new Response(body, { headers });
}
