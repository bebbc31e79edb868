import { runToExit, stopSignal } from './src/cli/exit';
import { loadModule } from './src/cli/module';
import { note, paint, print, safe } from './src/cli/output';
import { PerdureError } from './src/agent/errors';

/** Serves the definitions that a module exports until SIGTERM or SIGINT, and then lets calls in flight finish. */
export async function serveModule(file: string): Promise<void> {
  const { options, registry } = await loadModule(file);
  const { launchWorker } = await import('./src/worker/launch');
  const signal = stopSignal();
  const { app, stopped } = await launchWorker(options);
  try {
    const { address, namespace, taskQueue } = app.temporal;
    const where = `task queue ${taskQueue}, namespace ${namespace}, Temporal at ${address}`;
    print(`${paint('green', 'Worker ready:', process.stdout)} ${safe(`${registry.names.join(', ')} (${where})`)}`);
    await Promise.race([signal, stopped]);
    note('Stopping once the calls in flight have finished. A second signal stops at once.');
  } finally {
    await app.close();
  }
}

if (require.main === module) {
  runToExit(async () => {
    const [file, ...extra] = process.argv.slice(2);
    if (!file || extra.length > 0) throw new PerdureError('invalid_input', 'Usage: node worker.js <module>');
    await serveModule(file);
  });
}
