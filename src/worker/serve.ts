import type { InjectedSinks } from '@temporalio/worker';
import type { WorkflowInfo } from '@temporalio/workflow';
import type { Host } from '../activities/context';
import { createMcpPool } from '../activities/mcp/pool';
import { createPricing } from '../activities/pricing';
import { createProviders } from '../activities/providers';
import type { WorkerSinks } from '../agent/protocol';
import type { Registry } from '../agent/registry';
import type { Backend } from '../client/backend';
import { Values } from '../store/values';
import { type Activities, createActivities } from './activities';
import { createHooks } from './hooks';
import { InFlight } from './in-flight';
import { Journals } from './journals';
import type { Instruments, LaunchOptions } from './options';

/** What a Temporal worker needs to serve Perdure's definitions. */
export interface Serving {
  activities: Activities;
  sinks: InjectedSinks<{ perdure: { [Name in keyof WorkerSinks]: WorkerSinks[Name] } }>;
  /** Call it once the worker has stopped. */
  close(): Promise<void>;
}

const CACHE_BYTES = 128 * 1024 * 1024;

export async function serve(
  backend: Backend,
  registry: Registry,
  options: LaunchOptions,
  instruments: Instruments = {},
): Promise<Serving> {
  const { cacheBytes = CACHE_BYTES, historyEvents, onEvent } = options;
  const values = new Values(backend.values.store, backend.cipher, cacheBytes);
  const host: Host = {
    registry,
    values,
    provider: createProviders({ providers: options.providers }),
    pricing: createPricing(options.prices),
    mcp: createMcpPool(),
    settings: { searchable: (await backend.searchable()) || undefined, historyEvents, skip: instruments.skip },
    quick: new Map(),
  };
  const journals = new Journals(values, cacheBytes);
  const inFlight = new InFlight(backend.redis);
  const hooks = onEvent && createHooks(backend, onEvent);
  const middleware = instruments.middleware ?? [];

  const note = (info: WorkflowInfo, ...args: Parameters<WorkerSinks['note']>): void => {
    if (args[0].type === 'end') journals.drop(info.runId);
    hooks?.note(info, ...args);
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
    async close() {
      await hooks?.idle();
      await host.mcp.close();
    },
  };
}
