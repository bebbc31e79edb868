import { spawnSync } from 'node:child_process';
import { createHash, randomUUID } from 'node:crypto';
import { readdirSync, readFileSync, rmSync } from 'node:fs';
import { join } from 'node:path';

/** One process and no other: the system reuses a pid, but not together with a start time. */
export interface ProcessId {
  pid: number;
  birth: string;
}

let self: ProcessId | undefined;

/** Undefined if no live process has the pid. */
export function identify(pid: number): ProcessId | undefined {
  const started = startTime(pid);
  return started ? { pid, birth: createHash('sha256').update(started).digest().toString('hex', 0, 8) } : undefined;
}

export function isAlive({ pid, birth }: ProcessId): boolean {
  return identify(pid)?.birth === birth;
}

/** A unique file name that says which process made it. Such a file is a claim, which lapses when its process dies. */
export function claimName(): string {
  self ??= identify(process.pid);
  return `${self?.pid}.${self?.birth}.${randomUUID()}`;
}

/** The pid behind each live claim in a folder. Lapsed claims are removed. */
export function liveClaims(folder: string): number[] {
  return (unlessMissing(() => readdirSync(folder)) ?? []).flatMap((name) => {
    const [, pid, birth = ''] = /^(\d+)\.(\w+)\./.exec(name) ?? [];
    if (pid && isAlive({ pid: Number(pid), birth })) return [Number(pid)];
    rmSync(join(folder, name), { force: true });
    return [];
  });
}

/** Undefined where the file, or the process that it describes, is gone. */
export function unlessMissing<T>(action: () => T): T | undefined {
  try {
    return action();
  } catch (error) {
    if (['ENOENT', 'ESRCH'].includes((error as NodeJS.ErrnoException).code ?? '')) return undefined;
    throw error;
  }
}

function startTime(pid: number): string | undefined {
  if (process.platform === 'linux') {
    const stat = unlessMissing(() => readFileSync(`/proc/${pid}/stat`, 'utf8'));
    const fields = stat?.slice(stat.lastIndexOf(')') + 2).split(' ');
    // A killed process stays a zombie until it is reaped, and its other threads may hold its ports a moment longer.
    if (!fields || (fields[0] === 'Z' && Number(fields[17]) <= 1)) return undefined;
    return `${readFileSync('/proc/sys/kernel/random/boot_id', 'utf8')}${fields[19]}`;
  }
  if (process.platform === 'win32')
    return output('powershell', ['-NoProfile', '-Command', `(Get-Process -Id ${pid}).StartTime.ToFileTimeUtc()`]);
  return /^[^Z]\S*\s+(.+)/.exec(output('/bin/ps', ['-o', 'stat=', '-o', 'lstart=', '-p', String(pid)]))?.[1];
}

function output(command: string, parameters: string[]): string {
  const env = { ...process.env, LC_ALL: 'C', TZ: 'UTC' };
  const result = spawnSync(command, parameters, { encoding: 'utf8', env, windowsHide: true });
  if (result.error) throw result.error;
  return result.stdout.trim();
}
