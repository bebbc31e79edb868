import { once } from 'node:events';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import type { Registry } from 'prom-client';
import { within } from '../activities/context';
import { messageOf, PerdureError } from '../agent/errors';
import type { Backend } from '../client/backend';

const PROBE_MS = 2000;

type Answer = [status: number, type: string, body: string];

function verdict(good: boolean, status: string): Answer {
  return [good ? 200 : 503, 'application/json', JSON.stringify({ status })];
}

/** Serves a worker's metrics and health. The reason of `stopping` is the worker's state from then on. */
export async function listen(
  { port, host }: { port: number; host: string },
  register: Registry,
  { client }: Backend,
  stopping: AbortSignal,
): Promise<{ port: number; close: () => Promise<void> }> {
  let probing: Promise<unknown> | undefined;
  const probe = (): Promise<unknown> => {
    const asked = client.withDeadline(Date.now() + PROBE_MS, () => client.workflowService.getSystemInfo({}));
    return within(
      PROBE_MS,
      asked.catch(() => undefined),
    ).finally(() => (probing = undefined));
  };
  const answer = async (path: string | undefined): Promise<Answer> => {
    const state = stopping.aborted ? String(stopping.reason) : 'ok';
    if (path === '/metrics') return [200, register.contentType, await register.metrics()];
    if (path === '/live') return verdict(state !== 'failed', state);
    if (path !== '/health') return [404, 'text/plain', 'Try /metrics, /health or /live.\n'];
    if (state !== 'ok') return verdict(false, state);
    return (await (probing ??= probe())) ? verdict(true, state) : verdict(false, 'unreachable');
  };

  const server = createServer((request, response) => {
    answer(request.url?.split('?')[0]).then(
      ([status, type, body]) => response.writeHead(status, { 'content-type': type }).end(body),
      () => response.writeHead(500).end(),
    );
  });
  await once(server.listen(port, host), 'listening').catch((cause: unknown) => {
    const remedy = 'Set metrics.port or PERDURE_METRICS_PORT to a free port.';
    const message = `Metrics cannot be served on ${host}:${port}. ${remedy} (${messageOf(cause)})`;
    throw new PerdureError('invalid_config', message, { cause });
  });
  return {
    port: (server.address() as AddressInfo).port,
    async close() {
      const closed = once(server.close(), 'close');
      server.closeAllConnections();
      await closed;
    },
  };
}
