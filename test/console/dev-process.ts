import { spawn } from 'node:child_process';
import { once } from 'node:events';
import path from 'node:path';
import { eventually } from '../support/harness';

const COMMAND = path.join(__dirname, '../../dist/src/cli/main.js');

/** Runs the built `perdure dev` in a folder. */
export async function startDev(cwd: string, module: string, env: Record<string, string> = {}) {
  const child = spawn(process.execPath, [COMMAND, 'dev', module, '--port', '0'], {
    cwd,
    env: { ...process.env, ...env },
  });
  const exited = once(child, 'exit');
  let output = '';
  for (const stream of [child.stdout, child.stderr]) stream.setEncoding('utf8').on('data', (text) => (output += text));
  const [link, url, token] = await eventually(() => {
    if (child.exitCode !== null) throw new Error(output);
    return /(http:\S+)\/#token=(\S+)(?=\n)/.exec(output);
  });
  const api = async (route: string, body?: object): Promise<any> => {
    const headers = { authorization: `Bearer ${token}`, 'content-type': 'application/json' };
    return (
      await fetch(`${url}/api${route}`, { headers, ...(body && { method: 'POST', body: JSON.stringify(body) }) })
    ).json();
  };
  return {
    link,
    url,
    token,
    api,
    output: () => output,
    async stop(signal: NodeJS.Signals = 'SIGTERM') {
      child.kill(signal);
      return (await exited)[0];
    },
  };
}

export type Dev = Awaited<ReturnType<typeof startDev>>;
