import type { Logger } from 'pino';
import { type Duration, milliseconds } from '../agent/duration';
import { PerdureError } from '../agent/errors';
import type { LaunchOptions, LogLevel, ModelLimit } from './options';

export interface Limit {
  concurrency?: number;
  rate?: { calls: number; perMs: number };
}

export interface Limits {
  all: Limit;
  providers: [name: string, limit: Limit][];
}

/** The options for operating a worker, checked, with variables and defaults applied. */
export interface WorkerSettings extends Pick<LaunchOptions, 'deployment' | 'onWarning'> {
  limits?: Limits;
  metrics?: { port: number; host: string };
  log?: Logger;
  traceContent: boolean;
  shutdownGraceMs: number;
}

type Variable = (name: string) => string | undefined;

const LEVELS: LogLevel[] = ['debug', 'info', 'warn', 'error', 'silent'];
const LONGEST_RATE_MS = 24 * 3_600_000;

/** Throws `invalid_config`, naming the option and its variable, for a value that cannot work. */
export async function resolveWorkerSettings(options: LaunchOptions, env = process.env): Promise<WorkerSettings> {
  const variable: Variable = (name) => env[name]?.trim() || undefined;
  const port = options.metrics?.port ?? variable('PERDURE_METRICS_PORT');
  const host = options.metrics?.host || (variable('PERDURE_METRICS_HOST') ?? '127.0.0.1');
  const metrics =
    port === undefined ? undefined : { port: whole(port, 'metrics.port (PERDURE_METRICS_PORT)', 0, 65_535), host };

  const content = String(options.traceContent ?? variable('PERDURE_TRACE_CONTENT') ?? false).toLowerCase();
  if (!['true', '1', 'false', '0'].includes(content))
    throw invalid('traceContent (PERDURE_TRACE_CONTENT)', 'true or false', content);

  const level = options.logLevel ?? variable('PERDURE_LOG_LEVEL')?.toLowerCase();
  if (level !== undefined && !LEVELS.includes(level as LogLevel))
    throw invalid('logLevel (PERDURE_LOG_LEVEL)', `one of ${LEVELS.join(', ')}`, level);
  const log = level ? await (await import('../telemetry/logs')).createLogger(level, options.logDestination) : undefined;

  return {
    limits: limitsOf(variable, options.modelLimits),
    metrics,
    log,
    traceContent: content === 'true' || content === '1',
    shutdownGraceMs: milliseconds(options.shutdownGrace ?? '10m', 'shutdownGrace', 'invalid_config'),
    deployment: deploymentOf(variable, options.deployment),
    onWarning: options.onWarning ?? (log && ((message): void => log.warn(message))),
  };
}

function invalid(what: string, expected: string, got: unknown): PerdureError {
  return new PerdureError('invalid_config', `${what} must be ${expected}, not ${JSON.stringify(got)}.`);
}

function whole(given: unknown, what: string, least = 1, most = 1_000_000_000): number {
  const value = typeof given === 'string' ? Number(given) : given;
  if (typeof value === 'number' && Number.isInteger(value) && value >= least && value <= most) return value;
  throw invalid(what, `a whole number from ${least} to ${most}`, given);
}

function limitsOf(
  variable: Variable,
  { providers = {}, ...given }: NonNullable<LaunchOptions['modelLimits']> = {},
): Limits | undefined {
  const all = { ...limitOfVariables(variable), ...limitOf(given, 'modelLimits') };
  const each = Object.entries(providers).map(([name, limit]): Limits['providers'][number] => {
    return [name, limitOf(limit, `modelLimits.providers.${name}`)];
  });
  return all.concurrency || all.rate || each.length > 0 ? { all, providers: each } : undefined;
}

function limitOf({ concurrency, rate, ...rest }: ModelLimit, what: string): Limit {
  const [unknown] = Object.keys(rest);
  if (unknown !== undefined) throw invalid(`A key of ${what}`, 'concurrency or rate', unknown);
  return {
    ...(concurrency !== undefined && { concurrency: whole(concurrency, `${what}.concurrency`) }),
    ...(rate !== undefined && { rate: rateOf(rate.calls, rate.per, `${what}.rate`) }),
  };
}

function limitOfVariables(variable: Variable): Limit {
  const concurrency = variable('PERDURE_MODEL_CONCURRENCY');
  const rate = variable('PERDURE_MODEL_RATE');
  const [, calls, per] = /^(\d+)\s*\/\s*([\d.]+\s*[a-z]+)$/i.exec(rate ?? '') ?? [];
  if (rate && !per) throw invalid('PERDURE_MODEL_RATE', 'calls and a duration, such as 500/1m', rate);
  return {
    concurrency: concurrency ? whole(concurrency, 'PERDURE_MODEL_CONCURRENCY') : undefined,
    rate: per ? rateOf(calls, per as Duration, 'PERDURE_MODEL_RATE') : undefined,
  };
}

function rateOf(calls: unknown, per: Duration, what: string): Limit['rate'] {
  const period = `The period of ${what}`;
  return {
    calls: whole(calls, `The calls of ${what}`),
    perMs: whole(milliseconds(per, period, 'invalid_config'), `${period}, in milliseconds,`, 1, LONGEST_RATE_MS),
  };
}

function deploymentOf(variable: Variable, given: LaunchOptions['deployment']): LaunchOptions['deployment'] {
  const name = given?.name ?? variable('PERDURE_DEPLOYMENT');
  const buildId = given?.buildId ?? variable('PERDURE_BUILD_ID');
  if (!given && !name) return undefined;
  const { behavior = 'pinned' } = given ?? {};
  if (!name || name.includes('.')) throw invalid('deployment.name (PERDURE_DEPLOYMENT)', 'a name with no dot', name);
  if (!buildId) throw invalid('deployment.buildId (PERDURE_BUILD_ID)', "the build's name", buildId);
  if (behavior !== 'pinned' && behavior !== 'auto-upgrade')
    throw invalid('deployment.behavior', 'pinned or auto-upgrade', behavior);
  return { name, buildId, behavior };
}
