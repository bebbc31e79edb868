import { setMaxListeners } from 'node:events';
import type { InjectedSinks } from '@temporalio/worker';
import type { WorkflowInfo } from '@temporalio/workflow';
import { type Host, within } from '../activities/context';
import { createMcpPool } from '../activities/mcp/pool';
import { createPricing } from '../activities/pricing';
import { createProviders } from '../activities/providers';
import type { WorkerSinks } from '../agent/protocol';
import type { Registry } from '../agent/registry';
import type { Backend } from '../client/backend';
import { Values } from '../store/values';
import { openTelemetry } from '../telemetry';
import { type Activities, createActivities } from './activities';
import { createHooks } from './hooks';
import { InFlight } from './in-flight';
import { Journals } from './journals';
import type { Instruments, LaunchOptions } from './options';
import type { WorkerSettings } from './settings';

/** What a Temporal worker needs to serve Perdure's definitions. */
export interface Serving {
  activities: Activities;
  sinks: InjectedSinks<{ perdure: { [Name in keyof WorkerSinks]: WorkerSinks[Name] } }>;
  /** Call it when the worker begins to stop: it reports ill health, and gives up the calls that wait under its limits. */
  drain(state: 'stopping' | 'failed'): void;
  /** Call it once the worker has stopped. */
  close(): Promise<void>;
}

const CACHE_BYTES = 128 * 1024 * 1024;

export async function serve(
  backend: Backend,
  registry: Registry,
  options: LaunchOptions,
  settings: WorkerSettings,
  instruments: Instruments = {},
  lossless = false,
): Promise<Serving> {
  const { cacheBytes = CACHE_BYTES, historyEvents, onEvent } = options;
  const values = new Values(backend.values.store, backend.cipher, cacheBytes);
  const provider = createProviders({ providers: options.providers });
  const pricing = createPricing(options.prices);
  const searchable = (await backend.searchable()) || undefined;
  const stopping = new AbortController();
  setMaxListeners(0, stopping.signal);
  const limits = settings.limits && (await import('./limits')).limitModelCalls(settings.limits, stopping.signal);
  const telemetry = await openTelemetry(backend, registry, settings, stopping.signal);
  const host: Host = {
    registry,
    values,
    provider: telemetry?.wrap(provider) ?? provider,
    pricing,
    mcp: createMcpPool(),
    settings: {
      searchable,
      encrypted: backend.cipher && true,
      historyEvents,
      skip: instruments.skip,
      lossless: lossless || undefined,
    },
    quick: new Map(),
  };
  const journals = new Journals(values, cacheBytes);
  const inFlight = new InFlight(backend.redis);
  const hooks = onEvent && createHooks(backend, onEvent);
  const middleware = [limits, telemetry?.middleware, ...(instruments.middleware ?? [])].filter(
    (used) => used !== undefined,
  );

  const note = (info: WorkflowInfo, ...args: Parameters<WorkerSinks['note']>): void => {
    if (args[0].type === 'end') journals.drop(info.runId);
    hooks?.note(info, ...args);
    telemetry?.note(info, ...args);
  };
  return {
    activities: createActivities({ host, journals, inFlight, middleware }),
    sinks: {
      perdure: {
        journal: { fn: ({ runId }, page) => journals.add(runId, page), callDuringReplay: true },
        watch: { fn: ({ runId }) => inFlight.watch(runId), callDuringReplay: true },
        abort: { fn: ({ runId }, op) => inFlight.abort(runId, op) },
        note: { fn: note },
        trace: { fn: () => undefined },
      },
    },
    drain: (state) => stopping.abort(state),
    async close() {
      if (hooks && !(await within(settings.shutdownGraceMs, hooks.idle())))
        backend.warn('onEvent was still at work when shutdownGrace ran out, so it may have missed events.');
      await telemetry?.close();
      await host.mcp.close();
    },
  };
}
