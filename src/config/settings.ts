import { readFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { pathToFileURL } from 'node:url';
import ms from 'ms';
import { checkKeys } from '../agent/checks';
import { messageOf, PerdureError } from '../agent/errors';
import { parseKeys } from '../store/encryption';
import { parseStoreUrl } from '../store/location';

/** TLS for the connection to Temporal. Certificates and keys are PEM. */
export interface TlsOptions {
  /** The name to expect on the server's certificate. Default: the host of the address. */
  serverNameOverride?: string;
  /** The authority that signed the server's certificate. Default: those that the system trusts. */
  serverRootCACertificate?: Uint8Array;
  /** The client's certificate and private key, for mutual TLS. */
  clientCertPair?: { crt: Uint8Array; key: Uint8Array };
}

/** Where Temporal and Perdure's data are. An option wins over its variable, and an empty string counts as unset. */
export interface ConnectOptions {
  /** Temporal's `host:port`. Default: `TEMPORAL_ADDRESS`, or else the embedded server. */
  address?: string;
  /** Default: `TEMPORAL_NAMESPACE`, or else `default`. */
  namespace?: string;
  /** A Temporal API key, which turns TLS on. Unused with the embedded server. Default: `TEMPORAL_API_KEY`. */
  apiKey?: string;
  /**
   * Unused with the embedded server. Default: from `TEMPORAL_TLS`, `TEMPORAL_TLS_SERVER_NAME` and the `_PATH` or `_DATA`
   * form of `TEMPORAL_TLS_CLIENT_CERT`, `TEMPORAL_TLS_CLIENT_KEY` and `TEMPORAL_TLS_SERVER_CA_CERT`.
   */
  tls?: boolean | TlsOptions;
  /** Default: `PERDURE_TASK_QUEUE`, or else `perdure`. */
  taskQueue?: string;
  /** The folder of the embedded server and its store. Default: `PERDURE_HOME`, or else `.perdure`. */
  home?: string;
  /**
   * Where large values go: `s3://bucket/prefix`, a `file://` URL or a path; `false` for nowhere.
   * Default: `PERDURE_STORE`, or else a folder in `home` with the embedded server and no store with any other Temporal.
   */
  store?: string | false;
  /**
   * Keys of 32 bytes, in base64 or hex. The first encrypts and all decrypt.
   * Default: `PERDURE_ENCRYPTION_KEYS` (comma separated), or else no encryption.
   */
  encryptionKeys?: string[];
  /** A `redis://` or `rediss://` URL for live events. Default: `PERDURE_REDIS_URL`, or else none. */
  redisUrl?: string;
  /**
   * How long the embedded server keeps closed runs, such as `'30d'` or milliseconds; at least an hour.
   * Default: `PERDURE_RETENTION`, or else what was last set in this `home`, which is a year at first.
   */
  retention?: string | number;
}

/** `ConnectOptions` checked, with variables and defaults applied. */
export interface Settings {
  /** Undefined means the embedded server. */
  address: string | undefined;
  namespace: string;
  apiKey?: string;
  tls?: boolean | TlsOptions;
  taskQueue: string;
  /** An absolute path. */
  home: string;
  /** A URL. */
  store: string | undefined;
  encryptionKeys: string[];
  redisUrl?: string;
  /** In milliseconds. Undefined leaves the embedded server's retention as it is. */
  retention: number | undefined;
}

/** A client takes a worker's options too, so that both can be given one `config`. */
export const OPTION_NAMES = [
  'address',
  'namespace',
  'apiKey',
  'tls',
  'taskQueue',
  'home',
  'store',
  'encryptionKeys',
  'redisUrl',
  'retention',
  'onWarning',
  'definitions',
  'providers',
  'prices',
  'onEvent',
  'shutdownGrace',
  'modelLimits',
  'metrics',
  'logLevel',
  'logDestination',
  'traceContent',
  'deployment',
  'historyEvents',
  'cacheBytes',
  'worker',
] as const;

type Environment = Record<string, string | undefined>;

/** Throws `invalid_config`, naming the option or variable, for a value that cannot work. */
export function resolveSettings(options: ConnectOptions = {}, env: Environment = process.env): Settings {
  checkKeys("Perdure's options", options, OPTION_NAMES, 'invalid_config');

  function read<T>(option: keyof ConnectOptions, variable: string, parse: Parser<T>): T | undefined {
    const given = options[option];
    if (given !== undefined && typeof given !== 'string') throw invalid(`The ${option} option`, 'must be a string');
    if (given?.trim()) return parse(given.trim(), `The ${option} option`);
    const value = env[variable]?.trim();
    return value ? parse(value, variable) : undefined;
  }

  const address = read('address', 'TEMPORAL_ADDRESS', parseAddress);
  const home = resolve(read('home', 'PERDURE_HOME', String) ?? '.perdure');
  const apiKey = address && read('apiKey', 'TEMPORAL_API_KEY', parseApiKey);
  const defaultStore = address ? undefined : pathToFileURL(join(home, 'store')).href;
  return {
    address,
    namespace: read('namespace', 'TEMPORAL_NAMESPACE', String) ?? 'default',
    apiKey,
    tls: address ? (options.tls ?? readTls(env) ?? (apiKey ? true : undefined)) : undefined,
    taskQueue: read('taskQueue', 'PERDURE_TASK_QUEUE', String) ?? 'perdure',
    home,
    store: options.store === false ? undefined : (read('store', 'PERDURE_STORE', parseStoreUrl)?.href ?? defaultStore),
    encryptionKeys: readKeys(options.encryptionKeys, env),
    redisUrl: read('redisUrl', 'PERDURE_REDIS_URL', parseRedisUrl),
    retention:
      typeof options.retention === 'number'
        ? parseRetention(options.retention)
        : read('retention', 'PERDURE_RETENTION', parseRetention),
  };
}

/** A retention in milliseconds, within what Temporal accepts. */
export function parseRetention(value: string | number, source = 'The retention option'): number {
  const milliseconds = typeof value === 'number' ? value : ms(value as ms.StringValue);
  if (milliseconds >= ms('1h') && milliseconds <= ms('100y')) return milliseconds;
  throw invalid(source, `must be a duration from 1h to 100y, such as 30d, but is ${JSON.stringify(value)}`);
}

type Parser<T> = (value: string, source: string) => T;

function invalid(source: string, problem: string): PerdureError {
  return new PerdureError('invalid_config', `${source} ${problem}.`);
}

function parseAddress(value: string, source: string): string {
  if (/[/@?#\s]/.test(value) || !URL.canParse(`http://${value}`))
    throw invalid(source, 'must be host:port with no scheme, such as localhost:7233');
  return value;
}

function parseApiKey(value: string, source: string): string {
  if (/[^ -~]/.test(value)) throw invalid(source, 'must be one line of ASCII text');
  return value;
}

function parseRedisUrl(value: string, source: string): string {
  if (!/^rediss?:\/\//.test(value) || !URL.canParse(value))
    throw invalid(source, 'must be a redis:// or rediss:// URL');
  return value;
}

function readKeys(given: string[] | undefined, env: Environment): string[] {
  if (given && !(Array.isArray(given) && given.every((key) => typeof key === 'string')))
    throw invalid('The encryptionKeys option', 'must be an array of strings');
  const keys = given ?? env.PERDURE_ENCRYPTION_KEYS?.split(',').filter((key) => key.trim()) ?? [];
  parseKeys(keys, given ? 'the encryptionKeys option' : 'PERDURE_ENCRYPTION_KEYS');
  return keys.map((key) => key.trim());
}

function readTls(env: Environment): boolean | TlsOptions | undefined {
  const enabled = readFlag(env, 'TEMPORAL_TLS');
  if (enabled === false) return false;
  if (readFlag(env, 'TEMPORAL_TLS_DISABLE_HOST_VERIFICATION'))
    throw invalid('TEMPORAL_TLS_DISABLE_HOST_VERIFICATION', 'is not supported; set TEMPORAL_TLS_SERVER_NAME instead');
  const crt = readPem(env, 'TEMPORAL_TLS_CLIENT_CERT');
  const key = readPem(env, 'TEMPORAL_TLS_CLIENT_KEY');
  if (!crt !== !key)
    throw invalid('TEMPORAL_TLS_CLIENT_CERT_PATH and TEMPORAL_TLS_CLIENT_KEY_PATH', '(or _DATA) must be set together');
  const tls: TlsOptions = {
    serverNameOverride: env.TEMPORAL_TLS_SERVER_NAME?.trim() || undefined,
    serverRootCACertificate: readPem(env, 'TEMPORAL_TLS_SERVER_CA_CERT'),
    clientCertPair: crt && key && { crt, key },
  };
  return Object.values(tls).some(Boolean) ? tls : enabled;
}

function readFlag(env: Environment, variable: string): boolean | undefined {
  const value = env[variable]?.trim().toLowerCase();
  if (!value) return undefined;
  if (!['true', '1', 'false', '0'].includes(value)) throw invalid(variable, 'must be true or false');
  return value === 'true' || value === '1';
}

function readPem(env: Environment, prefix: string): Uint8Array | undefined {
  const path = env[`${prefix}_PATH`]?.trim();
  let text = env[`${prefix}_DATA`]?.trim();
  if (!path && !text) return undefined;
  if (path && text) throw invalid(`${prefix}_PATH and ${prefix}_DATA`, 'cannot both be set');
  try {
    if (path) text = readFileSync(path, 'utf8').trim();
  } catch (error) {
    throw invalid(`${prefix}_PATH`, `cannot be read: ${messageOf(error)}`);
  }
  if (!text?.includes('-----BEGIN ')) throw invalid(`${prefix}_${path ? 'PATH' : 'DATA'}`, 'does not hold PEM text');
  return Buffer.from(`${text}\n`);
}
