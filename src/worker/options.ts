import type { WorkerOptions as TemporalWorkerOptions } from '@temporalio/worker';
import type { ProviderSettings } from '../activities/providers';
import type { Definition } from '../agent/definition';
import type { Duration } from '../agent/duration';
import type { Price, Provider } from '../agent/model';
import type { RunSettings } from '../agent/plan';
import type { ClientOptions } from '../client/backend';
import type { Middleware } from './activities';
import type { LifecycleEvent } from './hooks';

export interface ModelLimit {
  /** The most calls in flight at once. Default: no limit. */
  concurrency?: number;
  /** The most calls that begin in any span of time, such as `{ calls: 500, per: '1m' }`. Default: no limit. */
  rate?: { calls: number; per: Duration };
}

export type LogLevel = 'debug' | 'info' | 'warn' | 'error' | 'silent';

export interface LaunchOptions extends ClientOptions {
  /** The agents and workflows to serve. Those that they use are served with them. */
  definitions: readonly Definition[];
  /** Your own providers, or settings for the built-in ones, by the name before the colon in `provider:model`. */
  providers?: Record<string, Provider | ProviderSettings>;
  /** For models that the price library lacks or prices otherwise, by `provider:model`. */
  prices?: Record<string, Price>;
  /** Called on the worker for each durable event, and never again on replay. It cannot delay or fail a run. */
  onEvent?: (event: LifecycleEvent) => unknown;
  /** How long `close()` and SIGTERM wait for calls in flight before they abort them. Default: 10 minutes. */
  shutdownGrace?: Duration;
  /**
   * Limits on this worker's model calls: on all together, and on those of each of `providers`.
   * Default: `PERDURE_MODEL_CONCURRENCY` and `PERDURE_MODEL_RATE` (such as `500/1m`), or else none.
   */
  modelLimits?: ModelLimit & { providers?: Record<string, ModelLimit> };
  /**
   * Serves `/metrics`, `/health` and `/live`. Default: `PERDURE_METRICS_PORT`, or else nothing listens; and
   * `PERDURE_METRICS_HOST`, or else `127.0.0.1`.
   */
  metrics?: { port?: number; host?: string };
  /** Switches on logs, as lines of JSON. Default: `PERDURE_LOG_LEVEL`, or else only warnings, as plain text. */
  logLevel?: LogLevel;
  /** Where those lines go. Default: standard error. */
  logDestination?: { write(line: string): unknown };
  /** Puts prompts, replies and tool values in OpenTelemetry spans. Default: `PERDURE_TRACE_CONTENT`, or else false. */
  traceContent?: boolean;
  /**
   * Switches on Temporal's Worker Versioning. With `pinned` (the default) a run stays on the build that began it.
   * Default: `PERDURE_DEPLOYMENT` with `PERDURE_BUILD_ID`, or else off.
   */
  deployment?: { name: string; buildId: string; behavior?: 'pinned' | 'auto-upgrade' };
  /** A run continues as new after about this many history events. Default: 3,000. */
  historyEvents?: number;
  /** The most memory for each of the worker's two caches, of journals and of stored values. Default: 128 MiB. */
  cacheBytes?: number;
  /** Options for Temporal's worker, over Perdure's own. */
  worker?: Partial<TemporalWorkerOptions>;
}

/** What `perdure/testing` and the command add. */
export interface Instruments {
  middleware?: readonly Middleware[];
  skip?: RunSettings['skip'];
  /** The worker may be up beside another with the same settings, so it leaves the metrics port to that one. */
  passing?: true;
  /** Where settings are read. Default: `process.env`. */
  env?: NodeJS.ProcessEnv;
}
