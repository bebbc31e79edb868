import { readFile } from 'node:fs/promises';
import path from 'node:path';
import { buffer } from 'node:stream/consumers';
import { jsonSchemaOf } from '../agent/checks';
import type { Definition } from '../agent/definition';
import { messageOf, PerdureError } from '../agent/errors';
import type { Json, JsonSchema } from '../agent/json';
import type { MediaPart } from '../agent/messages';
import { note, oneLine } from './output';
import { decodeText } from './text';

const SILENT_STDIN_MS = 2000;
const MEDIA_TYPES = new Map([
  ['.png', 'image/png'],
  ['.jpg', 'image/jpeg'],
  ['.jpeg', 'image/jpeg'],
  ['.gif', 'image/gif'],
  ['.webp', 'image/webp'],
  ['.pdf', 'application/pdf'],
]);

/** The argument, or standard input if the argument is `-`, or is absent while something is piped in. */
export async function readText(argument: string | undefined): Promise<string> {
  if (argument !== '-' && (argument !== undefined || process.stdin.isTTY)) return argument ?? '';
  const silent = setTimeout(note, SILENT_STDIN_MS, 'Reading standard input until it closes.');
  const bytes = await buffer(process.stdin).finally(() => clearTimeout(silent));
  return decodeText(bytes, 'Standard input').replace(/\n+$/, '');
}

export function parseJson(text: string, what: string, advice = ''): Json {
  try {
    return JSON.parse(text) as Json;
  } catch (error) {
    throw new PerdureError('invalid_input', `${what} is not valid JSON: ${oneLine(messageOf(error))}.${advice}`);
  }
}

/** The JSON types that a schema allows. Empty if it does not say. */
export function typesOf(schema: JsonSchema): string[] {
  const choices = (schema.anyOf ?? schema.oneOf ?? []) as JsonSchema[];
  return [(schema.type ?? []) as string | string[], ...choices.map(typesOf)].flat();
}

/** Reads JSON, or plain text where the schema may take a string. */
export function parseValue(text: string, what: string, schema: JsonSchema = {}, advice?: string): Json {
  const types = typesOf(schema);
  const takesText = types.includes('string');
  let value: Json;
  try {
    value = parseJson(text, what, advice);
  } catch (error) {
    // With no schema to go by, text that opens as an object or a list is JSON with a mistake in it.
    if (takesText || (types.length === 0 && !/^\s*[{[]/.test(text))) return text;
    throw error;
  }
  const type = value === null ? 'null' : Array.isArray(value) ? 'array' : typeof value;
  const fits = types.includes(type) || (type === 'number' && types.includes('integer'));
  return takesText && !fits ? text : value;
}

export interface InputFlags {
  file?: string[];
  text?: boolean;
}

/** A run's input. Without the definition, it is JSON if it reads as JSON, and else text. */
export async function readInput(
  argument: string | undefined,
  { file: files = [], text: asText }: InputFlags,
  definition: Definition | undefined,
): Promise<unknown> {
  if (files.length > 0 && definition?.kind === 'workflow') {
    throw new PerdureError('invalid_input', `--file is for agents, and "${definition.name}" is a workflow.`);
  }
  const media = await Promise.all(files.map(readMedia));
  const text = await readText(argument);
  if (media.length > 0) return text.trim() === '' ? media : [...media, { type: 'text', text }];
  if (asText || definition?.kind === 'agent') return text;
  const input = definition?.options.input;
  const schema = input && jsonSchemaOf(input, 'The input');
  if (text.trim() === '') return schema?.type === 'object' ? {} : schema?.type === 'string' ? text : undefined;
  return parseValue(text, 'The input', schema, schema ? '' : ' To pass it as text, add --text.');
}

async function readMedia(file: string): Promise<MediaPart> {
  const mediaType = MEDIA_TYPES.get(path.extname(file).toLowerCase());
  if (!mediaType) {
    const known = [...MEDIA_TYPES.keys()].join(', ');
    throw new PerdureError('invalid_input', `--file takes ${known}, not ${file}. Pipe a text file to standard input.`);
  }
  const data = await readFile(file, 'base64').catch((error: unknown) => {
    throw new PerdureError('invalid_input', `${file} cannot be read: ${messageOf(error)}`);
  });
  if (mediaType.startsWith('image/')) return { type: 'image', mediaType, data };
  return { type: 'file', mediaType, data, filename: path.basename(file) };
}
