import { request } from 'undici';

export const stalled = (idleTimeoutMs: number): string =>
  `The stream stalled: nothing arrived for ${idleTimeoutMs} ms.`;

/**
 * The fetch that the SDKs get. Node's own gives up after five silent minutes whatever it is told, and its web streams
 * take about a fifth of a call's CPU. Like it, this one uses the process's global dispatcher, and so its proxy.
 */
export function createFetch(idleTimeoutMs: number): typeof fetch {
  async function* chunksOf(body: AsyncIterable<Uint8Array>): AsyncIterable<Uint8Array> {
    try {
      yield* body;
    } catch (error) {
      throw (error as { code?: string }).code === 'UND_ERR_BODY_TIMEOUT' ? new Error(stalled(idleTimeoutMs)) : error;
    }
  }

  return async (url, init = {}) => {
    const { statusCode, headers, body } = await request(url as string, {
      method: 'POST',
      headers: { ...Object.fromEntries(init.headers as Headers), 'accept-encoding': 'identity' },
      body: init.body as string,
      signal: init.signal,
      headersTimeout: 0,
      // Timed on bytes, since the SDKs drop the pings that are all there is while a model thinks unseen.
      bodyTimeout: idleTimeoutMs,
    });
    // A body that is aborted before anyone reads it would otherwise end the process.
    body.on('error', () => {});
    const legal = Object.entries(headers).filter(
      (header): header is [string, string] => typeof header[1] === 'string' && !/[^ -~]/.test(header[1]),
    );
    // The SDKs accept any async iterable as a body, as node-fetch gives one.
    return Object.defineProperties(new Response(null, { status: statusCode, headers: legal }), {
      body: { value: chunksOf(body) },
      text: { value: (): Promise<string> => body.text() },
    });
  };
}
