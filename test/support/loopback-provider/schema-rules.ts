import { demand, isObject, onlyFields } from './rules';

const COMMON = 'type description title properties required additionalProperties items anyOf enum const $ref $defs';
const FORMATS = 'date-time time date duration email hostname ipv4 ipv6 uuid'.split(' ');

function childrenOf(node: any): any[] {
  const { properties = {}, anyOf = [], oneOf = [], allOf = [], prefixItems = [], items, additionalProperties } = node;
  return [...Object.values(properties), ...anyOf, ...oneOf, ...allOf, ...prefixItems, items, additionalProperties];
}

function walk(node: any, visit: (node: any, depth: number) => void, depth = 0) {
  if (!isObject(node)) return;
  visit(node, depth);
  for (const child of childrenOf(node)) walk(child, visit, depth + (node.anyOf ? 0 : 1));
  for (const child of Object.values(node.$defs ?? {})) walk(child, visit, depth);
}

function target(root: any, reference: string) {
  const found = reference
    .split('/')
    .slice(1)
    .reduce((node, key) => node?.[key.replaceAll('~1', '/').replaceAll('~0', '~')], root);
  demand(found, `Invalid schema: reference '${reference}' not found`);
  return found;
}

const hasType = (node: any, type: string) => [node.type].flat().includes(type);

function checkClosed(node: any, formats: string[]) {
  demand(node.type || node.anyOf || node.$ref, "Invalid schema: schema must have a 'type' key");
  demand(!node.format || formats.includes(node.format), `Invalid schema: '${node.format}' is not a valid format`);
  demand(!/\(\?<?[=!]/.test(node.pattern ?? ''), 'Invalid schema: regex lookaround is not supported');
  if (hasType(node, 'object'))
    demand(node.additionalProperties === false, "Invalid schema: 'additionalProperties' must be false");
}

export function checkRoot(schema: any) {
  demand(schema?.type === 'object', "Invalid schema: the root must have type 'object'");
  for (const keyword of ['anyOf', 'oneOf', 'allOf'])
    demand(!(keyword in schema), `Invalid schema: '${keyword}' is not supported at the top level`);
  walk(schema, (node) => typeof node.$ref === 'string' && target(schema, node.$ref));
}

export function checkOpenAiSchema(schema: any, strict: boolean) {
  checkRoot(schema);
  demand(schema.properties, 'Invalid schema: object schema missing properties');
  let properties = 0;
  let values = 0;
  walk(schema, (node, depth) => {
    if (hasType(node, 'array')) demand(isObject(node.items), 'Invalid schema: array schema missing items');
    if (!strict) return;
    const bounds = 'minimum maximum exclusiveMinimum exclusiveMaximum multipleOf minItems maxItems';
    onlyFields(node, node.$ref ? '$ref' : `${COMMON} pattern format ${bounds}`, 'Invalid schema');
    checkClosed(node, FORMATS);
    const names = Object.keys(node.properties ?? {});
    for (const name of names) demand(node.required?.includes(name), `Invalid schema: 'required' is missing '${name}'`);
    properties += names.length;
    values += node.enum?.length ?? 0;
    demand(depth <= 10 && properties <= 5000 && values <= 1000, 'Invalid schema: too large or too deeply nested');
  });
}

/** The limits hold for all strict schemas of one request together. */
export function checkAnthropicSchemas(schemas: any[]) {
  let optional = 0;
  let unions = 0;
  const visit = (root: any, node: any, path: any[]) => {
    if (!isObject(node)) return;
    demand(!path.includes(node), 'Invalid schema: recursive schemas are not supported');
    onlyFields(node, `${COMMON} pattern format default minItems`, 'Invalid schema');
    checkClosed(node, [...FORMATS, 'uri']);
    demand((node.minItems ?? 0) <= 1, "Invalid schema: 'minItems' above 1 is not supported");
    for (const [name, property] of Object.entries<any>(node.properties ?? {})) {
      if (!node.required?.includes(name)) optional++;
      if (property.anyOf || Array.isArray(property.type)) unions++;
    }
    for (const child of node.$ref ? [target(root, node.$ref)] : childrenOf(node)) visit(root, child, [...path, node]);
  };
  for (const schema of schemas) visit(schema, schema, []);
  demand(optional <= 24, `Schemas contain too many optional parameters (${optional})`);
  demand(unions <= 16, `Schemas contain too many parameters with union types (${unions})`);
}
