import { type ChildProcess, spawn } from 'node:child_process';
import { once } from 'node:events';
import * as fs from 'node:fs';
import { createServer } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { setTimeout as sleep } from 'node:timers/promises';
import { Client, Connection } from '@temporalio/client';
import {
  acquireServer,
  type EmbeddedServer,
  findTemporalCli,
  type ServerOptions,
  serverStatus,
} from '../../src/server';
import { identify } from '../../src/server/processes';

let root: string;
let home: string;
const held: EmbeddedServer[] = [];
const children: ChildProcess[] = [];
const connections: Connection[] = [];

beforeAll(() => findTemporalCli(), 600_000);
beforeEach(() => {
  root = fs.mkdtempSync(join(tmpdir(), 'perdure server '));
  home = join(root, '.perdure');
});
afterEach(async () => {
  // A holder that is still dying would keep the server up.
  for (const child of children.splice(0)) if (child.kill('SIGKILL')) await once(child, 'exit');
  for (const connection of connections.splice(0)) await connection.close();
  for (const server of held.splice(0)) await server.release();
  if ((await serverStatus(home)).running) await (await acquireServer({ home })).release();
  fs.rmSync(root, { recursive: true });
});

async function acquire(options: Partial<ServerOptions> = {}) {
  const server = await acquireServer({ home, ...options });
  held.push(server);
  return server;
}

async function holder(mode = 'release') {
  const child = spawn(process.execPath, [join(__dirname, 'holder.cjs'), home, mode], {
    detached: true,
    env: process.env,
    stdio: ['pipe', 'pipe', 'inherit'],
  });
  children.push(child);
  const exited = once(child, 'exit');
  const lines = createInterface(child.stdout)[Symbol.asyncIterator]();
  const next = async () => JSON.parse((await lines.next()).value);
  const { address, pid } = await next();
  const end = async (signal?: 'SIGKILL') => {
    if (signal) child.kill(signal);
    else child.stdin.end();
    return (await exited)[0];
  };
  return { child, address, pid, next, end };
}

async function clientOf({ address }: { address: string }, namespace = 'default') {
  const connection = await Connection.connect({ address });
  connections.push(connection);
  return new Client({ connection, namespace });
}

const start = (client: Client, workflowId: string) =>
  client.workflow.start('any', { workflowId, taskQueue: 'none', searchAttributes: { PerdureStatus: ['waiting'] } });

async function retentionDays(server: EmbeddedServer, namespace = 'default') {
  const { config } = await (await clientOf(server)).workflowService.describeNamespace({ namespace });
  return Number(config?.workflowExecutionRetentionTtl?.seconds) / 86_400;
}

async function until(condition: () => unknown) {
  for (let tries = 0; !(await condition()); tries++) {
    if (tries > 600) throw new Error(`Never true: ${String(condition)}`);
    await sleep(50);
  }
}

const statePath = () => join(home, 'server', 'state.json');

test('a new server takes PerdureStatus at once, keeps runs for a year, and has them after a restart', async () => {
  const first = await acquire();
  await start(await clientOf(first), 'kept');
  expect(first).toMatchObject({ address: expect.stringMatching(/^127\.0\.0\.1:\d+$/), uiUrl: undefined });
  expect(await retentionDays(first)).toBe(365);
  expect(fs.statSync(home).mode & 0o777).toBe(0o700);
  expect(fs.readFileSync(join(home, '.gitignore'), 'utf8')).toBe('*\n');
  await first.release();
  expect(identify(first.pid)).toBeUndefined();

  const client = await clientOf(await acquire());
  await until(async () => (await client.workflow.count("PerdureStatus = 'waiting'")).count === 1);
  expect((await client.workflow.getHandle('kept').describe()).status.name).toBe('RUNNING');
});

test('a retention stays until another is given, and a new namespace is set up on a running server', async () => {
  await acquire({ retention: '30d' });
  expect(await retentionDays(await acquire())).toBe(30);
  expect(await retentionDays(await acquire({ retention: '2d' }))).toBe(2);
  const other = await acquire({ namespace: 'other' });
  await start(await clientOf(other, 'other'), 'run');
  expect(await retentionDays(other, 'other')).toBe(365);
});

test('two apps in one process share a server, and releasing one twice leaves the other its hold', async () => {
  const [first, second] = await Promise.all([acquire(), acquire()]);
  expect(first.address).toBe(second.address);
  await first.release();
  await first.release();
  expect(await serverStatus(home)).toMatchObject({ running: true, pid: second.pid, holders: [process.pid] });
  await second.release();
  expect(await serverStatus(home)).toMatchObject({ running: false, holders: [] });
});

test('racing processes start one server, and the last to leave stops it', async () => {
  const holders = await Promise.all([holder(), holder(), holder(), holder()]);
  expect(new Set(holders.map(({ pid, address }) => `${pid} ${address}`)).size).toBe(1);
  for (const each of holders) {
    expect(await serverStatus(home)).toMatchObject({ running: true, pid: each.pid });
    expect(await each.end()).toBe(0);
  }
  expect(identify(holders[0].pid)).toBeUndefined();
});

test('a server left by a killed process is reused, and stopped by the last release', async () => {
  const killed = await holder();
  await killed.end('SIGKILL');
  const server = await acquire();
  expect(server.pid).toBe(killed.pid);
  await server.release();
  expect(identify(killed.pid)).toBeUndefined();
});

test('a process that never releases still exits, and takes its server with it', async () => {
  const forgetful = await holder('forget');
  expect(await forgetful.end()).toBe(0);
  await until(() => !identify(forgetful.pid));
});

test('Ctrl-C, which signals the whole process group, leaves the server up', async () => {
  const interrupted = await holder();
  process.kill(-interrupted.child.pid!, 'SIGINT');
  expect(await interrupted.next()).toBe('interrupted');
  await sleep(2500);
  expect(await serverStatus(home)).toMatchObject({ running: true, pid: interrupted.pid });
});

test('a killed server comes back on its port with its runs, and open connections recover', async () => {
  const [server] = await Promise.all([acquire(), holder()]);
  const run = await start(await clientOf(server), 'survivor');
  for (let kills = 0; kills < 2; kills++) {
    const { pid } = server;
    process.kill(pid, 'SIGKILL');
    await until(async () => server.pid !== pid && (await serverStatus(home)).running);
    expect((await run.describe()).status.name).toBe('RUNNING');
  }
  expect((await serverStatus(home)).address).toBe(server.address);
});

test('a recorded pid that now belongs to another program is never signalled, nor its old port used', async () => {
  await (await acquire()).release();
  const bystander = spawn(process.execPath, ['-e', 'setInterval(() => {}, 1000)'], { detached: true });
  children.push(bystander);
  const state = JSON.parse(fs.readFileSync(statePath(), 'utf8'));
  const squatter = createServer().listen(state.port, '127.0.0.1').unref();
  fs.writeFileSync(statePath(), JSON.stringify({ ...state, pid: bystander.pid }));
  fs.writeFileSync(join(home, 'server', 'holders', `${bystander.pid}.0000.stale`), '');
  fs.mkdirSync(join(home, 'server', 'lock'));
  fs.writeFileSync(join(home, 'server', 'lock', `${bystander.pid}.0000.stale`), '');

  const server = await acquire({ ui: true });
  await server.release();
  squatter.close();
  expect(identify(server.pid)).toBeUndefined();
  expect(identify(bystander.pid!)).toBeDefined();
});

test('the UI is served when asked for, unless others are using the server without it', async () => {
  const plain = await holder();
  const onProgress = jest.fn();
  const joined = await acquire({ ui: true, onProgress });
  expect(joined.uiUrl).toBeUndefined();
  expect(onProgress).toHaveBeenCalledWith(expect.stringContaining('UI is off'));
  await joined.release();
  await plain.end('SIGKILL');
  expect((await fetch((await acquire({ ui: true })).uiUrl!)).status).toBe(200);
});

test('a copy of a home gets a server of its own, and deleting a home does not leak its server', async () => {
  const original = await acquire();
  const copy = join(root, 'copy');
  fs.mkdirSync(join(copy, 'server'), { recursive: true });
  fs.copyFileSync(statePath(), join(copy, 'server', 'state.json'));
  const server = await acquire({ home: copy });
  const { pid } = server;
  expect(pid).not.toBe(original.pid);
  fs.rmSync(copy, { recursive: true });
  await server.release();
  expect(identify(pid)).toBeUndefined();
});

test("a home that holds the user's files is not hidden from git", async () => {
  fs.mkdirSync(home);
  fs.writeFileSync(join(home, 'notes.txt'), '');
  await acquire();
  expect(fs.readdirSync(home).sort()).toEqual(['notes.txt', 'server']);
});

test('a damaged database gives an error that quotes the server, and leaves no hold', async () => {
  fs.mkdirSync(join(home, 'server'), { recursive: true });
  fs.writeFileSync(join(home, 'server', 'temporal.db'), 'not SQLite'.repeat(1000));
  await expect(acquire()).rejects.toThrow(/did not start[^]*not a database/);
  expect(await serverStatus(home)).toMatchObject({ running: false, holders: [] });
});

test('a state file from a later version is refused', async () => {
  fs.mkdirSync(join(home, 'server'), { recursive: true });
  fs.writeFileSync(statePath(), '{"version":2}');
  await expect(acquire()).rejects.toThrow('needs a newer Perdure');
  fs.rmSync(statePath());
});
