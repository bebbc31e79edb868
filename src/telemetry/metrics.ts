import { Counter, Gauge, Histogram, Registry as Register } from 'prom-client';
import type { Registry } from '../agent/registry';
import type { Observer } from './observer';

const CALL_SECONDS = [0.01, 0.05, 0.25, 1, 2.5, 5, 10, 30, 60, 180, 600];
const RUN_SECONDS = [0.25, 1, 5, 15, 60, 300, 1800, 3600, 21_600, 86_400, 604_800];
const TOKENS = {
  input: 'inputTokens',
  output: 'outputTokens',
  cache_read: 'cacheReadTokens',
  cache_write: 'cacheWriteTokens',
  reasoning: 'reasoningTokens',
} as const;
const EVENTS = new Set(['retry', 'fallback', 'blocked', 'pending', 'decision', 'compaction', 'handoff']);

/** One worker's metrics, apart from any that the program keeps itself. */
export function createMetrics(registry: Registry): { observer: Observer; register: Register } {
  const register = new Register();
  const metric = (
    name: string,
    help: string,
    ...labelNames: string[]
  ): ConstructorParameters<typeof Counter>[0] & { collect?: never } => ({
    name: `perdure_${name}`,
    help,
    labelNames,
    registers: [register],
  });
  const started = new Counter(metric('runs_started_total', 'Runs that began.', 'definition'));
  const ended = new Counter(metric('runs_ended_total', 'Runs that ended.', 'definition', 'outcome', 'error'));
  const events = new Counter(
    metric('run_events_total', 'Retries, waits and other turns of a run.', 'definition', 'type'),
  );
  const runSeconds = new Histogram({
    ...metric('run_duration_seconds', 'From the start of a run to its end.', 'definition'),
    buckets: RUN_SECONDS,
  });
  const calls = new Counter(metric('calls_total', 'Attempts at calls.', 'kind', 'definition', 'name', 'outcome'));
  const callSeconds = new Histogram({
    ...metric('call_duration_seconds', 'Of one attempt at a call.', 'kind', 'definition', 'name'),
    buckets: CALL_SECONDS,
  });
  const inFlight = new Gauge(metric('calls_in_flight', 'Calls at work now.', 'kind'));
  const tokens = new Counter(metric('tokens_total', 'Tokens that were billed.', 'definition', 'model', 'type'));
  const dollars = new Counter(metric('cost_usd_total', 'The cost of calls with a known price.', 'definition', 'model'));

  // Any client can start a run under any name, and each name would be a series for good.
  const served = new Set(registry.names);
  const labelOf = (name: string): string => (served.has(name) ? name : '(unknown)');

  const observer: Observer = {
    call({ kind, definition, name }) {
      inFlight.inc({ kind });
      return {
        end(result) {
          inFlight.dec({ kind });
          if (!result) return;
          const { error, durationMs, usage, cost } = result;
          calls.inc({ kind, definition, name, outcome: error ?? 'ok' });
          callSeconds.observe({ kind, definition, name }, durationMs / 1000);
          if (cost) dollars.inc({ definition, model: name }, cost);
          if (!usage) return;
          for (const [type, key] of Object.entries(TOKENS)) tokens.inc({ definition, model: name, type }, usage[key]);
        },
      };
    },
    event({ type }, run) {
      const definition = labelOf(run.definition);
      if (type === 'start') started.inc({ definition });
      else if (EVENTS.has(type)) events.inc({ definition, type });
    },
    ended(run) {
      const definition = labelOf(run.definition);
      ended.inc({ definition, outcome: run.outcome, error: run.errorCode ?? '' });
      runSeconds.observe({ definition }, (run.endedAt - run.startedAt) / 1000);
    },
  };
  return { observer, register };
}
