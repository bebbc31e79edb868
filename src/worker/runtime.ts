import { DefaultLogger, makeTelemetryFilterString, Runtime } from '@temporalio/worker';
import type { Logger } from 'pino';
import { temporalLogger } from '../telemetry/logs';

/** Sets up Temporal's process-wide runtime, unless the program has done so itself. */
export function installRuntime(log?: Logger): void {
  try {
    Runtime.install({
      logger: new DefaultLogger('WARN', temporalLogger(log)),
      telemetryOptions: {
        logging: { filter: makeTelemetryFilterString({ core: 'ERROR', other: 'ERROR' }), forward: {} },
      },
      // Temporal's own handling would stop the worker and leave the process waiting for a result.
      shutdownSignals: [],
    });
  } catch (error) {
    if ((error as Error).name !== 'IllegalStateError') throw error;
  }
}

const SIGNALS = ['SIGTERM', 'SIGINT'] as const;
const closers = new Set<() => Promise<void>>();
let signalled = false;

/** Whether the process is on its way out, so that a call that this cuts short has nobody to tell. */
export function exiting(): boolean {
  return signalled;
}

async function onSignal(signal: NodeJS.Signals): Promise<void> {
  // With these listeners gone, a second signal ends the process at once.
  listen('off');
  // A program with a listener of its own decides for itself when to close its apps and exit.
  if (process.listenerCount(signal) > 0) return;
  signalled = true;
  await Promise.allSettled([...closers].map((close) => close()));
  process.kill(process.pid, signal);
}

function listen(how: 'prependListener' | 'off'): void {
  for (const signal of SIGNALS) process[how](signal, onSignal);
}

/** Lets calls in flight finish before SIGTERM or SIGINT ends the process. Gives the way to stop doing so. */
export function closeOnSignal(close: () => Promise<void>): () => void {
  if (closers.size === 0) listen('prependListener');
  closers.add(close);
  return () => {
    if (closers.delete(close) && closers.size === 0) listen('off');
  };
}
