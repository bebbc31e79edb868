import { once } from 'node:events';
import { Session } from 'node:inspector';
import path from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { messageOf } from '../../agent/errors';
import { resolveSettings } from '../../config/settings';
import type { HandlerOptions } from '../../http';
import { runToExit } from '../exit';
import { type LoadedModule, loadModule } from '../module';
import type { Go, Report } from './protocol';

// One version of the user's module, with its worker and its API. `perdure dev` itself runs none of the user's code.

const PERDURE = path.resolve(__dirname, '../../..') + path.sep;
const sources = new Set<string>();

function report(message: Report): Promise<unknown> {
  return new Promise((resolve) => process.send!(message, resolve));
}

function noteSource(location: string): void {
  const file = location.startsWith('file:') ? fileURLToPath(location) : location;
  const foreign = !path.isAbsolute(file) || file.startsWith(PERDURE) || file.split(path.sep).includes('node_modules');
  if (foreign || sources.has(file)) return;
  sources.add(file);
  void report({ type: 'file', path: file });
}

/** Only the engine sees every script: transpiled, CommonJS or native ESM, and imported now or later by a tool. */
function traceSources(): void {
  const session = new Session();
  session.connect();
  session.on('Debugger.scriptParsed', ({ params }) => noteSource(params.url));
  session.on('Debugger.scriptFailedToParse', ({ params }) => noteSource(params.url));
  session.post('Debugger.enable');
  session.post('Debugger.setSkipAllPauses', { skip: true });
}

/** An error's message, and the places in the user's code that led to it. */
function fail(error: unknown): Promise<unknown> {
  const message = messageOf(error);
  // A file that could not be transpiled never reached the engine.
  for (const [, file] of message.matchAll(/^ *(\S.*):\d+:\d+$/gm)) noteSource(file!);
  const { stack = '' } = Object((error as Error | undefined)?.cause ?? error) as Partial<Error>;
  const frames = stack
    .split('\n')
    .filter((line) => /^ +at /.test(line) && [...sources].some((file) => line.includes(file)));
  return report({ type: 'failed', error: [message, ...frames].join('\n') });
}

async function serve(
  { exports, options, registry }: LoadedModule,
  { token }: Go,
  stop: Promise<unknown>,
): Promise<void> {
  const [{ launchWorker }, { createHandler, listen }] = await Promise.all([
    import('../../worker/launch'),
    import('../../http'),
  ]);
  const { app, worker, stopped } = await launchWorker(options, { passing: true });
  try {
    const { context } = (exports.http ?? {}) as Partial<HandlerOptions>;
    const handler = createHandler({ app, expose: registry.definitions, token, context, operator: true });
    const requests = new Set<Promise<Response>>();
    const tracked = (request: Request): Promise<Response> => {
      const response = handler(request).finally(() => requests.delete(response));
      requests.add(response);
      return response;
    };
    const listener = await listen(Object.assign(tracked, handler), { port: 0 });
    await report({ type: 'ready', url: listener.url, names: registry.names });
    await Promise.race([stop, stopped]);
    // Streams stay open meanwhile, so that the text of a call in flight goes on arriving.
    worker.shutdown();
    await stopped;
    await Promise.allSettled(requests);
    await listener.close();
    // Streams hear of their closed sockets a turn later. Until then, closing the app would look like a fault to them.
    await sleep(0);
  } finally {
    await app.close();
  }
}

runToExit(async () => {
  let serving = false;
  const stop = once(process, 'disconnect').then(() => serving || process.exit());
  // Ctrl-C reaches the whole process group. The parent decides when this process stops.
  for (const signal of ['SIGINT', 'SIGTERM']) process.on(signal, () => undefined);
  process.on(
    'uncaughtExceptionMonitor',
    (error) => process.listenerCount('uncaughtException') === 0 && void fail(error),
  );
  traceSources();
  try {
    // JSON files are not scripts.
    const loaded = await loadModule(process.argv[2]!).finally(() => Object.keys(require.cache).forEach(noteSource));
    const { address, home, namespace, retention } = resolveSettings(loaded.options);
    const go = once(process, 'message') as Promise<[Go]>;
    void report({ type: 'loaded', destination: { address, home, namespace, retention } });
    const [message] = await go;
    serving = true;
    await serve(loaded, message, stop);
  } catch (error) {
    await fail(error);
  }
});
