import { mkdirSync, rmSync } from 'node:fs';
import path from 'node:path';
import { COMMAND, useCli } from './support';

const cli = useCli();
const named = (name: string) => `agent({ name: '${name}', model: 'openai:gpt-5' })`;
const IMPORT = "import { agent } from 'perdure';";

test.each([
  [
    'commonjs',
    'a.ts',
    `${IMPORT} const x: number = await 1; export const one = ${named('one')}; export default ${named('two')};`,
  ],
  ['module', 'a.ts', `\ufeff${IMPORT}\r\nexport default [${named('one')}, ${named('two')}];\r\n`],
  ['module', 'a.js', `${IMPORT} await 1; export default { one: ${named('one')}, more: [${named('two')}] };`],
  ['commonjs', 'a.mjs', `${IMPORT} export const all = [${named('one')}, ${named('two')}];`],
  ['commonjs', 'a.js', `const { agent } = require('perdure'); module.exports = [${named('one')}, ${named('two')}];`],
  [
    'module',
    'a.cjs',
    `const { agent } = require('perdure'); exports.one = ${named('one')}; exports.two = ${named('two')};`,
  ],
])('in a %s project, the definitions of %s are found', async (type, file, source) => {
  mkdirSync(path.join(cli.folder, type), { recursive: true });
  cli.write(`${type}/package.json`, JSON.stringify({ type }));
  cli.write(`${type}/${file}`, source);
  const { stdout, stderr } = await cli.run(['graph', `${type}/${file}`]);
  expect(stderr).toBe('');
  expect(stdout.match(/(?<=subgraph \w+\[")\w+/g)?.sort()).toEqual(['one', 'two']);
});

test.each([
  ['a missing file', ['nowhere.ts', 'support'], /There is no file .*nowhere\.ts/],
  ['a syntax error', ['broken.ts', 'support'], /broken\.ts could not be loaded.*broken\.ts:2:/s],
  ['a module with no definitions', ['empty.ts', 'support'], /exports no agent or workflow/],
  ['a name that the module lacks', ['shop.ts', 'suport'], /no agent or workflow "suport"\. It has: .*support/],
  ['malformed JSON', ['shop.ts', 'total', '{prices: [1]}'], /The input is not valid JSON/],
  ['a file of another kind', ['shop.ts', 'support', 'Read', '--file', 'shop.ts'], /--file takes \.png/],
  ['a timeout with no unit', ['shop.ts', 'support', 'Hi', '--timeout', '30'], /needs a unit/],
])('%s is named before anything starts, with no stack trace', async (_title, args, message) => {
  cli.write('broken.ts', 'export const a = 1;\nconst = ;');
  cli.write('empty.ts', 'export const a = 1;');
  const { code, stdout, stderr } = await cli.run(['run', ...args], { env: { TEMPORAL_ADDRESS: 'not an address' } });
  expect({ code, stdout, stderr }).toEqual({ code: 2, stdout: '', stderr: expect.stringMatching(message) });
  expect(stderr).not.toMatch(/^\s+at /m);
});

test('.env is read as editors save it, and never over the environment', async () => {
  cli.write(
    '.env',
    '\ufeffFIRST=one\r\n# note\r\nexport SECOND="two # words"\r\nTHIRD = \'three\' # note\r\nKEPT=file\r\n',
  );
  cli.write(
    'env.ts',
    `export * from './shop'; console.log(['FIRST', 'SECOND', 'THIRD', 'KEPT'].map((name) => process.env[name]).join('|'));`,
  );
  const { stderr } = await cli.run(['graph', 'env.ts'], { env: { KEPT: 'real' } });
  rmSync(path.join(cli.folder, '.env'));
  expect(stderr).toBe('one|two # words|three|real\n');
});

test('--help loads no package but the argument parser', async () => {
  cli.write('report.cjs', "process.on('exit', () => console.error(Object.keys(require.cache).join('\\n')));");
  const { code, stdout, stderr } = await cli.spawnProgram(process.execPath, ['-r', './report.cjs', COMMAND, '--help'])
    .done;
  expect({ code, stdout }).toEqual({ code: 0, stdout: expect.stringContaining('run <module> <name> [input]') });
  expect(new Set(stderr.match(/(?<=node_modules.)[^/\\]+/g))).toEqual(new Set(['commander']));
});
