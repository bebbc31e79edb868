import { createInterface } from 'node:readline';
import { screen } from './screen';

export function canAsk(): boolean {
  return Boolean(process.stdin.isTTY && process.stderr.isTTY);
}

export interface AskOptions {
  signal?: AbortSignal;
  /** Already typed, for the person to edit. */
  initial?: string;
  /** Earlier lines for the arrow keys, which this one joins. */
  history?: string[];
}

/** Reads a line from the terminal, or several that were pasted together. Undefined after Ctrl-D or an abort. */
export function ask(prompt: string, { signal, initial, history }: AskOptions = {}): Promise<string | undefined> {
  if (signal?.aborted) return Promise.resolve(undefined);
  screen.settle();
  const reader = createInterface({ input: process.stdin, output: process.stderr, prompt, history, signal });
  const lines: string[] = [];
  reader.on('line', (line) => lines.push(line) === 1 && setImmediate(() => reader.close()));
  // Readline takes the key, so the signal has to be raised by hand.
  reader.on('SIGINT', () => process.kill(process.pid, 'SIGINT'));
  reader.prompt();
  if (initial) reader.write(initial);
  return new Promise((resolve) => {
    reader.on('close', () => {
      if (lines.length === 0 || reader.line !== '') process.stderr.write('\n');
      resolve(lines.length === 0 ? undefined : [...lines, reader.line].join('\n').trim());
    });
  });
}
