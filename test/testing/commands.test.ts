import { existsSync, mkdirSync, readFileSync } from 'node:fs';
import path from 'node:path';
import { useCli } from '../cli/support';
import { eventually } from '../support/harness';

const cli = useCli();
const read = (file: string) => readFileSync(path.join(cli.folder, file), 'utf8');

const desk = ({ limit = 100, send = "'sent'", last = 'send' } = {}) => `
  import { workflow } from 'perdure';
  export const desk = workflow({ name: 'desk' })
    .step('order', { effect: 'once', run: () => (console.log('loading'), { total: 30, to: 'ada@example.com' }) })
    .branch('size', ({ order }) => (order.total > ${limit} ? 'large' : 'small'), { small: (flow) => flow, large: (flow) => flow })
    .step('${last}', { effect: 'once', run: () => ${send} });
  export const slow = workflow({ name: 'slow' }).waitFor('go').step('${last}', { effect: 'read', run: () => 1 });`;

test('with only the embedded server, a failed run is exported, replayed, and resumed after a fix', async () => {
  const embedded = { env: { TEMPORAL_ADDRESS: undefined, PERDURE_STORE: undefined } };
  cli.write('broken.ts', desk({ send: "{ throw new Error('Down.'); }" }));
  cli.write('fixed.ts', desk());
  cli.write('changed.ts', desk({ limit: 10 }));
  cli.write('redact.ts', "export const redact = (text: string) => text.replace(/\\w+@example.com/g, '[email]');");
  expect((await cli.run(['run', 'broken.ts', 'desk', '{}', '--id', 'first'], embedded)).code).toBe(1);

  const exported = await cli.run(['export', 'first', '--out', 'saved/first.json', '--redact', 'redact.ts'], embedded);
  expect(exported).toMatchObject({ code: 0, stdout: '' });
  expect(read('saved/first.json')).toMatch(/"to":"\[email]"/);
  expect(await cli.run(['replay', 'fixed.ts', 'saved/first.json'])).toMatchObject({
    code: 0,
    stdout: 'ok      saved/first.json\n',
  });
  expect(await cli.run(['replay', 'changed.ts', 'saved/first.json'])).toMatchObject({
    code: 1,
    stdout: expect.stringMatching(/node "size".*\n +- small\n +\+ large/),
  });
  cli.write('cut.json', read('saved/first.json').slice(0, 500));
  const mixed = await cli.run(['replay', 'fixed.ts', 'cut.json', 'saved/first.json', '--run', 'send', '--json']);
  expect([mixed.code, JSON.parse(mixed.stdout)]).toMatchObject([
    2,
    [
      { error: expect.stringContaining('cut off') },
      { differences: [{ node: 'send', diff: '- threw: Down.\n+ sent' }] },
    ],
  ]);

  const forked = await cli.run(['fork', 'first', '--module', 'fixed.ts'], embedded);
  expect(forked).toMatchObject({ code: 0, stdout: expect.stringContaining('sent') });
  expect(forked.stderr).not.toContain('loading');
}, 120_000);

test('check names the open run that a module would block, and exits non-zero', async () => {
  cli.write('old.ts', desk());
  cli.write('new.ts', desk({ last: 'post' }));
  const running = cli.start(['run', 'old.ts', 'slow', '{}', '--id', 'open']);
  const app = await cli.harness.connect();
  await eventually(async () => (await app.list()).length > 0 && (await app.get('open').status()).nodes.length > 0);
  running.child.kill('SIGKILL');

  expect(await cli.run(['check', 'old.ts'])).toMatchObject({
    code: 0,
    stdout: expect.stringContaining('none of 1 open run'),
  });
  expect(await cli.run(['check', 'new.ts'])).toMatchObject({
    code: 1,
    stdout: expect.stringContaining('open (slow)\n  blocks: The node "send" is gone'),
  });
  expect(JSON.parse((await cli.run(['export', 'open'])).stdout)).toMatchObject({ id: 'open', result: null });
});

test('init makes a project whose module loads, and adds to an existing one without overwriting it', async () => {
  expect((await cli.run(['init', 'My Shop'])).stdout).toContain("cd 'My Shop'");
  expect(JSON.parse(read('My Shop/package.json'))).toMatchObject({
    name: 'my-shop',
    dependencies: { perdure: expect.any(String) },
  });
  expect(existsSync(path.join(cli.folder, 'My Shop/.gitignore'))).toBe(true);
  expect((await cli.run(['graph', 'My Shop/src/definitions.ts', 'refund'])).stdout).toContain('review');

  mkdirSync(path.join(cli.folder, 'own'));
  cli.write(
    'own/package.json',
    '\ufeff{ "name": "own", "scripts": { "dev": "next" }, "devDependencies": { "zod": "4.3.0" } }',
  );
  cli.write('own/tsconfig.json', 'mine');
  expect((await cli.run(['init', 'own'])).code).toBe(0);
  const manifest = JSON.parse(read('own/package.json'));
  expect(manifest).toMatchObject({
    name: 'own',
    scripts: { dev: 'next', test: 'jest' },
    devDependencies: { zod: '4.3.0' },
  });
  expect([manifest.dependencies.zod, read('own/tsconfig.json')]).toEqual([undefined, 'mine']);
});
