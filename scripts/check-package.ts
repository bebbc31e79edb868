import assert from 'node:assert/strict';
import { execFile } from 'node:child_process';
import { mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import path from 'node:path';
import { pathToFileURL } from 'node:url';
import { promisify } from 'node:util';
import '../test/support/clean-environment';
import { startLoopbackProvider } from '../test/support/loopback-provider';

// Installs the package in empty folders, from a tarball and from the last commit, and uses it as a new user would.

const ROOT = path.dirname(__dirname);
const TSC = path.join(ROOT, 'node_modules/typescript/bin/tsc');
const ANSWER = 'Order 7 is refunded.';
const ENTRY_POINTS = ['perdure', 'perdure/testing', 'perdure/http', 'perdure/workflow'];
const manifest = JSON.parse(readFileSync(path.join(ROOT, 'package.json'), 'utf8')) as { version: string };

const FILES = {
  'package.json': '{ "private": true }',
  'example.mts': /^```ts\r?\n(.*?)^```/ms.exec(readFileSync(path.join(ROOT, 'README.md'), 'utf8'))![1]!,
  'entry-points.mjs': `
    import assert from 'node:assert/strict';
    import { createRequire } from 'node:module';
    for (const name of ${JSON.stringify(ENTRY_POINTS)}) {
      const [imported, required] = [await import(name), createRequire(import.meta.url)(name)];
      const named = Object.keys(required);
      assert.ok(named.length > 0, name + ' exports nothing');
      for (const key of named) assert.equal(imported[key], required[key], name + ' ' + key);
    }`,
  'client.cjs': `
    const assert = require('node:assert/strict');
    const loaded = (name) => Object.keys(require.cache).some((file) => new RegExp('@temporalio.' + name).test(file));
    require('perdure').connect().then(async (app) => {
      // Temporal's listing lags behind history.
      let run;
      for (let polls = 0; polls < 600 && !([run] = await app.list()).length; polls++)
        await require('node:timers/promises').setTimeout(100);
      console.log((await app.get(run.id).result()).output);
      await app.close();
      assert.ok(loaded('client'));
      assert.ok(!loaded('worker') && !loaded('core-bridge'), 'connect() loaded the worker');
    });`,
  'types.ts': `
    ${ENTRY_POINTS.map((name, index) => `export * as entry${index} from '${name}';`).join('\n')}
    import { agent, type App, tool, workflow } from 'perdure';
    import { z } from 'zod';
    const counter = agent({ name: 'counter', model: 'openai:gpt-5', output: z.object({ count: z.number() }) });
    export const pay = tool({ name: 'pay', description: '', input: z.object({}), effect: 'once', run: () => 1 });
    export const flow = workflow({ name: 'flow', input: z.array(z.number()) })
      .agent('counted', counter, () => 'Count')
      .map('each', ({ input }) => input, (item) => item.tool('paid', pay, () => ({})), { errors: 'collect' })
      .loop('rounds', () => 0, (round) => round.output(({ state }) => state + 1), { max: 2 })
      .sleep('nap', ({ rounds }) => rounds);
    // @ts-expect-error
    export const late = () => workflow({ name: 'late', timeout: 'banana' });
    export async function count(app: App): Promise<number> {
      const result = await app.run(counter, 'Count');
      if (!result.success) return 0;
      const typed: 0 extends 1 & typeof result.output.count ? never : number = result.output.count;
      return typed;
    }`,
  'agents.ts': `
    import { agent } from 'perdure';
    export const greeter = agent({ name: 'greeter', model: 'openai:gpt-5' });`,
};

async function run(cwd: string, program: string, ...args: string[]): Promise<string> {
  try {
    return (await promisify(execFile)(program, args, { cwd, timeout: 900_000 })).stdout;
  } catch (error) {
    const { message, stdout } = error as Error & { stdout: string };
    throw new Error(`${message}\n${stdout}`);
  }
}

async function step(title: string, action: () => Promise<unknown>): Promise<void> {
  process.stdout.write(`  ${title} ... `);
  await action();
  console.log('ok');
}

async function check(folder: string, source: string, toolResults: string[]): Promise<void> {
  const node = (...args: string[]): Promise<string> => run(folder, process.execPath, ...args);
  const perdure = (...args: string[]): Promise<string> =>
    run(folder, path.join(folder, 'node_modules/.bin/perdure'), ...args);
  const compile = (...args: string[]): Promise<string> =>
    node(
      TSC,
      '--strict',
      '--skipLibCheck',
      '--declaration',
      '--target',
      'es2022',
      '--types',
      'node',
      ...args,
      'example.mts',
      'types.ts',
    );

  mkdirSync(folder);
  for (const [name, text] of Object.entries(FILES)) writeFileSync(path.join(folder, name), text);
  await step('npm install', () => run(folder, 'npm', 'install', '--no-audit', '--no-fund', source, '@types/node@20'));
  await step('types, bundler', () => compile('--module', 'preserve', '--moduleResolution', 'bundler', '--noEmit'));
  await step('types, nodenext', () => compile('--module', 'nodenext'));
  await step("the README's first example", async () => {
    toolResults.length = 0;
    assert.ok((await node('example.mjs')).includes(ANSWER), 'It did not print the answer.');
    assert.deepEqual(toolResults, ['succeeded']);
  });
  await step('every entry point, by import and by require', () => node('entry-points.mjs'));
  await step('connect() without the worker', async () => assert.equal(await node('client.cjs'), `${ANSWER}\n`));
  await step('the perdure command', async () => {
    assert.equal(await perdure('--version'), `${manifest.version}\n`);
    assert.equal(await perdure('run', 'agents.ts', 'greeter', 'Hello'), `${ANSWER}\n`);
  });
}

async function main(): Promise<void> {
  const scratch = mkdtempSync(path.join(tmpdir(), 'perdure-package-'));
  const toolResults: string[] = [];
  const provider = await startLoopbackProvider((request) => {
    toolResults.push(...request.toolResults.map(({ isError, text }) => (isError ? text : 'succeeded')));
    return request.turn === 0 && request.tools.includes('refund')
      ? { calls: [{ name: 'refund', input: { orderId: '7' } }] }
      : ANSWER;
  });
  Object.assign(process.env, provider.env);
  try {
    console.log(`From npm pack, on Node ${process.versions.node}`);
    await step('npm pack', () => run(ROOT, 'npm', 'pack', '--pack-destination', scratch));
    await check(path.join(scratch, 'tarball'), path.join(scratch, readdirSync(scratch)[0]!), toolResults);
    console.log('From a git URL');
    const commit = (await run(ROOT, 'git', 'rev-parse', 'HEAD')).trim();
    await check(path.join(scratch, 'git'), `git+${pathToFileURL(ROOT).href}#${commit}`, toolResults);
  } finally {
    await provider.close();
    rmSync(scratch, { recursive: true, force: true });
  }
}

main().catch((error: Error) => {
  console.error(`failed\n${error.message}`);
  process.exitCode = 1;
});
