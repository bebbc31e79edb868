import type { Json, JsonObject } from '../../src/agent/json';
import { visible } from './format';

/** The part of JSON Schema that forms use. The worker checks the rest. */
export interface Schema {
  type?: string | string[];
  title?: string;
  description?: string;
  default?: Json;
  enum?: Json[];
  const?: Json;
  properties?: Record<string, Schema>;
  required?: string[];
  minimum?: number;
  maximum?: number;
}

/** One place in a value, and the control that edits it. */
export interface Field {
  /** The keys that lead to it, as JSON. */
  key: string;
  name: string;
  control: 'group' | 'choice' | 'number' | 'text' | 'json';
  schema: Schema;
  required: boolean;
  value: Json | undefined;
  choices: Json[];
  fields: Field[];
}

/** The text of each control that has been touched, by its field's key. */
export type Edits = Record<string, string>;

function isObject(value: Json | undefined): value is JsonObject {
  return typeof value === 'object' && value !== null && !Array.isArray(value);
}

/** A value that its schema's control would not show in full, down to invisible characters, is edited as JSON. */
function controlOf(schema: Schema, value: Json | undefined, choices: Json[]): Field['control'] {
  const absent = value === undefined;
  if (choices.length > 0 && (absent || choices.includes(value))) return 'choice';
  if (schema.type === 'string' && (absent || (typeof value === 'string' && visible(value) === value))) return 'text';
  if ((schema.type === 'number' || schema.type === 'integer') && (absent || typeof value === 'number')) return 'number';
  const known = Object.keys(schema.properties ?? {});
  const fits = absent || (isObject(value) && Object.keys(value).every((key) => known.includes(key)));
  return known.length > 0 && fits ? 'group' : 'json';
}

export function fieldOf(
  schema: Schema,
  given: Json | undefined,
  name: string,
  path: string[] = [],
  required = true,
): Field {
  const value = given === undefined ? schema.default : given;
  const choices =
    schema.enum ?? (schema.const !== undefined ? [schema.const] : schema.type === 'boolean' ? [true, false] : []);
  const control = controlOf(schema, value, choices);
  const fields = Object.entries(control === 'group' ? schema.properties! : {}).map(([key, inner]) => {
    const held = isObject(value) && Object.hasOwn(value, key) ? value[key] : undefined;
    return fieldOf(inner, held, key, [...path, key], schema.required?.includes(key) ?? false);
  });
  return { key: JSON.stringify(path), name, control, schema, required, value, choices, fields };
}

export function textOf({ key, control, value }: Field, edits: Edits): string {
  if (edits[key] !== undefined) return edits[key];
  if (value === undefined) return '';
  if (control === 'json') return visible(JSON.stringify(value, null, 2));
  return control === 'text' ? (value as string) : JSON.stringify(value);
}

export function isEdited(field: Field, edits: Edits): boolean {
  return field.key in edits || field.fields.some((inner) => isEdited(inner, edits));
}

function isBlank(field: Field, edits: Edits): boolean {
  return !edits[field.key] && field.fields.every((inner) => isBlank(inner, edits));
}

/** An optional group that was not given, and in which nothing has been entered. */
export function isUnused(field: Field, edits: Edits): boolean {
  return !field.required && field.value === undefined && isBlank(field, edits);
}

/** The value that a form holds. What was not touched stays exactly as it was given. */
export function valueOf(field: Field, edits: Edits): Json | undefined {
  if (field.control === 'group') {
    if (isUnused(field, edits)) return undefined;
    const entries = field.fields.map((inner) => [inner.name, valueOf(inner, edits)] as const);
    return Object.fromEntries(entries.filter(([, value]) => value !== undefined)) as JsonObject;
  }
  const text = edits[field.key];
  if (text === undefined) return field.value;
  if (field.control === 'text') return text === '' && !field.required ? undefined : text;
  if (text.trim() === '') return undefined;
  if (field.control === 'number') return Number(text);
  try {
    return JSON.parse(text) as Json;
  } catch (error) {
    throw new Error(`"${field.name}" is not valid JSON: ${(error as Error).message}`, { cause: error });
  }
}
