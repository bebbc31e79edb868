import type { z } from 'zod';
import { describeIssues } from '../agent/checks';
import { messageOf, PerdureError } from '../agent/errors';
import { sendable } from '../client/handle';
import type { Access } from './access';

type Parameter<Path> = Path extends `${string}:${infer Rest}`
  ? Rest extends `${infer Name}/${infer Tail}`
    ? Name | Parameter<Tail>
    : Rest
  : never;

export interface Call<Path = string, Body = unknown, Query = unknown> {
  access: Access;
  request: Request;
  parameters: Record<Parameter<Path>, string>;
  body: Body;
  query: Query;
}

/** A row of the table from which both the server and its OpenAPI document are made. */
export interface Route<Path extends string = string, Body = unknown, Query = unknown> {
  /** OpenAPI's `operationId`. */
  name: string;
  method: 'get' | 'post';
  path: Path;
  summary: string;
  header?: 'Idempotency-Key' | 'Last-Event-ID';
  body?: z.ZodType<Body>;
  query?: z.ZodType<Query>;
  response: z.ZodType | 'events';
  operator?: true;
  /** Settles something that a run waits for, which a caller may do only with `canDecide`. */
  decides?: boolean;
  /** Gives a response, or a value to send as JSON. Nothing is sent as `{}`. */
  handle(call: Call<Path, Body, Query>): unknown;
}

export function route<Path extends string, Body, Query>(definition: Route<Path, Body, Query>): Route {
  return definition as Route;
}

export function checked<T>(schema: z.ZodType<T> | undefined, value: unknown, what: string): T | undefined {
  const parsed = schema?.safeParse(value);
  if (parsed?.error) throw new PerdureError('invalid_input', `The ${what} is invalid: ${describeIssues(parsed.error)}`);
  return parsed?.data;
}

/** This much past the limit is read and dropped, since a client that is cut off while it writes sees no answer. */
const DISCARD_BYTES = 64 * 1024 * 1024;

/** Counts the bytes as they come, since a length may be absent or untrue. An empty body reads as `{}`. */
export async function readJson(request: Request, maxBytes: number): Promise<unknown> {
  const chunks: Uint8Array[] = [];
  let bytes = 0;
  for await (const chunk of (request.body ?? []) as AsyncIterable<Uint8Array>) {
    bytes += chunk.length;
    if (bytes <= maxBytes) chunks.push(chunk);
    else if (bytes > maxBytes + DISCARD_BYTES) break;
  }
  if (bytes > maxBytes) throw new PerdureError('too_large', `The body is over the limit of ${maxBytes} bytes.`);
  try {
    return sendable(
      JSON.parse(new TextDecoder('utf-8', { fatal: true }).decode(Buffer.concat(chunks)) || '{}'),
      'the body',
    );
  } catch (error) {
    throw new PerdureError('invalid_input', `The body cannot be read as JSON: ${messageOf(error)}`);
  }
}
