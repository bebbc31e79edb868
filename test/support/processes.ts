import { type ChildProcess, fork } from 'node:child_process';
import path from 'node:path';

const JITI = path.join(path.dirname(require.resolve('jiti/package.json')), 'lib/jiti-cli.mjs');

export interface WorkerProcess {
  child: ChildProcess;
  pid: number;
  /** True once the worker serves, and false if it ended first. */
  ready: Promise<boolean>;
  /** The signal or the code that it ended with, once all that it sent has arrived. */
  ended: Promise<NodeJS.Signals | number>;
  /** Its standard error so far. */
  log: string;
  kill(signal?: NodeJS.Signals): WorkerProcess['ended'];
}

const running = new Set<WorkerProcess>();

/** Runs a TypeScript program in which `perdure` is the built package. The program calls `announce` once it serves. */
export function spawnWorker(program: string, env: Record<string, string>, settings: object = {}): WorkerProcess {
  const child = fork(JITI, [program], {
    env: { ...process.env, ...env, WORKER_SETTINGS: JSON.stringify(settings) },
    execArgv: [],
    stdio: ['ignore', 'ignore', 'pipe', 'ipc'],
  });
  const ended = new Promise<NodeJS.Signals | number>((resolve) =>
    child.once('close', (code, signal) => resolve(signal ?? code!)),
  );
  const announced = new Promise<boolean>((resolve) => child.on('message', (it) => it === 'ready' && resolve(true)));
  const worker: WorkerProcess = {
    child,
    pid: child.pid!,
    ready: Promise.race([announced, ended.then(() => false)]),
    ended,
    log: '',
    kill(signal = 'SIGKILL') {
      child.kill(signal);
      return ended;
    },
  };
  child.stderr!.setEncoding('utf8').on('data', (text) => (worker.log += text));
  running.add(worker);
  void ended.then(() => running.delete(worker));
  return worker;
}

/** Like `spawnWorker`, and waits until it serves. */
export async function startWorker(...args: Parameters<typeof spawnWorker>) {
  const worker = spawnWorker(...args);
  if (!(await worker.ready)) throw new Error(`The worker ended with ${await worker.ended}: ${worker.log}`);
  return worker;
}

/** Kills every worker that this file's importer has started. */
export async function killWorkers() {
  await Promise.all([...running].map((worker) => worker.kill()));
}

/** In the worker: what `spawnWorker` was given. */
export function workerSettings<Settings>(): Settings {
  return JSON.parse(process.env.WORKER_SETTINGS!);
}

/** In the worker: says that it serves, and sees to it that it does not outlive the test. */
export function announce() {
  if (!process.connected) process.exit(1);
  process.once('disconnect', () => process.exit(1));
  process.send!('ready');
}
