import { randomUUID } from 'node:crypto';
import { appendFileSync, readFileSync } from 'node:fs';

export interface Line {
  /** `start` when code begins, and `effect` at the moment it changes the world. */
  type: 'start' | 'effect';
  kind: 'read' | 'idempotent' | 'once' | 'undo' | 'model';
  /** The top run. */
  run: string;
  /** Names one call in that run, however often it is attempted. */
  site: string;
  /** Names one attempt. The call returns it, so history shows which attempt was recorded. */
  receipt: string;
  key?: string;
  /** It ran as a local activity. */
  local?: boolean;
  at: number;
}

export const RECEIPTS = /receipt-[\da-f-]{36}/g;

export const newReceipt = () => `receipt-${randomUUID()}`;

/** The world outside: an append-only file that every process writes to, and that no kill can take back. */
export class Ledger<Entry extends object = Line> {
  constructor(readonly file: string) {
    appendFileSync(file, '');
  }

  write(entry: Omit<Entry, 'at'>) {
    appendFileSync(this.file, `${JSON.stringify({ ...entry, at: Date.now() })}\n`);
  }

  /** The whole lines that contain `text`. */
  read(text = ''): Entry[] {
    const lines = readFileSync(this.file, 'utf8').split('\n').slice(0, -1);
    return lines.filter((line) => line.includes(text)).map((line) => JSON.parse(line));
  }
}

export function effectAt(ledger: Ledger, run: string, site: string) {
  return ledger.read(`"${run}"`).find((line) => line.type === 'effect' && line.site === site);
}
