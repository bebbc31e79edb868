import type { Registry } from '../agent/registry';
import type { Backend } from '../client/backend';
import type { WorkerSettings } from '../worker/settings';
import { logObserver } from './logs';
import { observe, type Telemetry } from './observe';
import type { Observer } from './observer';

/** Where every copy of OpenTelemetry's API keeps what was registered. Looking here saves loading it for nothing. */
const REGISTERED = Symbol.for('opentelemetry.js.api.1');

/** Whichever of traces, metrics and logs are switched on. With none, there is nothing, and no library is loaded. */
export async function openTelemetry(
  backend: Backend,
  registry: Registry,
  { log, metrics, traceContent }: WorkerSettings,
  stopping: AbortSignal,
): Promise<(Telemetry & { close(): Promise<void> }) | undefined> {
  const observers: Observer[] = [];
  const traced = (globalThis as { [REGISTERED]?: { trace?: unknown } })[REGISTERED]?.trace !== undefined;
  if (traced) observers.push((await import('./traces')).traceObserver(traceContent));
  if (log) observers.push(logObserver(log));
  let close = (): Promise<void> => Promise.resolve();
  if (metrics) {
    const [{ createMetrics }, { listen }] = await Promise.all([import('./metrics'), import('./endpoint')]);
    const { observer, register } = createMetrics(registry);
    const endpoint = await listen(metrics, register, backend, stopping);
    log?.info({ host: metrics.host, port: endpoint.port }, 'metrics listening');
    observers.push(observer);
    close = endpoint.close;
  }
  return observers.length > 0 ? { ...observe(observers, traced && traceContent, backend.warn), close } : undefined;
}
