import type { TokenUsage } from '../agent/model';
import type { RunState } from '../agent/protocol';
import { oneLine, paint, print, safe, type Style } from './output';

export const STATE_STYLES: Record<RunState, Style> = {
  running: 'cyan',
  waiting: 'yellow',
  blocked: 'yellow',
  completed: 'green',
  failed: 'red',
  cancelled: 'dim',
};

/** Text as it is, and any other value as indented JSON. It is safe to print. */
export function formatValue(value: unknown): string {
  return safe(typeof value === 'string' ? value : JSON.stringify(value ?? null, null, 2));
}

/** The beginning of a value, on one line. */
export function preview(value: unknown, width = 80): string {
  return oneLine(typeof value === 'string' ? value : JSON.stringify(value), width);
}

export function formatDuration(milliseconds: number): string {
  if (milliseconds < 1000) return `${Math.round(milliseconds)}ms`;
  const seconds = milliseconds / 1000;
  if (seconds < 60) return `${Number(seconds.toFixed(1))}s`;
  const minutes = Math.floor(seconds / 60);
  if (minutes < 60) return `${minutes}m ${Math.floor(seconds % 60)}s`;
  const hours = Math.floor(minutes / 60);
  return hours < 24 ? `${hours}h ${minutes % 60}m` : `${Math.floor(hours / 24)}d ${hours % 24}h`;
}

/** In local time, to the second. */
export function formatTime(iso: string): string {
  return new Date(iso).toLocaleString('sv-SE');
}

export function count(number: number, noun: string): string {
  return `${number.toLocaleString('en-US')} ${noun}${number === 1 ? '' : 's'}`;
}

/** Empty if no model was called. */
export function formatUsage(usage: { tokensUsed: TokenUsage | null; estimatedCostUsd: number | null }): string {
  const { tokensUsed, estimatedCostUsd: cost } = usage;
  const tokens = tokensUsed ? tokensUsed.inputTokens + tokensUsed.outputTokens : 0;
  if (tokens === 0) return '';
  if (cost === null) return count(tokens, 'token');
  return `${count(tokens, 'token')}, ${cost > 0 && cost < 0.0001 ? '<$0.0001' : `$${cost.toFixed(cost < 1 ? 4 : 2)}`}`;
}

export type Cell = string | [Style, string];

/** Prints aligned columns to standard output, and makes each cell safe. */
export function printTable(rows: Cell[][]): void {
  const texts = rows.map((row) => row.map((cell) => oneLine(typeof cell === 'string' ? cell : cell[1])));
  const widths: number[] = [];
  for (const row of texts) row.forEach((text, column) => (widths[column] = Math.max(widths[column] ?? 0, text.length)));
  for (const [index, row] of texts.entries()) {
    const cells = row.map((text, column) => {
      const cell = rows[index]![column]!;
      const padding = ' '.repeat(widths[column]! - text.length);
      return (typeof cell === 'string' ? text : paint(cell[0], text, process.stdout)) + padding;
    });
    print(cells.join('  ').trimEnd());
  }
}

export function heading(...names: string[]): Cell[] {
  return names.map((name) => ['dim', name]);
}
