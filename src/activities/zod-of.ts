import { LRUCache } from 'lru-cache';
import type { z } from 'zod';
import { isPlainObject, type JsonSchema } from '../agent/json';

const converted = new LRUCache<string, z.ZodType>({ max: 200 });

/** Throws if zod cannot express the schema. */
export async function zodOf(schema: JsonSchema): Promise<z.ZodType> {
  const key = JSON.stringify(schema);
  if (!converted.has(key))
    converted.set(key, (await import('zod')).fromJSONSchema(JSON.parse(key, noStricter) as JsonSchema));
  return converted.get(key)!;
}

/** Zod would read a format more narrowly than the pattern beside it, and `\p{…}` as plain letters. */
function noStricter(_key: string, node: unknown): unknown {
  if (!isPlainObject(node) || typeof node.pattern !== 'string') return node;
  const { format: _format, pattern, ...rest } = node;
  return /\\p\{/i.test(pattern) ? rest : { ...rest, pattern };
}
