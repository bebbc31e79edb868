import { type Command, InvalidArgumentError } from 'commander';
import { isDefinition } from '../../agent/definition';
import { checkKeys } from '../../agent/checks';
import { PerdureError } from '../../agent/errors';
import type { App } from '../../client/types';
import { createHandler, type HandlerOptions, listen } from '../../http';
import { withClient } from '../app';
import { stopSignal } from '../exit';
import { type LoadedModule, loadModule } from '../module';
import { note, paint, print, safe } from '../output';

interface Flags {
  port: number;
  host: string;
  allowedHost?: string[];
  allowedOrigin?: string[];
  worker: boolean;
}

const HTTP_KEYS =
  'expose token authorize context basePath allowedHosts allowedOrigins maxBodyBytes operator fallback'.split(' ');

function portOf(text: string): number {
  if (/^\d+$/.test(text) && Number(text) <= 65_535) return Number(text);
  throw new InvalidArgumentError('A port is a whole number from 0 to 65535.');
}

/** A module's `http` export, over a default that exposes the definitions it exports. */
function httpOptionsOf({ exports, options }: LoadedModule): Omit<HandlerOptions, 'app'> {
  const given = (isDefinition(exports.http) ? {} : (exports.http ?? {})) as Partial<HandlerOptions>;
  checkKeys("The module's http export", given, HTTP_KEYS);
  if (given.authorize && !given.expose) {
    const remedy = 'List the agents and workflows that its callers may start.';
    throw new PerdureError('invalid_config', `The module's http export has authorize, so it needs expose. ${remedy}`);
  }
  return { expose: options.definitions, ...given };
}

export function define(command: Command): void {
  const repeated = (value: string, earlier: string[] = []): string[] => [...earlier, value];
  command
    .option('--port <port>', 'the port, or 0 for any free one', portOf, 3000)
    .option('--host <address>', 'the address to listen on', '127.0.0.1')
    .option('--allowed-host <name>', 'a name by which clients reach this server (repeatable)', repeated)
    .option('--allowed-origin <origin>', 'another origin whose pages may call (repeatable)', repeated)
    .option('--no-worker', 'leave the runs to workers elsewhere')
    .action(serve);
}

async function serve(file: string, { port, host, allowedHost = [], allowedOrigin = [], worker }: Flags): Promise<void> {
  const loaded = await loadModule(file);
  const options = httpOptionsOf(loaded);
  const signal = stopSignal();
  const serveUntil = async (app: App, end: Promise<unknown>): Promise<void> => {
    const handler = createHandler({
      ...options,
      app,
      allowedHosts: [...(options.allowedHosts ?? []), ...allowedHost],
      allowedOrigins: [...(options.allowedOrigins ?? []), ...allowedOrigin],
    });
    const listener = await listen(handler, { port, host });
    if (options.token === undefined && !process.env.PERDURE_TOKEN?.trim())
      print(`Token: ${handler.token} (made for this process; set PERDURE_TOKEN to keep one)`);
    const names = options.expose.map(({ name }) => name).join(', ');
    print(`${paint('green', 'Serving', process.stdout)} ${safe(`${names} at ${listener.url}${handler.basePath}`)}`);
    await end.finally(() => {
      note('Stopping once the calls in flight have finished. A second signal stops at once.');
      return listener.close(app.close());
    });
  };

  if (!worker) return withClient((app) => serveUntil(app, signal), loaded.options);
  const { app, stopped } = await (await import('../../worker/launch')).launchWorker(loaded.options);
  await serveUntil(app, Promise.race([signal, stopped])).finally(() => app.close());
}
