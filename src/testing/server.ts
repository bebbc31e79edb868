import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { PerdureError } from '../agent/errors';
import { acquireServer } from '../server';
import { identify } from '../server/processes';

// Jest gives each test file a `process` of its own, whose exit listeners never run, and its workers come and go. So
// a small process, the keeper, holds the server until the process that runs the tests has ended.

let address: Promise<string> | undefined;

/** The process behind all the files of this test run. */
function owner(): number {
  return /jest-worker/.test(process.argv[1] ?? '') ? process.ppid : process.pid;
}

/** The address of this test run's Temporal server, which the first caller starts. */
export function testServer(): Promise<string> {
  return (address ??= share());
}

async function share(): Promise<string> {
  const { pid, birth } = identify(owner())!;
  const home = join(tmpdir(), `perdure-test-${pid}-${birth}`);
  const server = await acquireServer({ home, onProgress: (line) => process.stderr.write(`perdure: ${line}\n`) });
  try {
    if (isFirst(home)) await startKeeper(home, pid);
    return server.address;
  } finally {
    await server.release();
  }
}

function isFirst(home: string): boolean {
  try {
    writeFileSync(join(home, 'kept'), '', { flag: 'wx' });
    return true;
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code === 'EEXIST') return false;
    throw error;
  }
}

async function startKeeper(home: string, pid: number): Promise<void> {
  const keeper = spawn(process.execPath, [require.resolve('#test-keeper'), home, String(pid)], {
    detached: true,
    stdio: ['ignore', 'pipe', 'ignore'],
    windowsHide: true,
  });
  const holds = await Promise.race([once(keeper.stdout, 'data').then(Boolean), once(keeper, 'exit').then(() => false)]);
  keeper.stdout.destroy();
  keeper.unref();
  if (!holds) throw new PerdureError('unreachable', `The process that keeps the test server in ${home} has exited.`);
}
