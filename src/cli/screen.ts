import { clearScreenDown, createInterface, cursorTo, moveCursor } from 'node:readline';
import { PassThrough } from 'node:stream';

/** Whether a stream is a terminal that can move its cursor. */
export function isLively(stream: NodeJS.WriteStream): boolean {
  return Boolean(stream.isTTY) && process.env.TERM !== 'dumb';
}

/** The end of the output, where a status line and text that is still arriving must make way for whole lines. */
class Screen {
  #status = false;
  /** What has been streamed since the last whole line. */
  #draft?: { stream: NodeJS.WriteStream; text: string; midLine: boolean };

  /** Shows one line until anything else is written. */
  status(line: string): void {
    if (this.#draft?.midLine) return;
    // With wrapping off, a line of any width takes one row.
    process.stderr.write(`\r\x1b[?7l${line}\x1b[K\x1b[?7h`);
    this.#status = true;
  }

  clearStatus(): void {
    if (this.#status) process.stderr.write('\r\x1b[K');
    this.#status = false;
  }

  stream(stream: NodeJS.WriteStream, text: string): void {
    if (text === '') return;
    this.clearStatus();
    this.#draft = { stream, text: (this.#draft?.text ?? '') + text, midLine: !text.endsWith('\n') };
    stream.write(text);
  }

  /** Takes streamed text off the screen. False if it is no longer all there to be erased. */
  erase(text: string): boolean {
    if (this.#draft?.text !== text || !isLively(this.#draft.stream)) return false;
    const { stream, midLine } = this.#draft;
    // Readline knows how wide each character is, and where lines wrap.
    const ruler = createInterface({ input: new PassThrough(), output: stream, prompt: text, terminal: false });
    const { rows, cols } = ruler.getCursorPos();
    ruler.close();
    if (!(rows < stream.rows)) return false;
    this.clearStatus();
    // A terminal keeps its cursor on a row that is exactly full.
    moveCursor(stream, 0, midLine && cols === 0 ? 1 - rows : -rows);
    cursorTo(stream, 0);
    clearScreenDown(stream);
    this.#draft = undefined;
    return true;
  }

  /** Leaves the cursor at the start of an empty line. */
  settle(): void {
    this.clearStatus();
    if (this.#draft?.midLine) this.#draft.stream.write('\n');
    this.#draft = undefined;
  }
}

export const screen = new Screen();
