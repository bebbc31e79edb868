import { isPlainObject, type Json } from '../agent/json';
import { READ_MORE } from '../agent/limits';
import { textOf } from '../agent/messages';
import type { ToolSpec } from '../agent/model';
import type { Operation } from './context';
import { contentOf, excerptLimit, slice } from './transcript';

export const READ_MORE_SPEC: ToolSpec = {
  name: READ_MORE,
  description: 'Reads on in a tool result or a message that you saw cut.',
  input: {
    type: 'object',
    properties: {
      id: { type: 'integer', description: 'From the notice at the cut.' },
      offset: { type: 'integer', description: 'The character to start at.' },
      search: {
        type: 'string',
        description: 'Start instead at the next place, from the offset on, that has this exact text.',
      },
    },
    required: ['id', 'offset'],
    additionalProperties: false,
  },
};

/** Leaves room for the notice, so that a page is not cut again. */
const NOTICE_CHARACTERS = 200;
const SEARCH_CONTEXT = 200;

/** Throws a message for the model. */
export async function readMore(input: Json, { journal }: Operation, window: number): Promise<string> {
  const { id, offset = 0, search } = isPlainObject(input) ? input : ({} as Record<string, Json>);
  const known = typeof id === 'number' && Number.isInteger(id) && id >= 0 && id < journal.length;
  const entry = known ? await journal.at(id) : undefined;
  if (entry?.kind !== 'result' && entry?.kind !== 'user')
    throw new Error('There is nothing with this id. Use the one in the notice.');
  const text = textOf(await contentOf(journal, entry));

  let from = Math.max(0, Math.floor(Number(offset)) || 0);
  if (typeof search === 'string' && search !== '') {
    const found = text.indexOf(search, from);
    if (found < 0) return `[That text does not occur after offset ${from}.]`;
    from = Math.max(from, found - SEARCH_CONTEXT);
  }
  const to = Math.min(text.length, from + excerptLimit(window) - NOTICE_CHARACTERS);
  const next = to < text.length ? `The next offset is ${to}.` : 'This is the end.';
  return `${slice(text, from, to)}\n\n[Characters ${Math.min(from, to)} to ${to} of ${text.length}. ${next}]`;
}
