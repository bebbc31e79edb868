import { chmodSync, mkdirSync, readdirSync, readFileSync, renameSync, statSync, writeFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { messageOf, PerdureError } from '../agent/errors';
import { type ProcessId, unlessMissing } from './processes';

/** The server that was last started in a home. It may have stopped since. */
export interface ServerState extends ProcessId {
  port: number;
  uiPort?: number;
}

export type Paths = Record<'home' | 'folder' | 'state' | 'lock' | 'holders' | 'database' | 'log', string>;

const STATE_VERSION = 1;

export function pathsOf(home: string): Paths {
  const folder = resolve(home, 'server');
  return {
    home: resolve(home),
    folder,
    state: join(folder, 'state.json'),
    lock: join(folder, 'lock'),
    holders: join(folder, 'holders'),
    database: join(folder, 'temporal.db'),
    log: join(folder, 'temporal.log'),
  };
}

export function prepareHome(paths: Paths): void {
  try {
    mkdirSync(paths.holders, { recursive: true, mode: 0o700 });
    // A folder that holds other things is the user's: it is not ours to close off or hide from git.
    if (readdirSync(paths.home).every((name) => name === 'server' || name === 'store')) {
      chmodSync(paths.home, 0o700);
      writeFileSync(join(paths.home, '.gitignore'), '*\n');
    }
  } catch (cause) {
    throw new PerdureError('invalid_config', `PERDURE_HOME cannot be used: ${messageOf(cause)}`, { cause });
  }
}

export function readState(paths: Paths): ServerState | undefined {
  const text = unlessMissing(() => readFileSync(paths.state, 'utf8'));
  if (!text) return undefined;
  let saved: ServerState & { version: number; folderId: string };
  try {
    saved = JSON.parse(text);
  } catch {
    throw new PerdureError('invalid_config', `${paths.state} is damaged. Stop the server, then delete that file.`);
  }
  if (saved.version !== STATE_VERSION)
    throw new PerdureError(
      'invalid_config',
      `${paths.state} is in format ${saved.version}, and needs a newer Perdure.`,
    );
  // A copy of a project must not adopt the server of the original.
  return saved.folderId === folderId(paths) ? saved : undefined;
}

export function writeState(paths: Paths, state: ServerState): void {
  const text = JSON.stringify({ version: STATE_VERSION, folderId: folderId(paths), ...state });
  writeFileSync(`${paths.state}.tmp`, `${text}\n`);
  renameSync(`${paths.state}.tmp`, paths.state);
}

function folderId(paths: Paths): string {
  const { dev, ino } = statSync(paths.folder, { bigint: true });
  return `${dev}:${ino}`;
}
