import { setTimeout as sleep } from 'node:timers/promises';
import {
  isJSONRPCRequest,
  StreamableHTTPClientTransport,
  type FetchLike,
  type JSONRPCMessage,
} from '@modelcontextprotocol/client';
import { Agent, fetch, type RequestInit } from 'undici';
import type { McpHttpOptions } from '../../agent/mcp';
import { ANSWER_LOST, withoutUndefined, type Link } from './link';
import { basicToken } from './secrets';

/** Statuses that turn a request away unread. A timeout or a 5xx may come from a proxy after the tool ran. */
const TURNED_AWAY = [400, 401, 403, 404, 405, 406, 413, 415, 429];
/** The specification says 404 for a session that the server does not know; many servers say 400. */
const UNKNOWN_SESSION = [400, 404];
const GOODBYE_WAIT_MS = 1_000;

interface HttpFailure {
  status?: number;
  cause?: { code?: string; syscall?: string };
}

export function httpLink(server: McpHttpOptions): Link {
  const url = new URL(server.url);
  const headers = new Headers(withoutUndefined(server.headers));
  const token = basicToken(url);
  if (token && !headers.has('authorization')) headers.set('authorization', `Basic ${token}`);
  url.username = url.password = '';

  // The built-in fetch gives up on a response that is silent for five minutes, as that of a slow tool is.
  const dispatcher = new Agent({ headersTimeout: 0, bodyTimeout: 0 });
  const unanswered = new Map<unknown, AbortController>();
  let usable = true;

  // On its own the client waits for ever on a request whose stream broke, and keeps that of a cancelled one open.
  class WatchedTransport extends StreamableHTTPClientTransport {
    override async send(
      message: JSONRPCMessage,
      options?: Parameters<StreamableHTTPClientTransport['send']>[1],
    ): Promise<void> {
      if (!isJSONRPCRequest(message)) {
        if ('method' in message && message.method === 'notifications/cancelled') {
          unanswered.get(message.params?.requestId)?.abort();
          unanswered.delete(message.params?.requestId);
        }
        return super.send(message, options);
      }
      const { id } = message;
      const stream = new AbortController();
      unanswered.set(id, stream);
      const onRequestStreamEnd = (): void => {
        if (!unanswered.has(id)) return;
        this.onmessage?.({ jsonrpc: '2.0', id, error: { code: ANSWER_LOST, message: 'The connection broke' } });
      };
      try {
        await super.send(message, { ...options, requestSignal: stream.signal, onRequestStreamEnd });
      } catch (error) {
        unanswered.delete(id);
        if (this.sessionId && UNKNOWN_SESSION.includes((error as HttpFailure).status ?? 0)) usable = false;
        throw error;
      }
    }
  }

  const transport = new WatchedTransport(url, {
    requestInit: { headers },
    fetch: (async (target, init) => {
      const response = await fetch(target, { ...(init as RequestInit), dispatcher });
      // The client would take this for a success, and wait for an answer that has no stream to come on.
      if (response.status === 202 && isJSONRPCRequest(JSON.parse((init?.body as string | undefined) ?? 'null'))) {
        throw new Error('The request was accepted without an answer');
      }
      return response;
    }) as FetchLike,
    // Resuming a stream asks for the rest of an answer. It does not repeat the call.
    reconnectionOptions: {
      initialReconnectionDelay: 250,
      reconnectionDelayGrowFactor: 2,
      maxReconnectionDelay: 1_000,
      maxRetries: 2,
    },
  });
  // The client calls this ahead of its own handler.
  transport.onmessage = (message) => {
    if (!('method' in message)) unanswered.delete(message.id);
  };

  return {
    transport,
    usable: () => usable,
    neverArrived(error) {
      const { status, cause } = error as HttpFailure;
      return (
        TURNED_AWAY.includes(status ?? 0) ||
        ['connect', 'getaddrinfo'].includes(cause?.syscall ?? '') ||
        ['ECONNREFUSED', 'UND_ERR_CONNECT_TIMEOUT'].includes(cause?.code ?? '')
      );
    },
    evidence: () => '',
    async close() {
      // A server that cannot be told expires the session itself.
      const goodbye = transport.terminateSession().catch(() => {});
      await Promise.race([goodbye, sleep(GOODBYE_WAIT_MS, undefined, { ref: false })]);
      await transport.close();
      await dispatcher.destroy();
    },
  };
}
