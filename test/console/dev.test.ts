import { existsSync, mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { get } from 'node:http';
import { tmpdir } from 'node:os';
import path from 'node:path';
import { serverStatus } from '../../src/server';
import { eventually } from '../support/harness';
import { type Dev, startDev } from './dev-process';

// The tests of this file share one `perdure dev`, and each leaves the project in working order.

const folder = mkdtempSync(path.join(tmpdir(), 'perdure-dev-'));
let dev: Dev;

function write(file: string, text: string) {
  mkdirSync(path.dirname(path.join(folder, file)), { recursive: true });
  writeFileSync(path.join(folder, file), text);
}

const MODULE = `
  import { existsSync, writeFileSync } from 'node:fs';
  import { setTimeout as sleep } from 'node:timers/promises';
  import { workflow } from 'perdure';
  import { word } from './word';
  export const say = workflow({ name: 'say' }).output(() => word);
  export const who = workflow({ name: 'who' }).output(({ context }) => context);
  export const http = { context: () => ({ user: 'Ann' }) };
  export const slow = workflow({ name: 'slow' }).step('work', {
    effect: 'once',
    async run() {
      writeFileSync('began', '');
      while (!existsSync('finish')) await sleep(20);
      return word;
    },
  });
`;

const status = () => dev.api('/dev');
const resultOf = (id: string) => eventually(async () => (await dev.api(`/runs/${id}`)).result);
const said = async () => (await resultOf((await dev.api('/runs', { name: 'say' })).id)).output;

async function reloaded(change: () => unknown) {
  const before = (await status()).workerId;
  change();
  await eventually(async () => {
    const { workerId = before, loading } = await status();
    return workerId !== before && !loading;
  });
}

function broken(pattern: RegExp) {
  return eventually(async () => {
    const { error, loading } = await status();
    return !loading && pattern.test(error ?? '');
  });
}

beforeAll(async () => {
  write('agents.ts', MODULE);
  dev = await startDev(folder, 'agents.ts');
});
afterAll(async () => {
  await dev.stop();
  rmSync(folder, { recursive: true });
});

test('a module that is broken from the start is served once the missing file is written', async () => {
  await broken(/\.\/word/);
  expect((await dev.api('/definitions')).error.code).toBe('no_worker');
  await reloaded(() => write('word.ts', 'export const word: string = "one";'));
  expect(await said()).toBe('one');
  expect(await (await fetch((await status()).temporalUrl)).text()).toMatch(/<html/);
});

test("a run gets the context of the module's http export", async () => {
  expect((await dev.api('/runs', { name: 'who', wait: true })).result.output).toEqual({ user: 'Ann' });
});

test('pages come with a strict policy, and the API wants the token, its own Host and its own Origin', async () => {
  const page = await fetch(dev.url);
  expect(page.headers.get('content-security-policy')).toMatch(/^default-src 'none'; script-src 'self';/);
  expect(await page.text()).not.toContain(dev.token);
  const statusOf = (route: string, headers: Record<string, string>) =>
    new Promise((resolve) => get(dev.url + route, { headers }, (response) => resolve(response.resume().statusCode)));
  const authorization = `Bearer ${dev.token}`;
  for (const route of ['/api/dev', '/api/runs']) {
    expect(await statusOf(route, {})).toBe(401);
    expect(await statusOf(route, { authorization: 'Bearer wrong' })).toBe(401);
    expect(await statusOf(route, { authorization, origin: 'http://other.example' })).toBe(403);
    expect(await statusOf(route, { authorization, host: 'other.example' })).toBe(403);
    expect(await statusOf(route, { authorization, origin: dev.url })).toBe(200);
  }
  expect(await statusOf('/package.json', {})).toBe(404);
  expect((await dev.api('/runs', { name: 'say', input: 'x'.repeat(5_000_000) })).error.code).toBe('too_large');
});

test('a broken edit shows its error and leaves the last version serving, until it is mended', async () => {
  write('deep/part.ts', 'export const word = ;');
  write('word.ts', 'export { word } from "./deep/part";');
  await broken(/part\.ts:1/);
  expect(dev.output()).toContain('part.ts:1');
  expect(await said()).toBe('one');
  await reloaded(() => write('deep/part.ts', 'export const word = "two";'));
  expect((await status()).error).toBeUndefined();
  expect(await said()).toBe('two');
});

test('a call in flight finishes on the old code, while new runs and definitions follow the reload', async () => {
  const { id } = await dev.api('/runs', { name: 'slow' });
  await eventually(() => existsSync(path.join(folder, 'began')));
  await reloaded(() => {
    write('word.ts', 'export const word = "three";');
    write('agents.ts', `${MODULE} export const added = workflow({ name: 'added' }).output(() => 1);`);
  });
  expect((await dev.api('/definitions')).map(({ name }) => name)).toContain('added');
  expect(await said()).toBe('three');
  write('finish', '');
  expect((await resultOf(id)).output).toBe('two');
});

test('native ES modules, JSON files and .env are watched too', async () => {
  write('native.mjs', 'export const first = "a";');
  write('data.json', '{ "second": "b" }');
  const source = `import { first } from './native.mjs'; import data from './data.json';
    export const word = first + data.second + (process.env.THIRD ?? 'c');`;
  await reloaded(() => write('word.ts', source));
  await reloaded(() => write('native.mjs', 'export const first = "A";'));
  await reloaded(() => write('data.json', '{ "second": "B" }'));
  await reloaded(() => write('.env', 'THIRD=C'));
  expect(await said()).toBe('ABC');
});

test('a worker that dies is replaced, on the same server', async () => {
  const { workerId, temporalUrl } = await status();
  await reloaded(() => process.kill(workerId, 'SIGKILL'));
  expect(dev.output()).toContain('ended with SIGKILL');
  expect(await said()).toBe('ABC');
  expect((await status()).temporalUrl).toBe(temporalUrl);
});

test('a signal stops the worker and the server', async () => {
  const { workerId } = await status();
  expect(await dev.stop('SIGINT')).toBe(0);
  expect(() => process.kill(workerId, 0)).toThrow('ESRCH');
  expect((await serverStatus(path.join(folder, '.perdure'))).running).toBe(false);
});
