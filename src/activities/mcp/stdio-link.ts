import type { ChildProcess } from 'node:child_process';
import type { Readable } from 'node:stream';
import { StdioClientTransport } from '@modelcontextprotocol/client/stdio';
import type { McpStdioOptions } from '../../agent/mcp';
import { withoutUndefined, type Link } from './link';

const STDERR_KEPT = 16_384;
const LAST_OUTPUT_WAIT_MS = 200;

export function stdioLink({ command, args, env, cwd }: McpStdioOptions): Link {
  let stderr = '';
  let ending: string | undefined;
  let exited: Promise<void> | undefined;

  class WatchedTransport extends StdioClientTransport {
    override start(): Promise<void> {
      const started = super.start();
      // The client waits for the pipes to close, which never happens while a process that the server started holds
      // them. It offers no other way to see the server itself exit.
      const child = Reflect.get(this, '_process') as ChildProcess | undefined;
      if (child?.pid !== undefined) exited = watch(child);
      return started;
    }
  }

  function watch(child: ChildProcess): Promise<void> {
    return new Promise((resolve) => {
      child.once('exit', (code, signal) => {
        ending = signal ? `It was ended by ${signal}.` : `It exited with code ${code}.`;
        setTimeout(() => child.stdio.forEach((pipe) => pipe?.destroy()), LAST_OUTPUT_WAIT_MS).unref();
        resolve();
      });
    });
  }

  const transport = new WatchedTransport({ command, args, cwd, env: withoutUndefined(env), stderr: 'pipe' });
  (transport.stderr as Readable).setEncoding('utf8').on('data', (text: string) => {
    stderr = (stderr + text).slice(-STDERR_KEPT);
  });

  return {
    transport,
    usable: () => ending === undefined && transport.pid !== null,
    neverArrived: () => false,
    evidence() {
      // A missing directory is reported by the system as a missing program.
      if (!exited) return `Check that the command${cwd ? ` and the directory "${cwd}" exist` : ' exists'}.`;
      return [stderr.trim() && `Its stderr ended:\n${stderr.trim()}`, ending].filter(Boolean).join('\n');
    },
    async close() {
      await transport.close();
      await exited;
    },
  };
}
