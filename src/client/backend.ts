import { setMaxListeners } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { Client, Connection, type ConnectionLike, type DataConverter } from '@temporalio/client';
import { isPerdureError, messageOf, PerdureError } from '../agent/errors';
import { OWNER_ATTRIBUTE, STATUS_ATTRIBUTE } from '../agent/protocol';
import { type ConnectOptions, resolveSettings, type Settings } from '../config/settings';
import type { RedisChannel } from '../live/redis';
import { openStore, ownerOf } from '../store';
import { type Cipher, createCipher, payloadCodec } from '../store/encryption';
import { Values } from '../store/values';

export interface ClientOptions extends ConnectOptions {
  /** Gets notices such as "no worker is serving this queue". Default: they go to standard error. */
  onWarning?: (message: string) => void;
}

/** The connections behind an app. */
export interface Backend {
  client: Client;
  settings: Settings & { address: string };
  dataConverter: DataConverter;
  values: Values;
  cipher?: Cipher;
  redis?: RedisChannel;
  /** A worker shares this connection. */
  hasWorker: boolean;
  /** Aborted by `close`. */
  closed: AbortSignal;
  exiting?: () => boolean;
  warn: (message: string) => void;
  /** Whether the namespace has Perdure's search attributes. */
  searchable(): Promise<boolean>;
  /** Makes a request to Temporal, and turns its errors into Perdure's. `patient` waits out a restart of the server. */
  call<T>(request: () => Promise<T>, options?: CallOptions): Promise<T>;
  close(): Promise<void>;
}

export interface CallOptions {
  /** What was not found, if so. */
  subject?: string;
  patient?: true;
  signal?: AbortSignal;
}

type Dial = (settings: Backend['settings']) => Promise<ConnectionLike>;

const CONNECT_TIMEOUT_MS = 5000;
const OUTAGE_MS = 120_000;
/** gRPC status codes. */
export const GRPC = {
  cancelled: 1,
  unknown: 2,
  deadline: 4,
  notFound: 5,
  denied: 7,
  exhausted: 8,
  precondition: 9,
  internal: 13,
  unavailable: 14,
  unauthenticated: 16,
};
const PASSING = [GRPC.cancelled, GRPC.unknown, GRPC.deadline, GRPC.exhausted, GRPC.internal, GRPC.unavailable];

const dialGrpc: Dial = ({ address, tls, apiKey }) =>
  Connection.connect({
    address,
    tls,
    apiKey,
    connectTimeout: CONNECT_TIMEOUT_MS,
    channelArgs: { 'grpc.max_reconnect_backoff_ms': 2000 },
  });

export async function openBackend(
  options: ClientOptions = {},
  dial: Dial = dialGrpc,
  env = process.env,
): Promise<Backend> {
  const resolved = resolveSettings(options, env);
  const warn = options.onWarning ?? ((message: string): void => void process.stderr.write(`perdure: ${message}\n`));
  const cipher = resolved.encryptionKeys.length > 0 ? createCipher(resolved.encryptionKeys) : undefined;
  const closers: (() => unknown)[] = [];
  const controller = new AbortController();
  setMaxListeners(0, controller.signal);
  const close = async (): Promise<void> => {
    controller.abort(
      new PerdureError('unreachable', 'The app was closed. The run goes on, and app.get(id) finds it again.'),
    );
    for (let closer; (closer = closers.pop());) await closer();
  };

  try {
    const { home, namespace, retention } = resolved;
    const server = resolved.address
      ? undefined
      : await (await import('../server')).acquireServer({ home, namespace, retention, onProgress: warn });
    closers.push(() => server?.release());
    const settings = { ...resolved, address: resolved.address ?? server!.address };
    const store = settings.store === undefined ? undefined : await openStore(settings.store, () => ownerOf(client));
    closers.push(() => store?.close());
    const redis = settings.redisUrl
      ? await (await import('../live/redis')).openRedis(settings.redisUrl, cipher, warn)
      : undefined;
    closers.push(() => redis?.close());
    const connection = await dial(settings).catch((error: unknown) => {
      // A worker's connection gives the status only as text.
      const unknown =
        grpcCode(error) === GRPC.unauthenticated || /valid authentication credentials/.test(messageOf(error));
      throw (unknown ? refused : unreachable)(settings.address, error);
    });
    closers.push(() => connection.close());

    const dataConverter: DataConverter = { payloadCodecs: [payloadCodec(cipher)] };
    const client: Client = new Client({ connection, namespace, dataConverter });
    let searchable: Promise<boolean> | undefined = server && Promise.resolve(true);
    const backend: Backend = {
      client,
      settings,
      dataConverter,
      values: new Values(store, cipher),
      cipher,
      redis,
      hasWorker: false,
      closed: controller.signal,
      warn,
      searchable: () =>
        (searchable ??= client.workflow.count(`${STATUS_ATTRIBUTE} = 'none' AND ${OWNER_ATTRIBUTE} = 'none'`).then(
          () => true,
          () => false,
        )),
      call: (request, how) => call(backend, request, how),
      close,
    };
    return backend;
  } catch (error) {
    await close();
    throw error;
  }
}

function refused(address: string, cause: unknown): PerdureError {
  const message = `Temporal at ${address} refused the credentials. Check TEMPORAL_API_KEY and the TLS settings.`;
  return new PerdureError('unreachable', message, { cause });
}

function unreachable(address: string, error: unknown): PerdureError {
  const remedy = 'Check that it is running, or unset TEMPORAL_ADDRESS to use the embedded server.';
  return new PerdureError('unreachable', `Temporal cannot be reached at ${address}. ${remedy} (${messageOf(error)})`, {
    cause: error,
  });
}

/** The gRPC status of an error or of its cause. */
export function grpcCode(error: unknown): number | undefined {
  const { code, cause } = (error ?? {}) as { code?: unknown; cause?: unknown };
  return typeof code === 'number' ? code : cause ? grpcCode(cause) : undefined;
}

async function call<T>(
  backend: Backend,
  request: () => Promise<T>,
  { subject, patient, signal }: CallOptions = {},
): Promise<T> {
  const { address, namespace } = backend.settings;
  const signals = signal ? [backend.closed, signal] : [backend.closed];
  for (let failingSince: number | undefined; ;) {
    const started = Date.now();
    try {
      return await abortable(backend.client, request, signals);
    } catch (error) {
      // A rejection now would only race the signal that is about to end the process.
      if (backend.closed.aborted && backend.exiting?.()) await new Promise(() => undefined);
      for (const { aborted, reason } of signals) if (aborted) throw reason;
      if (isPerdureError(error)) throw error;
      const code = grpcCode(error);
      const { name } = error as Error;
      if (
        name === 'NamespaceNotFoundError' ||
        (code === GRPC.notFound && /^(\d+ \w+: )?namespace .* not found/i.test(messageOf(error)))
      ) {
        throw new PerdureError(
          'invalid_config',
          `Temporal at ${address} has no namespace "${namespace}". Check TEMPORAL_NAMESPACE.`,
        );
      }
      if (name.endsWith('NotFoundError') || code === GRPC.notFound) {
        throw new PerdureError('not_found', `There is no ${subject ?? 'such run'} at ${address}.`, { cause: error });
      }
      if (code === GRPC.denied || code === GRPC.unauthenticated) throw refused(address, error);
      if (code === undefined || !PASSING.includes(code)) throw error;
      // A long poll that had been open for a while was not part of this outage.
      if (failingSince === undefined || Date.now() - started > OUTAGE_MS / 2) failingSince = Date.now();
      if (!patient || Date.now() - failingSince > OUTAGE_MS)
        throw unreachable(address, (error as Error).cause ?? error);
      await sleep(250);
    }
  }
}

async function abortable<T>(client: Client, request: () => Promise<T>, signals: AbortSignal[]): Promise<T> {
  const controller = new AbortController();
  const abort = (): void => controller.abort();
  for (const signal of signals) signal.throwIfAborted();
  const aborted = new Promise<never>((_resolve, reject) => controller.signal.addEventListener('abort', reject));
  for (const signal of signals) signal.addEventListener('abort', abort);
  try {
    return await Promise.race([client.withAbortSignal(controller.signal, request), aborted]);
  } finally {
    for (const signal of signals) signal.removeEventListener('abort', abort);
  }
}
