import { fork } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, mkdtempSync, openSync, readFileSync, rmSync } from 'node:fs';
import { constants, tmpdir } from 'node:os';
import path from 'node:path';
import { BENCH } from './project.mjs';
import { now } from './workload.mjs';

const children = new Set();
const folders = [];

for (const signal of ['SIGINT', 'SIGTERM']) process.on(signal, () => process.exit(128 + constants.signals[signal]));
process.on('exit', () => {
  for (const child of children) child.kill();
  for (const folder of folders) rmSync(folder, { recursive: true, force: true, maxRetries: 10 });
});

/** A folder that is deleted when this process ends. */
export function scratch() {
  folders.push(mkdtempSync(path.join(tmpdir(), 'perdure-bench-')));
  return folders.at(-1);
}

/** Ties a child's life to this process. Gives the way to end it sooner. */
export function own(child) {
  children.add(child);
  const exited = once(child, 'exit').finally(() => children.delete(child));
  return async (signal) => {
    child.kill(signal);
    await exited;
  };
}

/** Forks a module that calls `serve`, and resolves when it has. `profile` is a folder. */
export async function startProcess(file, options = {}, { profile, timeoutMs = 15 * 60_000 } = {}) {
  const log = path.join(scratch(), 'output.log');
  const output = openSync(log, 'w');
  const startedAt = now();
  const child = fork(path.join(BENCH, file), [JSON.stringify(options)], {
    execArgv: profile ? ['--cpu-prof', `--cpu-prof-dir=${profile}`] : [],
    stdio: ['ignore', output, output, 'ipc'],
  });
  const kill = own(child);
  const waiting = new Map();
  const failure = (reason) => new Error(`${file}: ${reason}\n${readFileSync(log, 'utf8').slice(-2000)}`);
  child.on('message', (message) => waiting.get(message.id)?.(message));
  child.on('exit', (code, signal) => waiting.forEach((settle) => settle({ error: `exited with ${code ?? signal}` })));
  child.on('error', ({ message }) => waiting.forEach((settle) => settle({ error: message })));
  const replyTo = (id) =>
    new Promise((resolve, reject) => {
      const timer = setTimeout(() => waiting.get(id)({ error: 'no answer' }), timeoutMs);
      waiting.set(id, ({ value, error }) => {
        clearTimeout(timer);
        waiting.delete(id);
        if (error) reject(failure(error));
        else resolve(value);
      });
    });
  const ready = await replyTo(0);
  let calls = 0;
  const call = (method, argument) => {
    child.send({ id: ++calls, method, argument });
    return replyTo(calls);
  };
  const stop = async () => {
    if (child.connected) await call('close');
    await kill();
  };
  return { ready, readyMs: now() - startedAt, call, stop, kill };
}

export const givenOptions = () => JSON.parse(process.argv[2]);

/** Answers the parent's calls, after telling it `ready`. */
export function serve(methods, ready) {
  process.on('disconnect', () => process.exit());
  process.on('message', async ({ id, method, argument }) => {
    try {
      process.send({ id, value: await methods[method]?.(argument) });
    } catch (error) {
      process.send({ id, error: [error.stack, error.cause?.message].join('\n') });
    }
  });
  process.send({ id: 0, value: ready });
}

/** Another process's CPU time in milliseconds. It is NaN where there is no /proc. */
export function cpuOf(pid) {
  if (!existsSync(`/proc/${pid}/stat`)) return NaN;
  const fields = readFileSync(`/proc/${pid}/stat`, 'utf8').split(') ')[1].split(' ');
  return (Number(fields[11]) + Number(fields[12])) * 10;
}
