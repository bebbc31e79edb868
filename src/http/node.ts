import { once } from 'node:events';
import { createServer, type IncomingMessage, type ServerResponse } from 'node:http';
import type { AddressInfo } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import { getRequestListener } from '@hono/node-server';
import { messageOf, PerdureError } from '../agent/errors';
import type { Handler } from './options';

/** A listener for `node:http`, and middleware for Express. */
export type NodeHandler = (request: IncomingMessage, response: ServerResponse, next?: () => void) => void;

export interface ListenOptions {
  /** 0 takes any free one. Default: 3000. */
  port?: number;
  /** The address to listen on. Default: `127.0.0.1`. */
  host?: string;
}

export interface Listener {
  /** Such as `http://127.0.0.1:3000`, with no base path. */
  url: string;
  port: number;
  /**
   * Stops listening, and then ends open streams, which clients can resume. Runs go on. With `after`, such as
   * `app.close()`, requests that are under way have until then to be answered.
   */
  close(after?: Promise<unknown>): Promise<void>;
}

/** A cursor grows with the children that are open, and comes back in a header. */
const MAX_HEADER_BYTES = 256 * 1024;
const LAST_ANSWERS_MS = 500;

/** As middleware, it passes on the requests outside the handler's `basePath`, which includes any mount path. */
export function toNodeHandler(handler: Handler): NodeHandler {
  const listener = getRequestListener(handler, { overrideGlobalObjects: false });
  return (request: IncomingMessage & { originalUrl?: string; body?: unknown; rawBody?: Buffer }, response, next) => {
    const url = request.originalUrl ?? request.url!;
    if (next && !url.startsWith(`${handler.basePath}/`)) return next();
    request.url = url;
    // A body parser that came first has used up the stream.
    if (request.readableEnded) {
      const { body = '' } = request;
      request.rawBody = Buffer.isBuffer(body)
        ? body
        : Buffer.from(typeof body === 'string' ? body : JSON.stringify(body));
    }
    void listener(request, response);
  };
}

/** Serves a handler on a port of its own. */
export async function listen(
  handler: Handler,
  { port = 3000, host = '127.0.0.1' }: ListenOptions = {},
): Promise<Listener> {
  const server = createServer({ maxHeaderSize: MAX_HEADER_BYTES }, toNodeHandler(handler));
  try {
    await once(server.listen(port, host), 'listening');
  } catch (error) {
    const message = `Cannot listen on port ${port} of ${host}. Choose another. (${messageOf(error)})`;
    throw new PerdureError('invalid_config', message, { cause: error });
  }
  const bound = (server.address() as AddressInfo).port;
  return {
    url: `http://${host.includes(':') ? `[${host}]` : host}:${bound}`,
    port: bound,
    async close(after) {
      const closed = new Promise((resolve) => server.close(resolve));
      try {
        if (after) await after.then(() => Promise.race([closed, sleep(LAST_ANSWERS_MS)]));
      } finally {
        server.closeAllConnections();
      }
      await closed;
    },
  };
}
