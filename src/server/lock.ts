import { mkdirSync, renameSync, rmdirSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { PerdureError } from '../agent/errors';
import { claimName, liveClaims } from './processes';

export type OnProgress = (message: string) => void;

const QUIET_MS = 3000;
// Long enough for the owner to install a program on a slow network.
const TIMEOUT_MS = 20 * 60_000;
const TAKEN = ['ENOTEMPTY', 'EEXIST', ...(process.platform === 'win32' ? ['EPERM'] : [])];

/**
 * Takes a lock between processes and returns the function that frees it, or undefined if it is taken.
 *
 * The lock is a folder holding its owner's claim, and a rename onto a folder succeeds only if that is empty. Unlike a
 * lock that expires by age, it is free as soon as its owner dies, and is never taken from one whose event loop is busy.
 */
export function tryLock(path: string): (() => void) | undefined {
  if (liveClaims(path).length > 0) return undefined;
  removeIfEmpty(path);
  const claim = claimName();
  const candidate = `${path}.${claim}`;
  mkdirSync(candidate);
  writeFileSync(join(candidate, claim), '');
  try {
    renameSync(candidate, path);
  } catch (error) {
    rmSync(candidate, { recursive: true });
    if (TAKEN.includes((error as NodeJS.ErrnoException).code ?? '')) return undefined;
    throw error;
  }
  return () => {
    rmSync(join(path, claim), { force: true });
    removeIfEmpty(path);
  };
}

export async function withLock<T>(path: string, action: () => Promise<T>, onProgress?: OnProgress): Promise<T> {
  const start = performance.now();
  let announced = false;
  for (;;) {
    const unlock = tryLock(path);
    if (unlock) return action().finally(unlock);
    const waited = performance.now() - start;
    if (waited > TIMEOUT_MS)
      throw new PerdureError('unreachable', `Process ${liveClaims(path).join()} has not let go of ${path}.`);
    if (waited > QUIET_MS && !announced) {
      announced = true;
      onProgress?.(`Waiting for process ${liveClaims(path).join()}, which holds ${path}`);
    }
    await sleep(announced ? 200 : 15);
  }
}

function removeIfEmpty(path: string): void {
  try {
    rmdirSync(path);
  } catch {
    // It is already gone, or has a new owner.
  }
}
