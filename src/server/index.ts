import { existsSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { messageOf, PerdureError } from '../agent/errors';
import { parseRetention } from '../config/settings';
import { killServer, spawnServer, stopServer, untilReady } from './dev-server';
import { type Paths, pathsOf, prepareHome, readState, type ServerState } from './home';
import { type OnProgress, tryLock, withLock } from './lock';
import { prepareNamespace } from './namespace';
import { freePort, HOST, isFree, isListening } from './ports';
import { claimName, isAlive, liveClaims, unlessMissing } from './processes';
import { findTemporalCli } from './temporal-cli';

export { findTemporalCli, type FindOptions, locateTemporalCli } from './temporal-cli';

export interface ServerOptions {
  /** The folder for the database. Everyone who names the same folder shares one server. */
  home: string;
  /** Created if it is missing. Default: `default`. */
  namespace?: string;
  /** How long closed runs are kept, such as `'30d'` or milliseconds. Default: as last set, and a year at first. */
  retention?: string | number;
  /** Serve Temporal's web UI. A server that others are using without it is left alone. Default: false. */
  ui?: boolean;
  /** Told about installs, long waits and restarts. Default: silence. */
  onProgress?: OnProgress;
}

/** A hold on the embedded server, which stays up at one address for as long as anyone has a hold. */
export interface EmbeddedServer {
  readonly address: string;
  /** Undefined if the server runs without Temporal's web UI. */
  readonly uiUrl?: string;
  /** The server's process, which changes if it is restarted. */
  readonly pid: number;
  /** Gives up the hold, and stops the server if that was the last. Safe to call twice. */
  release(): Promise<void>;
}

export interface ServerStatus {
  /** Whether a server is up and listening. `address`, `uiUrl` and `pid` are set only if so. */
  running: boolean;
  address?: string;
  uiUrl?: string;
  pid?: number;
  /** The pid behind each hold. */
  holders: number[];
  database: string;
  databaseBytes: number;
  log: string;
}

const WATCH_INTERVAL_MS = 400;
const RETRY_INTERVAL_MS = 5000;
const START_ATTEMPTS = 3;

const holds = new Set<Hold>();

/** Joins the Temporal server in `home`, starting it if need be. Resolves once runs can start. */
export async function acquireServer(options: ServerOptions): Promise<EmbeddedServer> {
  const retention = options.retention ? parseRetention(options.retention) : undefined;
  const paths = pathsOf(options.home);
  prepareHome(paths);
  const hold = new Hold(paths, options.onProgress);
  const first = await hold.take(options.namespace || 'default', retention, options.ui ?? false);
  return {
    ...endpointsOf(first),
    get pid() {
      return (readState(paths) ?? first).pid;
    },
    release: () => hold.release(),
  };
}

/** What is in `home` now. Starts nothing. */
export async function serverStatus(home: string): Promise<ServerStatus> {
  const paths = pathsOf(home);
  const server = readState(paths);
  const running = server !== undefined && isAlive(server) && (await isListening(server.port));
  const sizeOf = (path: string): number => unlessMissing(() => statSync(path).size) ?? 0;
  return {
    running,
    ...(running && { ...endpointsOf(server), pid: server.pid }),
    holders: liveClaims(paths.holders),
    database: paths.database,
    databaseBytes: sizeOf(paths.database) + sizeOf(`${paths.database}-wal`),
    log: paths.log,
  };
}

function endpointsOf({ port, uiPort }: ServerState): { address: string; uiUrl?: string } {
  return { address: `${HOST}:${port}`, uiUrl: uiPort ? `http://${HOST}:${uiPort}` : undefined };
}

function abandonHolds(): void {
  for (const hold of holds) hold.abandon();
}

/** One claim in the holders folder. The server is started and stopped only under the home's lock. */
class Hold {
  private readonly claim: string;
  private server?: ServerState;
  private timer?: NodeJS.Timeout;
  private released?: Promise<void>;

  constructor(
    private readonly paths: Paths,
    private readonly onProgress?: OnProgress,
  ) {
    this.claim = join(paths.holders, claimName());
  }

  async take(namespace: string, retention: number | undefined, ui: boolean): Promise<ServerState> {
    if (holds.size === 0) process.on('exit', abandonHolds);
    holds.add(this);
    try {
      const server = await this.locked(async () => {
        writeFileSync(this.claim, '');
        for (let attempt = 1; ; attempt++) {
          const started = await this.ensureProcess(ui, liveClaims(this.paths.holders).length > 1);
          const { address } = endpointsOf(started);
          try {
            await untilReady(this.paths, started, () => prepareNamespace(address, namespace, retention));
            return started;
          } catch (error) {
            // It may have lost a race for a port, or been dying when it was found.
            if (isAlive(started) || attempt === START_ATTEMPTS) throw error;
          }
        }
      });
      if (ui && !server.uiPort)
        this.onProgress?.("Temporal's UI is off: another process is using the embedded server without it.");
      this.watch(server.port, WATCH_INTERVAL_MS);
      return server;
    } catch (error) {
      await this.release();
      throw error;
    }
  }

  release(): Promise<void> {
    clearTimeout(this.timer);
    const leave = async (): Promise<void> => {
      const unused = this.leave();
      if (unused) await stopServer(unused);
    };
    this.released ??= (existsSync(this.claim) ? this.locked(leave) : leave()).finally(() => {
      holds.delete(this);
      if (holds.size === 0) process.off('exit', abandonHolds);
    });
    return this.released;
  }

  /** `release` for a process that is exiting and cannot wait. If the lock is busy, the claim lapses by itself. */
  abandon(): void {
    const unlock = existsSync(this.claim) ? tryLock(this.paths.lock) : () => {};
    if (!unlock) return;
    const unused = this.leave();
    if (unused) killServer(unused);
    unlock();
  }

  /** Drops the claim, and returns the server if nobody needs it now. */
  private leave(): ServerState | undefined {
    // With the home deleted, nobody could find this server again.
    if (!existsSync(this.claim)) return this.server;
    rmSync(this.claim);
    return liveClaims(this.paths.holders).length === 0 ? readState(this.paths) : undefined;
  }

  private locked<T>(action: () => Promise<T>): Promise<T> {
    return withLock(this.paths.lock, action, this.onProgress);
  }

  /** `inUse` means that someone has the last server's address, so its ports must not change. */
  private async ensureProcess(ui: boolean, inUse: boolean): Promise<ServerState> {
    const last = readState(this.paths);
    if (last && isAlive(last)) {
      if (inUse || last.uiPort || !ui) return (this.server = last);
      await stopServer(last);
    }
    const cli = await findTemporalCli({ onProgress: this.onProgress });
    const kept = inUse ? last : undefined;
    if (kept && !(await isFree(kept.port)))
      throw new PerdureError('unreachable', `Another program has taken the embedded server's port, ${kept.port}.`);
    const uiPort = kept?.uiPort ?? (ui ? await freePort() : undefined);
    return (this.server = await spawnServer(cli, this.paths, kept?.port ?? (await freePort()), uiPort));
  }

  private watch(port: number, delay: number): void {
    if (this.released) return;
    this.timer = setTimeout(() => {
      this.revive(port).then(
        () => this.watch(port, WATCH_INTERVAL_MS),
        (error: unknown) => {
          this.onProgress?.(`Could not restart the embedded server: ${messageOf(error)}`);
          this.watch(port, RETRY_INTERVAL_MS);
        },
      );
    }, delay).unref();
  }

  private async revive(port: number): Promise<void> {
    if ((await isListening(port)) || !existsSync(this.claim)) return;
    await this.locked(async () => {
      if (this.released) return;
      const before = readState(this.paths);
      const server = await this.ensureProcess(false, true);
      if (server.pid !== before?.pid) this.onProgress?.('The embedded server stopped; restarting it');
      await untilReady(this.paths, server);
    });
  }
}
