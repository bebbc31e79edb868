import parse, { type StringValue } from 'ms';
import { type ErrorCode, PerdureError } from './errors';

/** Milliseconds, or text such as `'500ms'`, `'30s'`, `'10m'`, `'2h'` and `'3d'`. */
export type Duration = number | StringValue;

const CENTURY = 100 * 365 * 86_400_000;

/** `what` names the setting in the error. */
export function milliseconds(duration: Duration, what: string, code: ErrorCode = 'invalid_definition'): number {
  const value: unknown = typeof duration === 'string' && duration.length > 0 ? parse(duration) : duration;
  if (typeof value === 'number' && value >= 0 && value <= CENTURY) return Math.ceil(value);
  const got = JSON.stringify(duration);
  throw new PerdureError(code, `${what} must be milliseconds or a duration such as '30s' or '3d', not ${got}.`);
}

export function optionalMilliseconds(duration: Duration | undefined, what: string): number | undefined {
  return duration === undefined ? undefined : milliseconds(duration, what);
}
