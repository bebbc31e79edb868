import type { JsonSchema } from '../../agent/json';
import { resolve, toStrict, withNote, type Dialect, type Restore, type StrictSchema } from './strict-schema';
import { byIdentity, isFields, mapValues, parseJson, wellFormed, type Fields } from './values';

/** A schema as one provider gets it. Its root is always an object. */
export interface WireSchema extends StrictSchema {
  strict: boolean;
  /** The original is the `value` property of this one. */
  wrapped: boolean;
}

const FORMATS = ['date-time', 'time', 'date', 'duration', 'email', 'hostname', 'ipv4', 'ipv6', 'uuid'];
const OPENAI: Dialect = {
  keywords: [
    'pattern',
    'minimum',
    'maximum',
    'exclusiveMinimum',
    'exclusiveMaximum',
    'multipleOf',
    'minItems',
    'maxItems',
  ],
  formats: FORMATS,
  optionalProperties: false,
  references: true,
};
const ANTHROPIC: Dialect = { keywords: [], formats: [...FORMATS, 'uri'], optionalProperties: true, references: false };

const COMBINATORS = ['anyOf', 'oneOf', 'allOf'];
const BANNED_AT_ROOT = [...COMBINATORS, 'not', 'enum', 'const', '$ref'];
const SCHEMA_MAPS = /^(properties|patternProperties|dependentSchemas|\$defs|definitions)$/;
const SCHEMA_VALUES =
  /^(items|prefixItems|additionalProperties|anyOf|oneOf|allOf|not|if|then|else|contains|propertyNames)$/;

function mapSchemas(node: unknown, change: (node: Fields) => Fields): unknown {
  if (Array.isArray(node)) return node.map((item) => mapSchemas(item, change));
  if (!isFields(node)) return node;
  return change(
    mapValues(node, (value, keyword) => {
      if (SCHEMA_MAPS.test(keyword) && isFields(value)) return mapValues(value, (item) => mapSchemas(item, change));
      return SCHEMA_VALUES.test(keyword) ? mapSchemas(value, change) : value;
    }),
  );
}

/** Even outside strict mode, OpenAI wants one `items` schema on each array. */
function withItems(node: Fields): Fields {
  if (![node.type].flat().includes('array') || isFields(node.items)) return node;
  const prefix = Array.isArray(node.items) ? node.items : node.prefixItems;
  if (!Array.isArray(prefix)) return { ...node, items: {} };
  return { ...node, prefixItems: prefix, items: {}, ...(node.items === false && { maxItems: prefix.length }) };
}

function wrap(schema: JsonSchema): JsonSchema {
  const { $defs, definitions, ...value } = mapSchemas(schema, (node) =>
    typeof node.$ref === 'string'
      ? { ...node, $ref: node.$ref.replace(/^#(?!\/(\$defs|definitions)\/)/, '#/properties/value') }
      : node,
  ) as Fields;
  const root = { type: 'object', properties: { value }, required: ['value'], additionalProperties: false };
  return { ...root, ...(isFields($defs) && { $defs }), ...(isFields(definitions) && { definitions }) };
}

/** No provider takes a union at the root of a tool's input. Its properties are listed, and the rule is described. */
function flatten(schema: JsonSchema): JsonSchema {
  const entries = Object.entries(schema);
  const rules = Object.fromEntries(entries.filter(([keyword]) => BANNED_AT_ROOT.includes(keyword)));
  const options = new Map<string, unknown[]>();
  const seen = new Set<unknown>();
  const collect = (node: unknown): void => {
    if (!isFields(node) || seen.has(node)) return;
    seen.add(node);
    for (const [name, property] of Object.entries(node.properties ?? {}))
      options.set(name, [...(options.get(name) ?? []), property]);
    if (typeof node.$ref === 'string') collect(resolve(schema, node.$ref));
    COMBINATORS.flatMap((keyword) => node[keyword]).forEach(collect);
  };
  collect(schema);
  return {
    ...Object.fromEntries(entries.filter(([keyword]) => !(keyword in rules))),
    ...withNote(schema.description, rules),
    type: 'object',
    properties: Object.fromEntries(
      [...options].map(([name, anyOf]) => [name, anyOf.length > 1 ? { anyOf } : anyOf[0]]),
    ),
  };
}

function convert(original: JsonSchema, use: 'tool' | 'output', dialect?: Dialect): WireSchema {
  const { $schema: _version, ...bare } = wellFormed(original);
  const plain = bare.type === 'object' && !BANNED_AT_ROOT.some((keyword) => keyword in bare);
  const wrapped = !plain && use === 'output';
  const root = plain ? bare : wrapped ? wrap(bare) : flatten(bare);
  const strict = dialect && (plain || wrapped) ? toStrict(root, dialect) : undefined;
  const loose = (): StrictSchema => ({
    schema: mapSchemas({ ...root, properties: root.properties ?? {} }, withItems) as JsonSchema,
    optionals: 0,
    unions: 0,
  });
  const form = strict ?? loose();
  const unwrap: Restore = (value) => {
    if (!isFields(value) || Object.keys(value).join() !== 'value') return value;
    return ((form.restore?.(value) ?? value) as Fields).value;
  };
  return { ...form, restore: wrapped ? unwrap : form.restore, strict: strict !== undefined, wrapped };
}

function converters(dialect?: Dialect): Record<'tool' | 'output', (schema: JsonSchema) => WireSchema> {
  return {
    tool: byIdentity((schema) => convert(schema, 'tool', dialect)),
    output: byIdentity((schema) => convert(schema, 'output', dialect)),
  };
}

/** Strict where the vendor's strict mode can express the schema, and otherwise like `looseSchemas`. */
export const openAiSchemas = converters(OPENAI);
export const anthropicSchemas = converters(ANTHROPIC);
export const looseSchemas = converters();

const outputRule = byIdentity(
  ({ $schema: _version, ...schema }: JsonSchema) =>
    `Give your final answer as JSON alone, with no code fence, valid for this JSON Schema:\n${JSON.stringify(wellFormed(schema))}`,
);

/** The instructions, followed by a request for this output if there is one. */
export function instructionsWith(instructions: string | undefined, output?: JsonSchema): string | undefined {
  const parts = [wellFormed(instructions), output && outputRule(output)];
  return parts.filter((part) => part?.trim()).join('\n\n') || undefined;
}

/** JSON written for a wire schema, as JSON for the original. Text that needs no change, or is not JSON, is kept. */
export function restoreText(text: string, wire: WireSchema | undefined): string {
  const value = wire?.restore && parseJson(text);
  if (value === undefined) return text;
  const restored = JSON.stringify(wire?.restore?.(value));
  return restored === JSON.stringify(value) ? text : restored;
}
