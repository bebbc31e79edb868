import { readdirSync, readFileSync } from 'node:fs';
import { homedir, hostname, tmpdir } from 'node:os';
import path from 'node:path';
import { replay } from 'perdure/testing';
import { readRecording } from '../../src/recording/format';
import { version } from '../../package.json';
import { Replayer, replayer } from '../../src/recording/replayer';
import { scenarios } from '../histories/scenarios';

const root = path.join(__dirname, '../histories');
const files = readdirSync(root, { recursive: true, encoding: 'utf8' }).filter((file) => file.endsWith('.json'));

async function errorsIn(file: string, using: Replayer) {
  const errors = [];
  for (const execution of (await readRecording(path.join(root, file))).executions)
    errors.push((await using.trace(execution)).error);
  return errors.filter(Boolean);
}

test.each(files)("the history %s replays on today's workflow code", async (file) => {
  expect(await errorsIn(file, replayer)).toEqual([]);
});

test.each(Object.keys(scenarios))('the recording of %s replays with no difference on its definitions', async (name) => {
  const report = await replay(path.join(root, version, `${name}.json`), { definitions: scenarios[name].definitions });
  expect(report).toMatchObject({ ok: true, differences: [], unchecked: [] });
});

test('no recording names a machine or a path on it', () => {
  for (const file of files) {
    const text = readFileSync(path.join(root, file), 'utf8');
    expect(text).not.toMatch(/"identity"|"stackTrace"|node_modules|\d@[\w-]/);
    for (const local of [`@${hostname()}`, `"${homedir()}/`, `${tmpdir()}/`]) expect(text).not.toContain(local);
  }
});

test.each([
  [
    'one more timer before each model call',
    /await \(0, \w+\.admit\)\(run, 'model', stop\);/,
    '$& await run.before(0, () => false);',
    'effects',
  ],
  ["another way to derive a child's id", /\$\{this\.key\}\/\$\{path\}/, '${path}/${this.key}', 'sub-agent'],
])('workflow code with %s fails the guard', async (_change, pattern, replacement, name) => {
  const code = readFileSync(path.join(__dirname, '../../dist/workflow-bundle.js'), 'utf8');
  expect(code).toMatch(pattern);
  const changed = new Replayer({ code: code.replace(pattern, replacement) });
  const errors = await errorsIn(path.join(version, `${name}.json`), changed).finally(() => changed.close());
  expect(errors).toEqual([expect.stringMatching(/nondeterminism/i)]);
});
