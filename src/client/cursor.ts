import { PerdureError } from '../agent/errors';
import { FORMAT } from '../agent/limits';

/** Cursors are opaque to users, who may store them, so they carry the format. */
export function encodeCursor(value: unknown): string {
  return Buffer.from(JSON.stringify([FORMAT, value])).toString('base64url');
}

export function decodeCursor<T>(cursor: string, isValid: (value: T) => boolean): T {
  try {
    const [format, value] = JSON.parse(Buffer.from(cursor, 'base64url').toString()) as [number, T];
    if (format <= FORMAT && isValid(value)) return value;
  } catch {
    // Refused below, like any other text that is not a cursor.
  }
  throw new PerdureError('invalid_input', 'after must be a cursor that this call gave earlier.');
}
