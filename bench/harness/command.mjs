import { execFile } from 'node:child_process';
import path from 'node:path';
import { promisify } from 'node:util';
import { own, scratch } from './processes.mjs';
import { load, ROOT } from './project.mjs';

const command = path.join(ROOT, load('./package.json').bin.perdure);
let folder;

/** Runs the built `perdure` command, away from any `.env` file. Gives its output, and throws if it fails. */
export async function perdure(parameters, { env, input = '' } = {}) {
  const options = { cwd: (folder ??= scratch()), env: { ...process.env, ...env }, maxBuffer: Infinity };
  const running = promisify(execFile)(process.execPath, [command, ...parameters.map(String)], options);
  own(running.child);
  running.child.stdin.end(input);
  return (await running).stdout;
}
