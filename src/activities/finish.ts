import { type Overflow, resultOf } from '../agent/ending';
import { type Entry, isRef, type Load, type Ref, refsOf, type Stored } from '../agent/entries';
import { PerdureError } from '../agent/errors';
import { jsonBytes } from '../agent/json';
import { LIMITS, NO_STORE } from '../agent/limits';
import { piecesOf } from '../store/journal';
import type { Values } from '../store/values';
import type { Handler } from './context';

// Operations on the journal itself.

export const recall: Handler<'recall'> = async ({ index }, { journal }) => ({
  status: 'done',
  entry: await journal.at(index),
});

export const seal: Handler<'seal'> = async (_request, { journal }) => ({
  status: 'done',
  segments: await journal.seal(),
});

/** Records go first. With no store, only those that a client can get back from the journal can go. */
const FROM_JOURNAL = ['toolCallResults', 'nodes', 'undone'];
const OVERFLOW_ORDER = [...FROM_JOURNAL, 'verdicts', 'structured', 'text', 'output', 'failedUndos'];
const PIECE_BYTES = 16 * 1024 * 1024;
/** A field this small is not worth a reference. */
const SMALL_BYTES = 1024;

export const finish: Handler<'finish'> = async ({ ending, limit }, { journal, host: { values }, runId }) => {
  const entries = await journal.slice(ending.first);
  const structured = ending.kind === 'agent' && isRef(ending.structured) ? [ending.structured] : [];
  const load = await loaderFor(entries, values, structured);
  const output = ending.kind === 'workflow' && !ending.failure ? await journal.resolve(ending.output) : undefined;
  const result = resultOf(ending, entries, load, output);

  const fields = result as unknown as Record<string, unknown>;
  const sizes = new Map(OVERFLOW_ORDER.map((field) => [field, sizeOf(fields[field])]));
  const rest = jsonBytes({ ...fields, ...Object.fromEntries(OVERFLOW_ORDER.map((field) => [field, null])) });
  let size = [...sizes.values()].reduce((sum, bytes) => sum + bytes, rest + SMALL_BYTES);
  for (const [field, bytes] of sizes) {
    if (size <= limit || bytes < SMALL_BYTES || (!values.store && !FROM_JOURNAL.includes(field))) continue;
    const value = fields[field];
    // An output stays in one piece, so that a parent can pass it on as it is.
    const list = Array.isArray(value) && field !== 'output';
    let overflow: Overflow = { $journal: ending.first, runId };
    if (values.store) {
      overflow = { $refs: [], list };
      for (const piece of list ? piecesOf(value, PIECE_BYTES) : [value]) overflow.$refs.push(await values.put(piece));
    }
    fields[field] = overflow;
    (result.overflow ??= []).push(field);
    size += jsonBytes(overflow) - bytes;
  }
  if (size > LIMITS.resultBytes + SMALL_BYTES) {
    throw new PerdureError(
      'too_large',
      `The result is ${size} bytes, over the limit of ${LIMITS.resultBytes}. ${NO_STORE}`,
    );
  }
  return { status: 'done', result };
};

/** Item by item, since a whole list may be longer than the longest string. */
function sizeOf(value: unknown): number {
  const size = (item: unknown): number => Buffer.byteLength(JSON.stringify(item) ?? '');
  return Array.isArray(value) ? value.reduce((sum: number, item) => sum + size(item) + 1, 2) : size(value);
}

const LOADS_AT_ONCE = 16;

/** Fetches what replies and tool results keep in the store. */
export async function loaderFor(entries: readonly Entry[], values: Values, more: Ref[] = []): Promise<Load> {
  const refs = [
    ...entries.flatMap((entry) => (entry.kind === 'reply' || entry.kind === 'result' ? refsOf(entry) : [])),
    ...more,
  ];
  const loaded = new Map<string, unknown>();
  for (let at = 0; at < refs.length; at += LOADS_AT_ONCE) {
    await Promise.all(
      refs.slice(at, at + LOADS_AT_ONCE).map(async (ref) => loaded.set(ref.$ref, await values.load(ref))),
    );
  }
  return <T>(stored: Stored<T>): T => (isRef(stored) ? (loaded.get(stored.$ref) as T) : stored.value);
}
