import { fork, type ChildProcess } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';

const fixtures = join(__dirname, '../fixtures/mcp');
const preload = ['--require', join(fixtures, 'preload.cjs')];
const everything = require.resolve('@modelcontextprotocol/server-everything/dist/index.js');

export function isRunning(pid: number) {
  try {
    return process.kill(pid, 0);
  } catch {
    return false;
  }
}

function stdioServer(name: string, args: string[]) {
  const directory = mkdtempSync(join(tmpdir(), 'perdure-mcp-'));
  const env = { PID_FILE: join(directory, 'pids'), LOG_FILE: join(directory, 'log') };
  for (const file of Object.values(env)) writeFileSync(file, '');
  const lines = (file: string) => readFileSync(file, 'utf8').split('\n').slice(0, -1);
  const pids = () => lines(env.PID_FILE).map(Number);
  const server = {
    /** For `mcp()`. Plain JSON, so it can be handed to a worker in another process. */
    options: { name, command: process.execPath, args: [...preload, ...args], env },
    /** Every process started from these options, oldest first. */
    pids,
    /** Kills the newest process, and waits until it is gone. */
    async kill(this: void) {
      const pid = pids().at(-1)!;
      process.kill(pid, 'SIGKILL');
      while (isRunning(pid)) await sleep(10);
    },
    /** Removes its files. The processes belong to the pool that started them. */
    close: () => rmSync(directory, { recursive: true, force: true }),
  };
  return { server, log: () => lines(env.LOG_FILE).map((line) => JSON.parse(line)) };
}

/** The reference server over stdio. */
export function everythingStdio(name = 'everything') {
  return stdioServer(name, [everything, 'stdio']).server;
}

/** A tool as it is listed (`annotations`, `inputSchema` and so on), and what a call to it does. */
export interface FixtureTool {
  name: string;
  /** The JSON-RPC answer, as `{ result }` or `{ error }`. */
  reply?: object;
  crash?: boolean;
  hang?: boolean;
  stderrBytes?: number;
  /** Starts a process that holds the server's pipes, and writes `left <pid>` to stderr. */
  leaveChild?: boolean;
  /** The tools that the server lists afterwards. */
  becomes?: FixtureTool[];
  [field: string]: unknown;
}

/** A stdio server named `label`, whose tools answer `<label>:<tool name>`. */
export function fixtureServer(label: string, tools: (string | FixtureTool)[]) {
  const listed = tools.map((tool) => (typeof tool === 'string' ? { name: tool } : tool));
  const { server, log } = stdioServer(label, [join(fixtures, 'server.cjs'), JSON.stringify({ label, tools: listed })]);
  /** The parameters of each message with this method that its processes have received. */
  const received = (method = 'tools/call') => log().flatMap((entry) => (entry.method === method ? [entry.params] : []));
  return { ...server, received };
}

/** The reference server over streamable HTTP, on loopback. `restart` keeps the URL and forgets the sessions. */
export async function startEverythingHttp() {
  let child: ChildProcess;
  let port = 0;

  async function start() {
    child = fork(everything, ['streamableHttp'], { execArgv: preload, env: { PORT: String(port) }, stdio: 'ignore' });
    const [bound] = await Promise.race([once(child, 'message'), once(child, 'exit')]);
    if (bound?.address !== '127.0.0.1') throw new Error(`server-everything did not start: ${JSON.stringify(bound)}`);
    port = bound.port;
  }
  async function kill() {
    if (child.exitCode !== null || child.signalCode !== null) return;
    child.kill('SIGKILL');
    await once(child, 'exit');
  }

  await start();
  return { url: `http://127.0.0.1:${port}/mcp`, kill, restart: () => kill().then(start), close: kill };
}
