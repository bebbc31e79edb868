import { PerdureError } from '../agent/errors';

/** UTF-8 as text, with no byte order mark and plain line ends. `source` names it in the error. */
export function decodeText(bytes: Uint8Array, source: string): string {
  try {
    return new TextDecoder('utf-8', { fatal: true }).decode(bytes).replaceAll('\r\n', '\n');
  } catch {
    throw new PerdureError('invalid_input', `${source} is not UTF-8 text. Save it as UTF-8.`);
  }
}
