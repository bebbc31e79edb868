import { type ChildProcess, spawn } from 'node:child_process';
import { once } from 'node:events';
import { copyFileSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import path from 'node:path';
import { stripVTControlCharacters } from 'node:util';
import { envOf, eventually, useHarness } from '../support/harness';

export const ROOT = path.join(__dirname, '../..');
export const COMMAND = path.join(ROOT, 'dist/src/cli/main.js');

export interface Options {
  /** Standard input. `null` leaves it open. */
  stdin?: string | Buffer | null;
  env?: Record<string, string | undefined>;
}

/** Runs the built command in a folder that holds `shop.ts` and has no packages installed. */
export function useCli() {
  const harness = useHarness();
  const children: ChildProcess[] = [];
  const folder = mkdtempSync(path.join(tmpdir(), 'perdure-cli-'));
  copyFileSync(path.join(__dirname, 'fixtures/shop.ts'), path.join(folder, 'shop.ts'));
  writeFileSync(path.join(folder, 'perdure'), `#!/bin/sh\nexec '${process.execPath}' '${COMMAND}' "$@"\n`, {
    mode: 0o755,
  });

  function spawnProgram(program: string, args: string[], { stdin = '', env }: Options = {}) {
    const child = spawn(program, args, {
      cwd: folder,
      env: {
        ...process.env,
        ...envOf(harness.queue),
        ...harness.provider.env,
        PATH: folder + path.delimiter + process.env.PATH,
        TERM: 'xterm',
        SHELL: '/bin/sh',
        npm_command: undefined,
        ...env,
      },
    });
    children.push(child);
    if (stdin !== null) child.stdin.on('error', () => {}).end(stdin);
    const seen = { stdout: '', stderr: '' };
    for (const name of ['stdout', 'stderr'] as const)
      child[name].setEncoding('utf8').on('data', (text) => (seen[name] += text));
    let closed = false;
    const done = once(child, 'close').then(([code]) => ((closed = true), { code, ...seen }));
    const text = () => stripVTControlCharacters(seen.stdout + seen.stderr);
    const until = async (pattern: RegExp) => {
      await eventually(() => closed || pattern.test(text())).catch(() => {});
      const match = pattern.exec(text());
      if (!match) throw new Error(`${pattern} never appeared in:\n${text()}`);
      return match;
    };
    /** Types once the prompt has appeared. */
    const type = (prompt: RegExp, keys: string) => until(prompt).then(() => child.stdin.write(keys));
    return { child, seen, done, until, type };
  }

  afterEach(() => children.splice(0).forEach((child) => child.kill('SIGKILL')));
  afterAll(() => rmSync(folder, { recursive: true, force: true }));

  const start = (args: string[], options?: Options) => spawnProgram(process.execPath, [COMMAND, ...args], options);
  return {
    harness,
    folder,
    spawnProgram,
    start,
    run: (args: string[], options?: Options) => start(args, options).done,
    shell: (line: string) => spawnProgram('sh', ['-c', line]).done,
    write: (name: string, content: string | Buffer) => writeFileSync(path.join(folder, name), content),
    /** On a pseudo-terminal of 80 by 24. */
    terminal(line: string) {
      const sized = `stty cols 80 rows 24; exec ${line}`;
      const args =
        process.platform === 'linux' ? ['-qefc', sized, '/dev/null'] : ['-q', '/dev/null', 'sh', '-c', sized];
      return spawnProgram('script', args, { stdin: null });
    },
  };
}
