import { createInterface } from 'node:readline';
import { setImmediate as nextTurn, setTimeout as sleep } from 'node:timers/promises';
import { screen } from './screen';

const DISCARD_MS = 50;

export function canAsk(): boolean {
  return Boolean(process.stdin.isTTY && process.stderr.isTTY);
}

/** Throws away what was typed before now, which cannot be an answer to a question that nobody had seen. */
export async function discardTyped(): Promise<void> {
  const { stdin } = process;
  // In raw mode the terminal hands over an unfinished line too, and a Ctrl-C comes as a key.
  const onKeys = (keys: Buffer): unknown => keys.includes('\x03') && process.kill(process.pid, 'SIGINT');
  stdin.setRawMode(true).on('data', onKeys).resume();
  await sleep(DISCARD_MS);
  // After a blocked event loop, the timer can come before the keys.
  await nextTurn();
  stdin.off('data', onKeys).pause().setRawMode(false);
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
