import { execFileSync, spawn } from 'node:child_process';
import { chmodSync, chownSync, readFileSync, realpathSync } from 'node:fs';
import path from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { own, scratch, startProcess } from './processes.mjs';
import { load } from './project.mjs';
import { eventually } from './workload.mjs';

const { acquireServer, findTemporalCli, serverStatus } = load('./dist/src/server');
const { freePort, HOST, isListening } = load('./dist/src/server/ports');
const { condaInstaller, installProgram, locateProgram } = load('./dist/src/server/programs');

const NOBODY = 65534;

/** A program on PATH, or else from conda-forge. `overrides` changes where it is looked for and kept. */
export async function ensureProgram(binary, specification, overrides = {}) {
  const env = { ...process.env, ...overrides };
  const program = { binary, condaPackage: specification.replace('=', '-') };
  const install = condaInstaller({ binary, condaPackage: specification }, process.env, console.error);
  return locateProgram(program, env) ?? installProgram(program, env, install);
}

async function listen(program, parameters, port, options = {}) {
  const child = spawn(program, parameters.map(String), { stdio: 'ignore', ...options });
  const stop = own(child);
  await eventually(() => {
    if (child.exitCode !== null) throw new Error(`${program} exited with ${child.exitCode}.`);
    return isListening(port);
  });
  return stop;
}

/** The loopback provider. It also points this process, and those that it starts, at itself. */
export async function startProvider() {
  const provider = await startProcess('harness/provider.mjs');
  Object.assign(process.env, { OPENAI_BASE_URL: provider.ready, OPENAI_API_KEY: 'loopback' });
  return provider;
}

/** Perdure's embedded server, on a fresh database. */
export async function startEmbedded() {
  const home = scratch();
  const server = await acquireServer({ home, onProgress: console.error });
  return {
    home,
    address: server.address,
    pid: server.pid,
    stop: () => server.release(),
    addNamespace: async (namespace) => (await acquireServer({ home, namespace })).release(),
    /** Gives a count of the calls that the server has received, by namespace and operation. */
    async requests() {
      // The server publishes its counters once a second.
      await sleep(1200);
      const [, port] = /:(\d+)\/metrics/.exec(readFileSync((await serverStatus(home)).log, 'utf8'));
      const lines = (await (await fetch(`http://${HOST}:${port}/metrics`)).text()).split('\n');
      return (namespace, operation) => {
        const labels = [`namespace="${namespace.replaceAll('-', '_')}"`, `operation="${operation}"`, '"frontend"'];
        return lines
          .filter((line) => line.startsWith('service_requests{') && labels.every((label) => line.includes(label)))
          .reduce((sum, line) => sum + Number(line.split(' ').at(-1)), 0);
      };
    },
  };
}

/** `temporal server start-dev` with its own settings, as the peers' docs start it. */
export async function startDevServer() {
  const port = await freePort();
  const parameters = ['server', 'start-dev', '--headless', '--ip', HOST, '--port', port];
  const stop = await listen(await findTemporalCli({}), parameters, port);
  const address = `${HOST}:${port}`;
  const connection = await load('@temporalio/client').Connection.connect({ address });
  await eventually(() => connection.workflowService.describeNamespace({ namespace: 'default' }).catch(() => false));
  await connection.close();
  return { address, stop: () => stop('SIGKILL') };
}

export async function startPostgres() {
  const folder = scratch();
  // Postgres refuses to run as root, and no other user can read root's cache.
  const user = process.getuid?.() === 0 ? { uid: NOBODY, gid: NOBODY } : undefined;
  const programs = scratch();
  chmodSync(programs, 0o755);
  if (user) chownSync(folder, NOBODY, NOBODY);
  const postgres = realpathSync(await ensureProgram('postgres', 'postgresql', user && { XDG_CACHE_HOME: programs }));
  const options = { ...user, cwd: folder };
  const initdb = path.join(path.dirname(postgres), 'initdb');
  execFileSync(initdb, ['-D', folder, '-U', 'bench', '-A', 'trust', '--no-sync', '--no-locale', '-E', 'UTF8'], options);
  const port = await freePort();
  const stop = await listen(postgres, ['-D', folder, '-h', HOST, '-p', port, '-k', ''], port, options);
  return { url: `postgresql://bench@${HOST}:${port}/bench`, stop: () => stop('SIGINT') };
}

export async function startRedis() {
  const port = await freePort();
  const program = await ensureProgram('redis-server', 'redis-server');
  await listen(program, ['--bind', HOST, '--port', port, '--save', ''], port, { cwd: scratch() });
  return `redis://${HOST}:${port}`;
}
