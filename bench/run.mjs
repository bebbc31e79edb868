import { execFileSync, spawnSync } from 'node:child_process';
import { parseArgs } from 'node:util';
import { load, ROOT } from './harness/project.mjs';

const USAGE = `npm run bench -- [compare | scale [case...] | features [feature...]] [options]

  --only a,b        compare: the rows to run
  --contenders a,b  compare: who takes part. features: library, cli
  --repeats N       compare: 5 by default. features: 1
  --full            compare: every contender on every load at every repeat, and 20 heavy runs at once
  --size F          compare, scale: multiplies counts of runs, turns and items, such as 0.1 for a quick look
  --profile         writes a .cpuprofile for each thread of Perdure's processes
  --no-build        uses dist/ as it is
  --help            bench/README.md lists the rows, contenders and cases`;

const { values, positionals } = parseArgs({
  allowPositionals: true,
  options: {
    only: { type: 'string' },
    contenders: { type: 'string' },
    repeats: { type: 'string' },
    size: { type: 'string', default: '1' },
    full: { type: 'boolean' },
    profile: { type: 'boolean' },
    'no-build': { type: 'boolean' },
    help: { type: 'boolean' },
  },
});
const [suite = 'compare', ...names] = positionals;
const options = {
  names: [...names, ...(values.only?.split(',') ?? [])],
  contenders: values.contenders?.split(',') ?? [],
  repeats: Number(values.repeats ?? (suite === 'compare' ? 5 : 1)),
  size: Number(values.size),
  full: values.full,
  profile: values.profile,
};
const valid = ['compare', 'scale', 'features'].includes(suite) && options.size > 0;
if (values.help || !valid || !Number.isInteger(options.repeats) || options.repeats < 1) {
  console.log(USAGE);
  process.exit(values.help ? 0 : 2);
}

if (!values['no-build']) execFileSync(process.execPath, ['scripts/build.mjs'], { cwd: ROOT, stdio: 'inherit' });

// One peer needs Node 22.12, and everyone runs on the same Node.
const [major, minor] = process.versions.node.split('.').map(Number);
if (major < 22 || (major === 22 && minor < 12)) {
  const { ensureProgram } = await import('./harness/servers.mjs');
  const node = await ensureProgram('node', 'nodejs=24', { PATH: import.meta.dirname });
  process.exit(spawnSync(node, [...process.argv.slice(1), '--no-build'], { stdio: 'inherit' }).status ?? 1);
}

load('jiti').createJiti(ROOT)('./test/support/clean-environment.ts');
const { main } = await import(`./${suite}/index.mjs`);
process.exit((await main(options)) ? 0 : 1);
