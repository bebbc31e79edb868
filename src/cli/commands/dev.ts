import { statSync } from 'node:fs';
import path from 'node:path';
import type { Command } from 'commander';
import { PerdureError } from '../../agent/errors';
import { createGate } from '../../http/gate';
import { listen } from '../../http/node';
import { acquireServer, type EmbeddedServer } from '../../server';
import { isFree } from '../../server/ports';
import { createFront } from '../dev/front';
import type { Destination } from '../dev/protocol';
import { Supervisor } from '../dev/supervisor';
import { stopSignal } from '../exit';
import { note, paint, print, safe } from '../output';

const PORT = 4800;

export function define(command: Command): void {
  command
    .option('--port <number>', `the console's port (default: ${PORT}, or any free one if that is taken)`, Number)
    .action(develop);
}

async function develop(module: string, { port }: { port?: number }): Promise<void> {
  if (!statSync(module, { throwIfNoEntry: false })?.isFile())
    throw new PerdureError('not_found', `There is no file ${path.resolve(module)}.`);
  const signal = stopSignal();
  const warn = (message: string): void => note(safe(message));
  const announce = (what: string, text: string): void => print(`${paint('green', what, process.stdout)} ${safe(text)}`);
  const gate = createGate({}, warn);
  // Holds are kept here, so that the server stays up between one worker and the next.
  const servers = new Map<string, Promise<EmbeddedServer>>();
  let temporalUrl: string | undefined;

  const prepare = async ({ address, ...wanted }: Destination): Promise<void> => {
    if (address) return void (temporalUrl = undefined);
    if (!servers.has(wanted.home)) servers.set(wanted.home, acquireServer({ ...wanted, ui: true, onProgress: warn }));
    const { uiUrl } = await servers.get(wanted.home)!.catch((error: unknown) => {
      servers.delete(wanted.home);
      throw error;
    });
    const url = uiUrl && `${uiUrl}/namespaces/${encodeURIComponent(wanted.namespace)}/workflows`;
    if (url && url !== temporalUrl) announce('Temporal UI:', url);
    temporalUrl = url;
  };

  const front = createFront({
    gate,
    status: () => ({ ...supervisor.status, temporalUrl }),
    apiUrl: () => supervisor.apiUrl(),
  });
  const listener = await listen(front, { port: port ?? ((await isFree(PORT)) ? PORT : 0) });
  const supervisor = new Supervisor({
    module,
    token: gate.token,
    prepare,
    onReady: (names) => announce('Worker ready:', names.join(', ')),
    onError(error, stillServing) {
      note(`${paint('red', 'error:')} ${safe(error)}`);
      if (stillServing) note('The last version that loaded is still serving.');
    },
  });
  announce('Console:', `${listener.url}/#token=${encodeURIComponent(gate.token)}`);

  await signal;
  note('Stopping once the calls in flight have finished. A second signal stops at once.');
  await listener.close();
  await supervisor.close();
  await Promise.allSettled([...servers.values()].map(async (server) => (await server).release()));
}
