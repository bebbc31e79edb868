import { proxy } from 'hono/proxy';
import { serveConsole } from '../../http/console';
import { refusal } from '../../http/errors';
import type { Gate } from '../../http/gate';
import type { Handler } from '../../http/options';
import type { DevStatus } from './protocol';

export interface FrontOptions {
  gate: Gate<unknown>;
  status(): DevStatus;
  apiUrl(): Promise<string | undefined>;
}

/** The one address that outlasts reloads: the console's files, and the API of whichever version serves. */
export function createFront(options: FrontOptions): Handler {
  const { gate } = options;
  const unavailable = (message: string): Response => refusal({ status: 503, code: 'no_worker', message });
  const handler = async (request: Request): Promise<Response> => {
    const misdirected = gate.misdirected(request);
    if (misdirected) return refusal(misdirected);
    const { pathname, search } = new URL(request.url);
    if (!pathname.startsWith('/api/')) return serveConsole(request);
    const identified = await gate.identify(request);
    if ('status' in identified) return refusal(identified);
    if (pathname === '/api/dev') return Response.json(options.status(), { headers: { 'cache-control': 'no-store' } });

    const url = await options.apiUrl();
    if (!url) return unavailable('No worker is serving the module. It starts once its error is mended.');
    return forward(url + pathname + search, request).catch(() => unavailable('The worker stopped before it answered.'));
  };
  return Object.assign(handler, { token: gate.token, basePath: '/api' });
}

async function forward(url: string, request: Request): Promise<Response> {
  const headers = new Headers(request.headers);
  // It has been checked here, and would not match the worker's own port.
  headers.delete('origin');
  const response = await proxy(url, { raw: request, headers });
  if (!response.body) return response;
  if (response.headers.get('content-type') !== 'text/event-stream')
    return new Response(await response.blob(), response);
  // A reload cuts streams off. To the client that is a plain end, after which it resumes.
  const { readable, writable } = new TransformStream<Uint8Array>();
  response.body.pipeTo(writable, { preventAbort: true }).catch(() => writable.close().catch(() => undefined));
  return new Response(readable, response);
}
