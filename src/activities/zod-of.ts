import { LRUCache } from 'lru-cache';
import type { z } from 'zod';
import type { JsonSchema } from '../agent/json';

const converted = new LRUCache<string, z.ZodType>({ max: 200 });

/** Throws if zod cannot express the schema. */
export async function zodOf(schema: JsonSchema): Promise<z.ZodType> {
  const key = JSON.stringify(schema);
  if (!converted.has(key)) converted.set(key, (await import('zod')).fromJSONSchema(schema));
  return converted.get(key)!;
}
