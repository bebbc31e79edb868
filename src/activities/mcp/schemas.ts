import type { JsonSchemaType, JsonSchemaValidator } from '@modelcontextprotocol/client';
import { AjvJsonSchemaValidator } from '@modelcontextprotocol/client/validators/ajv';
import { LRUCache } from 'lru-cache';

const validators = new LRUCache<string, { validate?: JsonSchemaValidator<unknown> }>({ max: 1000 });

/** How `value` breaks a server's `schema`, if it does. */
export function violation(schema: object, value: unknown): string | undefined {
  const key = JSON.stringify(schema);
  if (!validators.has(key)) validators.set(key, { validate: compile(schema) });
  return validators.get(key)!.validate?.(value).errorMessage;
}

function compile(schema: object): JsonSchemaValidator<unknown> | undefined {
  try {
    // One engine each, since an engine takes two schemas with one `$id` for the same.
    return new AjvJsonSchemaValidator().getValidator(schema as JsonSchemaType);
  } catch {
    // A schema that only its server can read is left for the server to enforce.
    return undefined;
  }
}
