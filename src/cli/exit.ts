import { once } from 'node:events';
import { messageOf } from '../agent/errors';
import { loadEnvFile } from './env-file';
import { note, paint, safe } from './output';

/** `failed` is for a run or a check that failed, and `error` for a command that could not do its work. */
export const EXIT = { failed: 1, error: 2, interrupted: 130 };

/** npm passes on a Ctrl-C that the terminal has already sent, and that is not a second signal. */
const ECHO_MS = 300;

/** Reads `.env`, runs a program, prints the message of what it throws, and exits with `process.exitCode`. */
export function runToExit(program: () => Promise<void>): void {
  // A reader such as `head` may leave early.
  for (const stream of [process.stdout, process.stderr]) {
    stream.on('error', (error: NodeJS.ErrnoException) => {
      if (error.code !== 'EPIPE') throw error;
    });
  }
  const stalled = once(process, 'beforeExit').then(() => {
    throw new Error(
      'The command cannot go on: it waits for something that will never happen, such as a top-level await in the module.',
    );
  });
  void Promise.race([loadEnvFile().then(program), stalled])
    .catch((error: unknown) => {
      const detail = process.env.PERDURE_DEBUG ? (error as Error).stack : undefined;
      note(`${paint('red', 'error:')} ${safe(detail ?? messageOf(error))}`);
      process.exitCode = EXIT.error;
    })
    // The user's module may hold a pool or a timer open, so the process would not end by itself.
    .then(() => process.stdout.write('', () => process.stderr.write('', () => process.exit())));
}

/** Resolves at the first SIGINT or SIGTERM, which then does not end the process. A second one does, at once. */
export function stopSignal(): Promise<NodeJS.Signals> {
  return new Promise((resolve) => {
    let first: number | undefined;
    const stop = (signal: NodeJS.Signals): void => {
      first ??= Date.now();
      if (Date.now() - first > ECHO_MS) process.exit(EXIT.interrupted);
      resolve(signal);
    };
    process.on('SIGINT', stop).on('SIGTERM', stop);
  });
}

/** `stopSignal` as an `AbortSignal`. */
export function interruption(): AbortSignal {
  const controller = new AbortController();
  void stopSignal().then(() => controller.abort());
  return controller.signal;
}
