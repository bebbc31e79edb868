import { execFileSync, execSync } from 'node:child_process';
import { existsSync, statSync } from 'node:fs';
import path from 'node:path';
import { scratch, startProcess } from '../harness/processes.mjs';
import { BENCH, load } from '../harness/project.mjs';
import { choose, folderFor, publish } from '../harness/report.mjs';
import { startEmbedded, startPostgres, startProvider } from '../harness/servers.mjs';
import { inPool, timed } from '../harness/workload.mjs';
import { CONTENDERS } from './contenders.mjs';
import { LIGHT, ROWS } from './rows.mjs';
import { tablesOf } from './tables.mjs';

const LOADS = ['light', 'single', 'heavy'];

function installPeers() {
  const [lock, installed] = ['package-lock.json', 'node_modules/.package-lock.json'].map((file) =>
    path.join(BENCH, file),
  );
  if (existsSync(installed) && statSync(installed).mtimeMs >= statSync(lock).mtimeMs) return;
  const PATH = [path.dirname(process.execPath), process.env.PATH].join(path.delimiter);
  execSync('npm ci --no-audit --no-fund', { cwd: BENCH, stdio: ['ignore', 2, 2], env: { ...process.env, PATH } });
}

/** What the rows work with. `entrants` are the contenders of the row in progress. */
class Bench {
  entrants = [];

  constructor(options, server, provider) {
    Object.assign(this, { options, server, provider });
  }

  scaled(count) {
    return Math.ceil(count * this.options.size);
  }

  async launch(contender, place) {
    const { name, role, options } = contender;
    if (!contender.place) {
      // A namespace each lets the server's counters tell the contenders apart.
      contender.place = { address: this.server.address, namespace: name, store: scratch() };
      if (role !== 'context') await this.server.addNamespace(name);
    }
    if (name === 'dbos') this.postgres ??= await startPostgres();
    const settings = { ...options, ...(place ?? contender.place), databaseUrl: this.postgres?.url };
    const profile = this.options.profile && role === 'perdure' ? folderFor('compare', name) : undefined;
    contender.process = await startProcess('contenders/host.mjs', settings, { profile, timeoutMs: 90_000 });
    contender.warmed = false;
    return contender.process;
  }

  async ready() {
    await inPool(this.entrants, 2, async (contender) => contender.process ?? this.launch(contender));
  }

  async warm() {
    await this.ready();
    for (const contender of this.entrants.filter(({ warmed }) => !warmed)) {
      await contender.process.call('batch', { ...LIGHT, runs: this.scaled(15) });
      contender.warmed = true;
    }
  }

  /** Each repeat gives everyone a turn, and starts with a different contender. */
  async interleave(measure) {
    for (let repeat = 0; repeat < this.options.repeats; repeat++) {
      const first = repeat % this.entrants.length;
      for (const contender of [...this.entrants.slice(first), ...this.entrants.slice(0, first)])
        await measure(contender, repeat);
    }
  }
}

function enter([name, definition]) {
  const samples = {};
  const record = (figures) => Object.entries(figures).forEach(([key, value]) => (samples[key] ??= []).push(value));
  return { name, ...definition, samples, record };
}

export async function main(options) {
  const rows = choose(ROWS, options.names);
  const contenders = choose(CONTENDERS, options.contenders).map(enter);
  if (contenders.some(({ role }) => role !== 'perdure')) installPeers();
  const bench = new Bench(options, await startEmbedded(), await startProvider());
  const everyLoad = options.full || options.contenders.length > 0;
  const failures = [];
  for (const [index, [name, row]] of rows.entries()) {
    const takes = (contender, key) => contender.rows.includes(key) || (everyLoad && LOADS.includes(key));
    bench.entrants = contenders.filter((contender) => takes(contender, name));
    if (bench.entrants.length === 0) continue;
    try {
      const { ms } = await timed(() => row(bench));
      const [, figures] = tablesOf(contenders);
      console.error(`${name}: ${Math.round(ms / 1000)} s${options.names.length === 0 ? `\n${figures}\n` : ''}`);
    } catch (error) {
      failures.push(`**The ${name} row failed:** ${error.message}`);
      console.error(failures.at(-1));
    }
    for (const contender of contenders)
      if (!rows.slice(index + 1).some(([later]) => takes(contender, later))) await contender.process?.stop();
  }
  await bench.postgres?.stop();
  await bench.server.stop();

  const { dependencies } = load('./bench/package.json');
  const versions = ['@temporalio/openai-agents', '@temporalio/ai-sdk', 'ai', '@dbos-inc/dbos-sdk']
    .map((name) => `${name} ${dependencies[name]}`)
    .concat(
      execFileSync(await load('./dist/src/server').findTemporalCli({}), ['--version'])
        .toString()
        .trim(),
    );
  const method = `Repeats: ${options.repeats}. Heavy runs at once: ${bench.scaled(options.full ? 20 : 8)}.`;
  const samples = Object.fromEntries(contenders.map((contender) => [contender.name, contender.samples]));
  publish('compare', options, [...tablesOf(contenders), ...failures, `${method} ${versions.join(', ')}.`], { samples });
  return failures.length === 0;
}
