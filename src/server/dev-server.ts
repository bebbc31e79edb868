import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { closeSync, openSync, readFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { messageOf, PerdureError } from '../agent/errors';
import { type Paths, type ServerState, writeState } from './home';
import { HOST, isListening } from './ports';
import { identify, isAlive, type ProcessId, unlessMissing } from './processes';
import { DYNAMIC_CONFIG } from './tuning';

const START_TIMEOUT_MS = 60_000;
const STOP_TIMEOUT_MS = 10_000;

/** Starts Temporal's dev server and records it at once, so that it is found even if this process dies meanwhile. */
export async function spawnServer(cli: string, paths: Paths, port: number, uiPort?: number): Promise<ServerState> {
  const parameters = [
    ['server', 'start-dev', '--ip', HOST, '--port', String(port), '--log-level', 'error'],
    ['--db-filename', paths.database, '--sqlite-pragma', 'journal_mode=WAL'],
    uiPort ? ['--ui-port', String(uiPort)] : ['--headless'],
    Object.entries(DYNAMIC_CONFIG).map(([key, value]) => `--dynamic-config-value=${key}=${JSON.stringify(value)}`),
  ].flat();
  const env = Object.fromEntries(Object.entries(process.env).filter(([name]) => !name.startsWith('TEMPORAL_')));
  // Collecting garbage less often saves the server much of its CPU time, for some more memory.
  Object.assign(env, { GOGC: env.GOGC ?? '400', GOMEMLIMIT: env.GOMEMLIMIT ?? '1GiB' });
  const log = openSync(paths.log, 'w', 0o600);
  // Detached, so that Ctrl-C in the terminal leaves it up while workers finish their calls.
  const child = spawn(cli, parameters, { detached: true, stdio: ['ignore', log, log], env, windowsHide: true });
  closeSync(log);
  child.unref();
  if (child.pid === undefined) {
    const [cause] = await once(child, 'error');
    throw new PerdureError('invalid_config', `Could not run the Temporal CLI: ${messageOf(cause)}`, { cause });
  }
  const state = { pid: child.pid, birth: identify(child.pid)?.birth ?? 'exited', port, uiPort };
  try {
    writeState(paths, state);
  } catch (error) {
    killServer(state);
    throw error;
  }
  return state;
}

/** Retries `check` until it stops throwing. Gives up, quoting the server's log, if the server exits or takes too long. */
export async function untilReady(paths: Paths, server: ServerState, check?: () => Promise<void>): Promise<void> {
  const deadline = performance.now() + START_TIMEOUT_MS;
  let problem = 'it is not listening';
  while (performance.now() < deadline) {
    if (!isAlive(server)) {
      problem = 'it exited';
      break;
    }
    try {
      if ((await isListening(server.port)) && (!server.uiPort || (await isListening(server.uiPort))))
        return await check?.();
    } catch (error) {
      if (error instanceof PerdureError) throw error;
      problem = messageOf(error);
    }
    await sleep(10);
  }
  const log = unlessMissing(() => readFileSync(paths.log, 'utf8').trim().slice(-1500)) ?? '';
  throw new PerdureError('unreachable', `The embedded server did not start: ${problem}. From ${paths.log}:\n${log}`);
}

/**
 * Temporal commits whatever it acknowledges, so a kill loses nothing, and an orderly shutdown takes a second or more.
 * The whole group is signalled because the CLI on PATH may be a wrapper script.
 */
export function killServer(server: ProcessId): void {
  if (!isAlive(server)) return;
  unlessMissing(() => process.kill(process.platform === 'win32' ? server.pid : -server.pid, 'SIGKILL'));
}

export async function stopServer(server: ProcessId): Promise<void> {
  killServer(server);
  const deadline = performance.now() + STOP_TIMEOUT_MS;
  while (isAlive(server)) {
    if (performance.now() > deadline)
      throw new PerdureError('unreachable', `The embedded server (process ${server.pid}) did not stop.`);
    await sleep(5);
  }
}
