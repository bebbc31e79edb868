import type { JsonSchemaType, JsonSchemaValidator } from '@modelcontextprotocol/client';
import { AjvJsonSchemaValidator } from '@modelcontextprotocol/client/validators/ajv';

const validators = new WeakMap<object, JsonSchemaValidator<unknown> | undefined>();

/** How `value` breaks a server's `schema`, if it does. */
export function violation(schema: object, value: unknown): string | undefined {
  if (!validators.has(schema)) validators.set(schema, compile(schema));
  return validators.get(schema)?.(value).errorMessage;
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
