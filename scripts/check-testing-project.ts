import assert from 'node:assert/strict';
import { spawnSync } from 'node:child_process';
import { cpSync, mkdirSync, mkdtempSync, readdirSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import path from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import '../test/support/clean-environment';

// On the packed package: the example project, and a project made by `perdure init`, each with its own jest.

const ROOT = path.dirname(__dirname);
const scratch = mkdtempSync(path.join(tmpdir(), 'perdure-testing-project-'));

function run(cwd: string, program: string, args: string[], env = process.env): string {
  console.log(`  ${[path.basename(program), ...args].join(' ')}`);
  const { status, stdout, stderr } = spawnSync(program, args, { cwd, env, encoding: 'utf8', timeout: 900_000 });
  assert.equal(status, 0, `${stdout}\n${stderr}`);
  return stdout + stderr;
}

async function check(project: string, tarball: string, tests: number): Promise<void> {
  run(project, 'npm', ['install', '--no-audit', '--no-fund', tarball]);
  run(project, 'npm', ['run', 'typecheck']);
  for (const flags of [['--maxWorkers=2', '--no-cache'], ['--detectOpenHandles']]) {
    const temporary = mkdtempSync(path.join(scratch, 'tmp-'));
    const output = run(project, 'npm', ['test', '--', ...flags], { ...process.env, TMPDIR: temporary });
    assert.match(output, new RegExp(`Tests: +${tests} passed, ${tests} total`));
    assert.doesNotMatch(output, /open handle|did not exit|failed to exit/, output);
    // The server's folder goes only once the server has stopped.
    const left = (): string[] => readdirSync(temporary).filter((name) => name.startsWith('perdure-'));
    for (let polls = 0; polls < 100 && left().length > 0; polls++) await sleep(100);
    assert.deepEqual(left(), []);
  }
}

async function main(): Promise<void> {
  const packed = path.join(scratch, 'packed');
  mkdirSync(packed);
  run(ROOT, 'npm', ['pack', '--pack-destination', packed]);
  const tarball = path.join(packed, readdirSync(packed)[0]!);

  console.log('The example project');
  const example = path.join(scratch, 'example');
  cpSync(path.join(ROOT, 'examples/testing-project'), example, { recursive: true });
  await check(example, tarball, 4);
  const perdure = path.join(example, 'node_modules/.bin/perdure');
  assert.match(run(example, perdure, ['replay', 'src/support.ts', 'test/recordings/refund.json']), /^ok /);

  console.log('A project from perdure init');
  run(scratch, perdure, ['init', 'fresh']);
  await check(path.join(scratch, 'fresh'), tarball, 2);
  console.log('ok');
}

main()
  .catch((error: Error) => {
    console.error(error.message);
    process.exitCode = 1;
  })
  .finally(() => rmSync(scratch, { recursive: true, force: true }));
