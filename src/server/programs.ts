import { execFile } from 'node:child_process';
import { existsSync, mkdirSync, rmSync, writeFileSync } from 'node:fs';
import { homedir } from 'node:os';
import { delimiter, join, resolve } from 'node:path';
import { promisify } from 'node:util';
import which from 'which';
import { PerdureError } from '../agent/errors';
import { type OnProgress, withLock } from './lock';

export type Environment = Record<string, string | undefined>;

export interface Program {
  binary: string;
  condaPackage: string;
}

/** Puts the program in `prefix`, or in its `bin` folder. */
export type Installer = (prefix: string) => Promise<void>;

export const INSTALL_TIMEOUT_MS = 9 * 60_000;
// A conda prefix cannot be moved into place, so this file marks an install as whole.
const MARKER = '.installed';

/** The program on PATH, or else in the cache. Installs nothing. */
export function locateProgram(program: Program, env: Environment): string | undefined {
  const prefix = prefixOf(program, env);
  return onPath(program.binary, env.PATH) ?? (existsSync(join(prefix, MARKER)) ? inPrefix(program, prefix) : undefined);
}

/** Installs a program into the cache, once however many processes ask. */
export async function installProgram(
  program: Program,
  env: Environment,
  install: Installer,
  onProgress?: OnProgress,
): Promise<string> {
  const prefix = prefixOf(program, env);
  mkdirSync(cacheFolder(env), { recursive: true });
  return withLock(
    `${prefix}.lock`,
    async () => {
      const found = locateProgram(program, env);
      if (found) return found;
      rmSync(prefix, { recursive: true, force: true });
      await install(prefix);
      const path = inPrefix(program, prefix);
      if (!path) throw new PerdureError('invalid_config', `The install has no program named ${program.binary}.`);
      writeFileSync(join(prefix, MARKER), '');
      onProgress?.(`Installed ${path}`);
      return path;
    },
    onProgress,
  );
}

export function condaInstaller({ condaPackage }: Program, env: Environment, onProgress?: OnProgress): Installer {
  return async (prefix) => {
    const client = ['micromamba', 'mamba', 'conda'].map((name) => onPath(name, env.PATH)).find(Boolean);
    if (!client) throw new PerdureError('invalid_config', 'None of micromamba, mamba and conda is on PATH.');
    onProgress?.(`Installing ${condaPackage} from conda-forge (first use only)`);
    const parameters = ['create', '-y', '-q', '-p', prefix, '--override-channels', '-c', 'conda-forge', condaPackage];
    await promisify(execFile)(client, parameters, { env, timeout: INSTALL_TIMEOUT_MS });
  };
}

function cacheFolder(env: Environment): string {
  const standard = env.LOCALAPPDATA || join(homedir(), process.platform === 'darwin' ? 'Library/Caches' : '.cache');
  return resolve(env.XDG_CACHE_HOME || standard, 'perdure');
}

function prefixOf(program: Program, env: Environment): string {
  return join(cacheFolder(env), program.condaPackage);
}

function inPrefix(program: Program, prefix: string): string | undefined {
  return onPath(program.binary, [join(prefix, 'bin'), join(prefix, 'Library', 'bin'), prefix].join(delimiter));
}

function onPath(binary: string, path: string | undefined): string | undefined {
  const found = which.sync(binary, { path, nothrow: true });
  return found ? resolve(found) : undefined;
}
