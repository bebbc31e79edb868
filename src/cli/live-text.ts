import { fstatSync } from 'node:fs';
import { note, paint, print, safe } from './output';
import { screen } from './screen';

/** Whether standard output is read by a person, or with the progress, and not by a program that wants the answer alone. */
function isWatched(): boolean {
  const [out, error] = [fstatSync(1), fstatSync(2)];
  return process.stdout.isTTY || (out.ino !== 0 && out.ino === error.ino && out.dev === error.dev);
}

/** Shows a model's text as it comes. A pipe cannot take text back, so it gets only the answer, at the end. */
export class LiveText {
  readonly #stream: NodeJS.WriteStream;
  /** Of the latest model call. */
  #shown = '';
  /** Half of a character or of a line end. */
  #held = '';

  constructor(toStdout = isWatched()) {
    this.#stream = toStdout ? process.stdout : process.stderr;
  }

  begin(): void {
    if (this.#shown !== '') screen.settle();
    this.#shown = this.#held = '';
  }

  add(delta: string): void {
    const text = this.#held + delta;
    this.#held = /[\r\ud800-\udbff]$/.exec(text)?.[0] ?? '';
    const whole = safe(text.slice(0, text.length - this.#held.length));
    this.#shown += whole;
    screen.stream(this.#stream, whole);
  }

  withdraw(): void {
    if (this.#shown !== '' && !screen.erase(this.#shown)) note(paint('yellow', '↺ The text above is withdrawn.'));
    this.begin();
  }

  /** Leaves the answer, which is already safe, on standard output once. */
  finish(answer: string): void {
    if (this.#stream === process.stdout) {
      if (this.#shown === answer) return screen.settle();
      screen.erase(this.#shown);
    }
    print(answer);
  }
}
