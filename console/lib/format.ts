import type { Json } from '../../src/agent/json';
import type { TokenUsage } from '../../src/agent/model';

const NONE = '–';
const PREVIEW_LENGTH = 160;
const numbers = new Intl.NumberFormat('en');
const relative = new Intl.RelativeTimeFormat('en', { style: 'narrow' });
const UNITS = [
  ['day', 86_400_000],
  ['hour', 3_600_000],
  ['minute', 60_000],
] as const;

export function count(value: number): string {
  return numbers.format(value);
}

export function tokens(usage: TokenUsage | null): string {
  return usage ? count(usage.inputTokens + usage.outputTokens) : NONE;
}

export function cost(usd: number | null): string {
  if (usd === null) return NONE;
  if (usd === 0) return '$0';
  if (usd < 0.0001) return '<$0.0001';
  return `$${usd.toFixed(usd < 1 ? 4 : 2)}`;
}

export function duration(ms: number): string {
  if (ms < 1000) return `${Math.max(0, Math.round(ms))} ms`;
  const [unit, size] = UNITS.find(([, length]) => ms >= length) ?? ['second', 1000];
  return `${(ms / size).toFixed(1)} ${unit === 'minute' ? 'min' : unit[0]}`;
}

export function elapsed({ startedAt, endedAt }: { startedAt: string; endedAt: string | null }): string {
  return duration((endedAt ? Date.parse(endedAt) : Date.now()) - Date.parse(startedAt));
}

export function fromNow(time: string): string {
  const ms = Date.parse(time) - Date.now();
  const [unit, size] = UNITS.find(([, length]) => Math.abs(ms) >= length) ?? [];
  if (unit) return relative.format(Math.round(ms / size!), unit);
  return ms > 5000 ? 'in under a minute' : 'just now';
}

/** Makes visible the characters that would hide or reorder text: controls, escapes and direction overrides. */
export function visible(text: string): string {
  return text.replace(
    /(?![\t\n\r])[\p{Cc}\u202a-\u202e\u2066-\u2069]/gu,
    (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`,
  );
}

export function asText(value: Json): string {
  return typeof value === 'string' ? value : JSON.stringify(value, null, 2);
}

export function preview(value: Json): string {
  return visible((typeof value === 'string' ? value : JSON.stringify(value)).slice(0, PREVIEW_LENGTH));
}

/** `orderId` and `order_id` as `Order id`. */
export function label(name: string): string {
  const words = name.replace(/([a-z\d])([A-Z])/g, '$1 $2').replaceAll('_', ' ');
  return words.charAt(0).toUpperCase() + words.slice(1).toLowerCase();
}
