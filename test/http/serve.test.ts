import { type ChildProcess, spawn } from 'node:child_process';
import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import path from 'node:path';
import { envOf, eventually, freshQueue } from '../support/harness';

const file = path.join(process.env.TEST_HOME!, 'served.ts');
const children: ChildProcess[] = [];

beforeAll(() => {
  writeFileSync(
    file,
    `import { workflow } from 'perdure';
     export const greet = workflow({ name: 'greet' }).output(({ context }) => 'Hello, ' + context.user);
     export const held = workflow({ name: 'held' }).waitFor('go');
     export const internal = workflow({ name: 'internal' }).output(() => 1);
     export const http = { expose: [greet, held], context: () => ({ user: 'Ann' }), fallback: () => new Response('A page') };`,
  );
});
afterEach(() => children.splice(0).forEach((child) => child.kill('SIGKILL')));

function serve(flags: string[], env: Record<string, string>, module = file) {
  const main = path.join(__dirname, '../../dist/src/cli/main.js');
  const child = spawn(process.execPath, [main, 'serve', module, ...flags], {
    cwd: path.dirname(file),
    env: { ...process.env, PERDURE_TOKEN: '', ...env },
  });
  children.push(child);
  const served = {
    child,
    output: '',
    exited: once(child, 'close'),
    url: (): Promise<string> => eventually(() => / at (http:\S+)/.exec(served.output)?.[1]),
  };
  for (const stream of [child.stdout, child.stderr]) stream.on('data', (data) => (served.output += data));
  return served;
}

async function start(url: string, token: string, body: object) {
  const headers = { authorization: `Bearer ${token}` };
  const response = await fetch(`${url}/runs`, { method: 'POST', headers, body: JSON.stringify(body) });
  return (await response.json()) as any;
}

test('serve listens on loopback with a token of its own making, and stops with a stream open', async () => {
  const queue = envOf(freshQueue());
  const served = serve(['--port', '0'], queue);
  const front = serve(['--port', '0', '--no-worker'], { ...queue, PERDURE_TOKEN: 'from-the-environment' });
  const url = await served.url();
  const token = /Token: (\S+)/.exec(served.output)![1];
  expect(url).toMatch(/^http:\/\/127\.0\.0\.1:\d+\/api$/);
  expect(await (await fetch(new URL('/', url))).text()).toBe('A page');
  expect((await start(url, 'wrong', { name: 'greet' })).error.code).toBe('unauthorized');
  expect((await start(url, token, { name: 'internal' })).error.code).toBe('not_found');

  const { result } = await start(await front.url(), 'from-the-environment', { name: 'greet', wait: true });
  expect(result.output).toBe('Hello, Ann');
  expect(front.output).not.toContain('from-the-environment');

  const { id } = await start(url, token, { name: 'held' });
  const stream = await fetch(`${url}/runs/${id}/events`, { headers: { authorization: `Bearer ${token}` } });
  const waiting = start(url, token, { name: 'held', wait: true });
  const list = () => fetch(`${url}/runs?name=held`, { headers: { authorization: `Bearer ${token}` } });
  await eventually(async () => ((await (await list()).json()) as any).runs.length === 2);
  served.child.kill('SIGTERM');
  expect(await waiting).toEqual({ id: expect.any(String) });
  expect(await stream.text()).not.toContain('"type":"end"');
  expect(await served.exited).toEqual([0, null]);
});

test('serve refuses a port that is no number', async () => {
  const served = serve(['--port', 'web'], {});
  expect(await served.exited).toEqual([2, null]);
  expect(served.output).toContain('A port is a whole number');
});

test('a module that lets other callers in must say what they may start', async () => {
  const open = path.join(path.dirname(file), 'served-to-all.ts');
  writeFileSync(
    open,
    `export { internal } from './served'; export const http = { authorize: () => ({ owner: 'a' }) };`,
  );
  const served = serve(['--port', '0'], {}, open);
  expect(await served.exited).toEqual([2, null]);
  expect(served.output).toContain('it needs expose');
});
