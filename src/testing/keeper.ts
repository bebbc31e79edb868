import { rm } from 'node:fs/promises';
import { setTimeout as sleep } from 'node:timers/promises';
import { acquireServer } from '../server';
import { identify, isAlive } from '../server/processes';

// A program: holds the server in `home` for as long as a process lives, and then removes both server and folder.

const POLL_MS = process.platform === 'linux' ? 50 : 500;

async function keep(home: string, pid: number): Promise<void> {
  const owner = identify(pid);
  const server = await acquireServer({ home });
  process.stdout.on('error', () => undefined).write('holding\n');
  while (owner && isAlive(owner)) await sleep(POLL_MS);
  await server.release();
  await rm(home, { recursive: true, force: true });
}

void keep(process.argv[2]!, Number(process.argv[3]));
