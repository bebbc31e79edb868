export type Json = null | boolean | number | string | Json[] | { [key: string]: Json };
export type JsonObject = { [key: string]: Json };
/** A JSON Schema (draft 2020-12), as zod or an MCP server writes it. */
export type JsonSchema = { [keyword: string]: unknown };

type Scalar = string | number | boolean | null | undefined | void;

/** `T` with `never` wherever JSON would change a value. Dates, maps and most class instances fail by their methods. */
export type JsonSafe<T> = unknown extends T
  ? T
  : T extends Scalar | Json
    ? T
    : T extends bigint | symbol | ((...args: never) => unknown)
      ? never
      : T extends readonly (infer Item)[]
        ? readonly Exclude<JsonSafe<Item>, undefined>[]
        : { [Key in keyof T]: JsonSafe<T[Key]> };

/** Intersected with an argument, turns a value that JSON would change into a compile error that says so. */
export type MustBeJson<T> = [T] extends [JsonSafe<T>]
  ? unknown
  : { 'This value is stored as JSON: no Date, Map, Set, bigint, function or class instance': never };

/** What stands in for a value that JSON has no form for, or `REFUSED`. */
type Substitute = (value: unknown) => unknown;
const REFUSED = Symbol('refused');

/** A copy of `value` that JSON carries unchanged. Throws, naming the field, if there is none. */
export function exactJson(value: unknown): Json | undefined {
  return value === undefined ? undefined : copy(value, () => REFUSED, [], new Set());
}

/** The encoding of tool results, which a model reads and so needs no exact way back. Only a cycle is refused. */
export function looseJson(value: unknown): Json {
  return copy(value, readable, [], new Set());
}

function readable(value: unknown): unknown {
  if (typeof value === 'bigint') return value.toString();
  if (typeof value !== 'object' || value === null) return null;
  if ('toJSON' in value && typeof value.toJSON === 'function') return value.toJSON();
  const kind = kindOf(value);
  if (kind === 'Map') {
    const pairs = [...(value as Map<unknown, unknown>)];
    return pairs.every(([key]) => typeof key === 'string') ? Object.fromEntries(pairs) : pairs;
  }
  if (kind === 'Set' || ArrayBuffer.isView(value)) return Array.from(value as Iterable<unknown>);
  if (kind === 'Error') return { name: (value as Error).name, message: (value as Error).message };
  return { ...value };
}

function copy(value: unknown, substitute: Substitute, path: (string | number)[], ancestors: Set<unknown>): Json {
  if (value === null || typeof value === 'string' || typeof value === 'boolean') return value;
  if (typeof value === 'number' && Number.isFinite(value)) return value;
  const refuse = (what: string): TypeError =>
    new TypeError(`${path.length > 0 ? `field ${path.join('.')}` : 'the value'} is ${what}, which JSON cannot carry`);
  if (ancestors.has(value)) throw refuse('a cycle');
  const child = (key: string | number, item: unknown): Json => {
    path.push(key);
    const result = copy(item, substitute, path, ancestors);
    path.pop();
    return result;
  };

  ancestors.add(value);
  let result: Json;
  if (Array.isArray(value)) {
    result = Array.from(value, (item, index) => child(index, item));
  } else if (isPlainObject(value)) {
    const defined = Object.entries(value).filter(([, item]) => item !== undefined);
    result = Object.fromEntries(defined.map(([key, item]) => [key, child(key, item)]));
  } else {
    const standIn = substitute(value);
    if (standIn === REFUSED) throw refuse(describe(value));
    result = copy(standIn, substitute, path, ancestors);
  }
  ancestors.delete(value);
  return result;
}

/** Looks at the depth of the prototype chain, since `Object` differs between realms. */
export function isPlainObject(value: unknown): value is Record<string, unknown> {
  if (typeof value !== 'object' || value === null) return false;
  const prototype: unknown = Object.getPrototypeOf(value);
  return prototype === null || Object.getPrototypeOf(prototype) === null;
}

function kindOf(value: unknown): string {
  return Object.prototype.toString.call(value).slice(8, -1);
}

function describe(value: unknown): string {
  if (value === undefined || typeof value === 'number') return String(value);
  return `a ${(value as object).constructor?.name || kindOf(value)}`;
}

/** JSON text that is the same for equal values, whatever the order of their keys. */
export function canonicalJson(value: unknown): string {
  return JSON.stringify(value, (_key, item: unknown) =>
    isPlainObject(item) ? Object.fromEntries(Object.entries(item).sort(([a], [b]) => (a < b ? -1 : 1))) : item,
  );
}

/** The size of a value's JSON text in UTF-8. */
export function jsonBytes(value: unknown): number {
  return utf8Bytes(JSON.stringify(value) ?? '');
}

export function utf8Bytes(text: string): number {
  return /[\u0080-\uffff]/.test(text) ? new TextEncoder().encode(text).length : text.length;
}

/** Looks up a key that came from outside, so that `constructor` finds nothing. */
export function own<T>(record: Readonly<Record<string, T>> | undefined, key: string): T | undefined {
  return record !== undefined && Object.hasOwn(record, key) ? record[key] : undefined;
}

/** Through JSON, since `structuredClone` gives objects of another realm under jest. */
export function clone<T>(value: T): T {
  return typeof value === 'object' && value !== null ? (JSON.parse(JSON.stringify(value)) as T) : value;
}
