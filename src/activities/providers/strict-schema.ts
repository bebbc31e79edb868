import type { JsonSchema } from '../../agent/json';
import { isFields, mapValues, type Fields } from './values';

/** What one vendor's strict mode can express. */
export interface Dialect {
  /** Constraints that it enforces. The others move into the description. */
  keywords: string[];
  formats: string[];
  /** If not, an optional property becomes a required one that may be null. */
  optionalProperties: boolean;
  /** If not, references are inlined, which rules out recursion. */
  references: boolean;
}

/** Takes a value written for the strict schema to one for the original. */
export type Restore = (value: unknown) => unknown;

export interface StrictSchema {
  schema: JsonSchema;
  /** Absent if values need no change. */
  restore?: Restore;
  optionals: number;
  unions: number;
}

type Converted = Pick<StrictSchema, 'schema' | 'restore'>;

const MAX_DEPTH = 10;
const MAX_NODES = 5000;
const MAX_ENUM_VALUES = 1000;
const MAX_CHARACTERS = 120_000;
/** Above 250 values, one enum's text has a lower limit of its own. */
const LONG_ENUM = { values: 250, characters: 15_000 };
const STRUCTURE = new Set(['type', 'properties', 'required', 'additionalProperties', 'items', 'description']);
const IGNORED = /^(\$schema|\$id|\$comment|\$defs|definitions|title)$/;
const INEXPRESSIBLE =
  /^(allOf|not|if|prefixItems|contains|patternProperties|propertyNames|dependen.*|unevaluated.*|\$dynamicRef)$/;
/** Lookaround, back references, word boundaries and Unicode classes. */
const ADVANCED_PATTERN = /\(\?(?!:)|\\[1-9bBkpP]/;

class Inexpressible extends Error {}

function demand(condition: unknown): asserts condition {
  if (!condition) throw new Inexpressible();
}

/** What a local reference points at. */
export function resolve(root: JsonSchema, reference: string): unknown {
  if (reference !== '#' && !reference.startsWith('#/')) return undefined;
  let node: unknown = root;
  for (const key of reference.split('/').slice(1))
    node = (node as Fields | undefined)?.[key.replaceAll('~1', '/').replaceAll('~0', '~')];
  return node;
}

export function withNote(description: unknown, constraints: Fields): { description?: string } {
  const note = Object.keys(constraints).length > 0 ? JSON.stringify(constraints) : undefined;
  const text = [description, note].filter((part) => typeof part === 'string').join('\n');
  return text ? { description: text } : {};
}

const propertiesOf = (node: Fields): Fields => (isFields(node.properties) ? node.properties : {});
const valuesOf = (node: Fields): unknown[] | undefined =>
  'const' in node ? [node.const] : Array.isArray(node.enum) ? node.enum : undefined;
const isRequired = (node: Fields, name: string): boolean =>
  Array.isArray(node.required) && node.required.includes(name);

function typesOf(node: Fields): unknown[] {
  if (node.type !== undefined) return [node.type].flat();
  return [...new Set(valuesOf(node)?.map((value) => (value === null ? 'null' : typeof value)))];
}

/** The values that a property is limited to, if it is sure to have one of them. */
function tagOf(node: Fields, name: string): unknown[] | undefined {
  const property = propertiesOf(node)[name];
  return isFields(property) && isRequired(node, name) ? valuesOf(property) : undefined;
}

/** In strict mode an object has exactly its properties, so their names and tags tell which branch it is. */
function fits(node: Fields, value: unknown): boolean {
  if (!isFields(value)) return Array.isArray(value) && typesOf(node).includes('array');
  const names = Object.keys(propertiesOf(node));
  return (
    typesOf(node).includes('object') &&
    names.length === Object.keys(value).length &&
    names.every((name) => Object.hasOwn(value, name) && tagOf(node, name)?.includes(value[name]) !== false)
  );
}

function overlap(one: Fields, other: Fields): boolean {
  const shared = typesOf(one).filter((type) => typesOf(other).includes(type));
  if (!shared.includes('object') || shared.includes('array')) return shared.includes('array');
  const names = Object.keys(propertiesOf(one));
  return (
    names.length === Object.keys(propertiesOf(other)).length &&
    names.every(
      (name) =>
        Object.hasOwn(propertiesOf(other), name) &&
        tagOf(one, name)?.some((tag) => tagOf(other, name)?.includes(tag) !== false) !== false,
    )
  );
}

class Converter {
  readonly definitions = new Map<string, Partial<Converted> & { name: string }>();
  optionals = 0;
  unions = 0;
  private nodes = 0;
  private enumValues = 0;

  constructor(
    private readonly root: JsonSchema,
    private readonly dialect: Dialect,
  ) {}

  convert(node: unknown, depth: number): Converted {
    demand(isFields(node) && depth <= MAX_DEPTH && ++this.nodes <= MAX_NODES);
    const { $ref: reference, anyOf, oneOf, const: _constant, enum: _values, ...rest } = node;
    const branches = anyOf ?? oneOf;
    const composite = reference !== undefined || branches !== undefined;
    const kept: Fields = {};
    const noted: Fields = {};
    for (const [keyword, value] of Object.entries(rest)) {
      demand(!INEXPRESSIBLE.test(keyword) && !(composite && /^(properties|required|items)$/.test(keyword)));
      // zod bounds every integer by the safe range, which tells a model nothing.
      const implied = /^m..imum$/.test(keyword) && Math.abs(Number(value)) === Number.MAX_SAFE_INTEGER;
      if (STRUCTURE.has(keyword) || IGNORED.test(keyword) || implied) continue;
      (!composite && this.enforces(keyword, value) ? kept : noted)[keyword] = value;
    }
    if (kept.format) delete noted.pattern;
    const note = withNote(node.description, noted);
    if (typeof reference === 'string') return this.reference(reference, note, depth);
    const { schema, restore } = Array.isArray(branches) ? this.union(branches, depth) : this.typed(node, depth);
    return { schema: { ...schema, ...kept, ...note }, restore };
  }

  private enforces(keyword: string, value: unknown): boolean {
    if (keyword === 'format') return this.dialect.formats.includes(String(value));
    if (keyword === 'pattern' && ADVANCED_PATTERN.test(String(value))) return false;
    return this.dialect.keywords.includes(keyword) || (keyword === 'minItems' && Number(value) <= 1);
  }

  /** The schemas that a value may match, with references and unions opened. */
  private alternatives(node: unknown, depth = 0): Fields[] {
    demand(isFields(node) && depth <= MAX_DEPTH);
    const inner = typeof node.$ref === 'string' ? [resolve(this.root, node.$ref)] : (node.anyOf ?? node.oneOf);
    return Array.isArray(inner) ? inner.flatMap((branch) => this.alternatives(branch, depth + 1)) : [node];
  }

  private reference(reference: string, note: { description?: string }, depth: number): Converted {
    const target = resolve(this.root, reference);
    // Refuses a cycle of bare references, which no depth limit would end.
    this.alternatives(target);
    if (!this.dialect.references) {
      const { schema, restore } = this.convert(target, depth);
      const description = [note.description, schema.description].filter(Boolean).join('\n');
      return { schema: description ? { ...schema, description } : schema, restore };
    }
    const definition = this.definitions.get(reference) ?? { name: `type${this.definitions.size}` };
    if (!this.definitions.has(reference)) {
      this.definitions.set(reference, definition);
      Object.assign(definition, this.convert(target, depth));
    }
    const schema = { $ref: `#/$defs/${definition.name}` };
    const pending: Restore = (value) => (definition.restore ? definition.restore(value) : value);
    return {
      // A reference may have no keyword beside it.
      schema: note.description ? { anyOf: [schema], ...note } : schema,
      restore: definition.schema ? definition.restore : pending,
    };
  }

  private union(branches: unknown[], depth: number): Converted {
    this.unions++;
    demand(branches.length > 0);
    const options = branches.map((branch) => ({ shapes: this.alternatives(branch), ...this.convert(branch, depth) }));
    const changed = options.filter((option) => option.restore);
    for (const option of changed)
      for (const other of options)
        demand(other === option || !option.shapes.some((one) => other.shapes.some((shape) => overlap(one, shape))));
    const restore: Restore = (value) =>
      changed.find(({ shapes }) => shapes.some((shape) => fits(shape, value)))?.restore?.(value) ?? value;
    return { schema: { anyOf: options.map(({ schema }) => schema) }, restore: changed.length ? restore : undefined };
  }

  private typed(node: Fields, depth: number): Converted {
    const types = typesOf(node);
    const values = valuesOf(node);
    demand(types.length > 0 && !values?.some((value) => typeof value === 'object' && value !== null));
    const schema: Fields = { type: types.length === 1 ? types[0] : types };
    if (types.length > 1) this.unions++;
    if (values) {
      this.enumValues += values.length;
      demand(this.enumValues <= MAX_ENUM_VALUES);
      demand(values.length <= LONG_ENUM.values || JSON.stringify(values).length <= LONG_ENUM.characters);
      schema.enum = values;
      // Anthropic holds each value to a single type.
      if (types.length > 1) {
        const groups = types.map((type) => ({
          type,
          enum: values.filter(
            (value) => (value === null ? 'null' : typeof value) === (type === 'integer' ? 'number' : type),
          ),
        }));
        const used = groups.filter((group) => group.enum.length > 0);
        demand(used.length > 0);
        return { schema: { anyOf: used.map((group) => (group.type === 'null' ? { type: 'null' } : group)) } };
      }
    }
    if (types.includes('object')) {
      demand(!types.includes('array'));
      return this.object(node, schema, depth);
    }
    if (!types.includes('array')) return { schema };
    const { schema: items, restore } = this.convert(node.items, depth + 1);
    return {
      schema: { ...schema, items },
      restore: restore && ((value) => (Array.isArray(value) ? value.map(restore) : value)),
    };
  }

  private object(node: Fields, base: Fields, depth: number): Converted {
    const names = Object.keys(propertiesOf(node));
    // An object that does not say is closed, unless it lists no properties: then it is a free-form value.
    const listed = names.length > 0 || (depth === 0 && node.properties !== undefined);
    demand(node.additionalProperties === false || (node.additionalProperties === undefined && listed));
    demand(!Array.isArray(node.required) || node.required.every((name) => names.includes(name)));
    const forced = new Set<string>();
    const inner = new Map<string, Restore>();
    const properties = mapValues(propertiesOf(node), (property, name) => {
      const { schema, restore } = this.convert(property, depth + 1);
      if (restore) inner.set(name, restore);
      if (isRequired(node, name)) return schema;
      this.optionals++;
      if (this.dialect.optionalProperties) return schema;
      // Where null has a meaning of its own, such as "clear this field", it cannot also stand for "left out".
      demand(!this.alternatives(property).some((shape) => typesOf(shape).includes('null')));
      forced.add(name);
      return { anyOf: [schema, { type: 'null' }] };
    });
    const restore: Restore = (value) => {
      if (!isFields(value)) return value;
      const given = Object.entries(value).filter(([name, item]) => item !== null || !forced.has(name));
      return Object.fromEntries(given.map(([name, item]) => [name, inner.get(name)?.(item) ?? item]));
    };
    const required = names.filter((name) => forced.has(name) || isRequired(node, name));
    return {
      schema: { ...base, properties, required, additionalProperties: false },
      restore: forced.size + inner.size > 0 ? restore : undefined,
    };
  }
}

/** Rewrites an object schema for a strict mode. Undefined if that would rule out values that the original allows. */
export function toStrict(root: JsonSchema, dialect: Dialect): StrictSchema | undefined {
  const converter = new Converter(root, dialect);
  try {
    const { schema, restore } = converter.convert(root, 0);
    const definitions = [...converter.definitions.values()].map((entry) => [entry.name, entry.schema]);
    if (definitions.length > 0) schema.$defs = Object.fromEntries(definitions);
    demand(JSON.stringify(schema).length <= MAX_CHARACTERS);
    return { schema, restore, optionals: converter.optionals, unions: converter.unions };
  } catch (error) {
    if (error instanceof Inexpressible) return undefined;
    throw error;
  }
}
