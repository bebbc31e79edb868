import { Console } from 'node:console';
import { Writable } from 'node:stream';
import { styleText } from 'node:util';
import { screen } from './screen';

/** Control characters but for tabs and line ends, and the marks that reorder text. */
const UNSAFE = /(?![\t\n]|\r\n)[\p{Cc}\u202a-\u202e\u2066-\u2069]/gu;

/** Makes text from a model, a tool or a user safe for a terminal. The escapes are JSON's, so JSON stays the same JSON. */
export function safe(text: string): string {
  return text.replace(UNSAFE, (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`);
}

/** Safe text on one line, cut to `width` characters. */
export function oneLine(text: string, width = Infinity): string {
  const line = safe(
    text
      .slice(0, width * 10)
      .replace(/\s+/g, ' ')
      .trim(),
  );
  return line.length > width ? `${line.slice(0, width - 1).replace(/\p{Cs}$/u, '')}…` : line;
}

export type Style = 'bold' | 'dim' | 'red' | 'green' | 'yellow' | 'cyan';

/** Colours text, if the stream that it is meant for shows colours. */
export function paint(style: Style, text: string, stream: NodeJS.WriteStream = process.stderr): string {
  return stream.isTTY && stream.hasColors() ? styleText(style, text, { validateStream: false }) : text;
}

/** Writes a line of the command's result to standard output. The caller makes it `safe`. */
export function print(line: string): void {
  screen.settle();
  process.stdout.write(`${line}\n`);
}

/** Writes a line of progress or advice to standard error. The caller makes it `safe`. */
export function note(line: string): void {
  screen.settle();
  process.stderr.write(`${line}\n`);
}

export function warn(message: string): void {
  note(`${paint('yellow', 'perdure:')} ${safe(message)}`);
}

export function printJson(value: unknown): void {
  print(safe(JSON.stringify(value, null, 2)));
}

/** Confirms what a command did: in words, or with `json` as data. */
export function confirm(json: boolean | undefined, data: unknown, words: string): void {
  if (json) printJson(data);
  else print(safe(words));
}

/** For `command.option(...JSON_OPTION)`. */
export const JSON_OPTION = ['--json', 'print the result as JSON'] as const;

/** Sends what the user's module logs to standard error, so that standard output holds only the result. */
export function reserveStdout(): void {
  const log = new Writable({
    write(chunk: Buffer, _encoding, done): void {
      note(safe(chunk.toString().trimEnd()));
      done();
    },
  });
  Object.assign(console, new Console(log));
}

/** A command that can be pasted into a shell. */
export function shellCommand(...words: string[]): string {
  const quote = (word: string): string => (/^[\w@%+:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`);
  return safe(words.map(quote).join(' '));
}
