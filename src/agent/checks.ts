import type { z } from 'zod';
import { type ErrorCode, messageOf, PerdureError } from './errors';
import { canonicalJson, isPlainObject, type JsonSchema } from './json';

// Definitions are checked when they are made, also for callers that have no compiler.

export function invalid(subject: string, problem: string, code: ErrorCode = 'invalid_definition'): PerdureError {
  return new PerdureError(code, `${subject}: ${problem}`);
}

/** The characters and length that every provider accepts in a tool's name. */
export function checkName(kind: string, name: unknown): string {
  const subject = `${kind} ${JSON.stringify(name)}`;
  if (typeof name === 'string' && /^[A-Za-z0-9][\w-]{0,63}$/.test(name) && !(name in Object.prototype)) return subject;
  throw invalid(subject, 'a name is 1 to 64 letters, digits, _ and -, and is not a property of every object.');
}

export function checkCount(subject: string, option: string, value: unknown, min: number, max = Infinity): void {
  if (value === undefined || (Number.isSafeInteger(value) && Number(value) >= min && Number(value) <= max)) return;
  const range = max === Infinity ? `of at least ${min}` : `from ${min} to ${max}`;
  throw invalid(subject, `${option} must be a whole number ${range}, not ${JSON.stringify(value)}.`);
}

export function checkFunction(subject: string, option: string, value: unknown): void {
  if (typeof value !== 'function') throw invalid(subject, `${option} must be a function.`);
}

/** Catches a misspelt option, which would otherwise switch off a budget or an approval in silence. */
export function checkKeys(subject: string, options: unknown, known: readonly string[], code?: ErrorCode): void {
  if (!isPlainObject(options)) throw invalid(subject, `expected an object with ${known.join(', ')}.`, code);
  const unknown = Object.keys(options).find((key) => !known.includes(key));
  if (unknown) throw invalid(subject, `there is no option "${unknown}". The options are ${known.join(', ')}.`, code);
}

export function checkBudget(subject: string, budget: unknown): void {
  if (budget === undefined) return;
  checkKeys(`${subject}, budget`, budget, ['tokens', 'usd', 'toolCalls']);
  for (const [key, limit] of Object.entries(budget as object)) {
    if (limit === undefined || (typeof limit === 'number' && limit >= 0)) continue;
    throw invalid(subject, `budget.${key} must be a number of at least 0.`);
  }
}

const schemas = new WeakMap<z.ZodType, JsonSchema>();

/** What a model, a person or another program must send to satisfy `schema`. */
export function jsonSchemaOf(schema: z.ZodType, subject: string): JsonSchema {
  let converted = schemas.get(schema);
  if (converted) return converted;
  if (typeof schema?.toJSONSchema !== 'function') throw invalid(subject, 'expected a schema of zod 4.2 or later.');
  try {
    const { $schema: _dialect, ...rest } = schema.toJSONSchema({ io: 'input', override: dropMisleading });
    converted = rest;
  } catch (error) {
    throw invalid(subject, `${messageOf(error)}. Values arrive as JSON: for a date, use z.iso.datetime().`);
  }
  schemas.set(schema, converted);
  return converted;
}

/** Zod writes down one sample of a default such as a random id, and a pattern without its flags. */
function dropMisleading({
  zodSchema,
  jsonSchema,
}: {
  zodSchema: z.core.$ZodTypes;
  jsonSchema: z.core.JSONSchema.BaseSchema;
}): void {
  const { def } = zodSchema._zod;
  if (def.type === 'default' && JSON.stringify(def.defaultValue) !== JSON.stringify(def.defaultValue))
    delete jsonSchema.default;
  const flagged = (check: z.core.$ZodCheck): boolean =>
    /[ims]/.test((check._zod.def as { pattern?: RegExp }).pattern?.flags ?? '');
  if (def.type === 'string' && (def.checks as z.core.$ZodCheck[] | undefined)?.some(flagged)) delete jsonSchema.pattern;
}

/** The same for two schemas that accept the same values. A default may be computed, as from the time, so it is left out. */
export function shapeOf(schema: JsonSchema): string {
  return JSON.stringify(JSON.parse(canonicalJson(schema)), (key, value: unknown) =>
    key === 'default' ? undefined : value,
  );
}

/** A bounded list of what is wrong with a value, field by field. */
export function describeIssues(error: z.ZodError): string {
  const lines = error.issues.slice(0, 20).map(({ path, message }) => {
    return path.length > 0 ? `${path.join('.')}: ${message}` : message;
  });
  return lines.join('; ').slice(0, 4000);
}
