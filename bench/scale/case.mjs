// Runs one case, with a provider and a database of its own.
import { givenOptions, scratch, serve, startProcess } from '../harness/processes.mjs';
import { load } from '../harness/project.mjs';
import { startEmbedded, startProvider } from '../harness/servers.mjs';
import { CASES } from './cases.mjs';

const { name, size, profile } = givenOptions();
const { connect, launch } = load('perdure');
const [provider, server] = await Promise.all([startProvider(), startEmbedded()]);
const place = { address: server.address, store: scratch() };
const closers = [];

async function kept(opening) {
  const opened = await opening;
  closers.push(() => (opened.close ?? opened.stop)());
  return opened;
}

const context = {
  provider,
  place,
  scaled: (count) => Math.ceil(count * size),
  worker: (options) => kept(startProcess('scale/worker.mjs', { ...place, ...options }, { profile })),
  connect: (options) => kept(connect({ ...place, ...options })),
  launch: (options) => kept(launch({ ...place, ...options })),
};

serve({
  run: () => CASES[name](context),
  async close() {
    await Promise.all(closers.map((close) => close()));
    await server.stop();
  },
});
