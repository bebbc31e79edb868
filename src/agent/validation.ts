import type { z } from 'zod';
import { describeIssues } from './checks';
import type { Definition } from './definition';
import { messageOf, PerdureError } from './errors';
import { clone, exactJson, isPlainObject, type Json } from './json';
import type { ContentPart } from './messages';

export type Parsed<T = unknown> = { ok: true; value: T } | { ok: false; message: string };

/** Parses a copy, since zod passes parts of its input through. A refinement that throws refuses. */
export async function parse(schema: z.ZodType | undefined, value: unknown): Promise<Parsed> {
  if (!schema) return { ok: true, value: clone(value) };
  try {
    const parsed = await schema.safeParseAsync(clone(value));
    return parsed.success ? { ok: true, value: parsed.data } : { ok: false, message: describeIssues(parsed.error) };
  } catch (error) {
    return { ok: false, message: messageOf(error) };
  }
}

/** For a value that is stored after it is parsed, so that a transform may not make it something JSON would change. */
export async function parseToJson(schema: z.ZodType | undefined, value: unknown): Promise<Parsed<Json>> {
  const parsed = await parse(schema, value);
  try {
    return parsed.ok ? { ok: true, value: exactJson(parsed.value) as Json } : parsed;
  } catch (error) {
    return { ok: false, message: `After parsing, ${messageOf(error)}.` };
  }
}

/** Models that have no native mode for a schema tend to put their JSON in a code fence. */
export function jsonIn(text: string): Parsed<Json> {
  const trimmed = text.trim();
  const fenced = trimmed.startsWith('```') && trimmed.endsWith('```');
  try {
    return { ok: true, value: JSON.parse(fenced ? trimmed.slice(3, -3).replace(/^json/i, '') : trimmed) as Json };
  } catch {
    return { ok: false, message: 'It is not JSON.' };
  }
}

/** An agent's input as parts. Throws if it is not a usable one. */
export function partsOf(input: unknown): ContentPart[] {
  const refuse = (problem: string): PerdureError => new PerdureError('invalid_input', problem);
  const parts: unknown = typeof input === 'string' ? [{ type: 'text', text: input }] : (input ?? []);
  if (!Array.isArray(parts)) {
    throw refuse(
      "An agent's input is text, or a list of text, image and file parts. To pass data, use JSON.stringify.",
    );
  }
  for (const [index, part] of parts.entries()) {
    const { type, text, data, url, mediaType } = isPlainObject(part) ? part : ({} as Record<string, unknown>);
    if (type === 'text' ? typeof text === 'string' : typeof url === 'string' && (type === 'image' || type === 'file'))
      continue;
    if (type !== 'image' && type !== 'file') {
      throw refuse(`Part ${index} of the input must be { type: 'text', text }, or have the type 'image' or 'file'.`);
    }
    if (typeof data !== 'string' || data === '' || typeof mediaType !== 'string') {
      throw refuse(`Part ${index} of the input needs a url, or base64 data and its mediaType.`);
    }
  }
  if ((parts as ContentPart[]).every((part) => part.type === 'text' && part.text.trim() === '')) {
    throw refuse('The input is empty. Give the agent some text, an image or a file.');
  }
  return parts as ContentPart[];
}

/** A definition's input as its run takes it. Throws if the run would refuse it. */
export async function checkInput(definition: Definition, input: unknown): Promise<unknown> {
  if (definition.kind === 'agent') return partsOf(input);
  const parsed = await parseToJson(definition.options.input, input);
  if (parsed.ok) return parsed.value;
  // No input at all will do for an object whose fields all have defaults.
  const empty = input === undefined || input === null ? await parseToJson(definition.options.input, {}) : parsed;
  if (empty.ok) return empty.value;
  throw new PerdureError('invalid_input', `The input of "${definition.name}" is invalid: ${empty.message}`);
}
