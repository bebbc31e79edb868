import { z } from 'zod';
import { jsonSchemaOf } from '../agent/checks';
import type { Definition } from '../agent/definition';
import type { JsonSchema } from '../agent/json';
import type { Route } from './route';
import { inputSchemaOf } from './run-routes';
import { failure } from './schemas';

const PARAMETER = /:(\w+)/g;

function content(schema: z.ZodType): object {
  return { 'application/json': { schema: jsonSchemaOf(schema, 'OpenAPI') } };
}

function operationOf({ name, path, summary, header, body, query, response }: Route): object {
  const text = { type: 'string' };
  const queried = (query && jsonSchemaOf(query, name).properties) ?? {};
  const sent = response === 'events' ? { 'text/event-stream': { schema: text } } : content(response);
  return {
    operationId: name,
    summary,
    parameters: [
      ...[...path.matchAll(PARAMETER)].map(([, key]) => ({ name: key, in: 'path', required: true, schema: text })),
      ...Object.entries(queried as Record<string, JsonSchema>).map(([key, schema]) => ({
        name: key,
        in: 'query',
        schema,
      })),
      ...(header ? [{ name: header, in: 'header', schema: text }] : []),
    ],
    requestBody: body && { required: !body.safeParse({}).success, content: content(body) },
    responses: { 200: { description: summary, content: sent }, default: { $ref: '#/components/responses/Error' } },
  };
}

/** A recursive schema refers to its own root, which moves when it is put into the document. */
function placed(schema: JsonSchema, pointer: string): unknown {
  return JSON.parse(JSON.stringify(schema), (key, value: unknown) =>
    key === '$ref' && typeof value === 'string' ? value.replace(/^#/, pointer) : value,
  );
}

function openApiOf(routes: readonly Route[], definitions: Iterable<Definition>, basePath: string): object {
  const paths: Record<string, Record<string, object>> = {};
  for (const route of routes) (paths[route.path.replace(PARAMETER, '{$1}')] ??= {})[route.method] = operationOf(route);
  const inputs = [...definitions].map((definition) => {
    const key = `${definition.name}.input`;
    return [key, placed(inputSchemaOf(definition), `#/components/schemas/${key}`)] as const;
  });
  return {
    openapi: '3.1.0',
    info: { title: 'Perdure', version: '1' },
    servers: [{ url: basePath || '/' }],
    security: [{ bearer: [] }],
    paths,
    components: {
      securitySchemes: { bearer: { type: 'http', scheme: 'bearer' } },
      responses: { Error: { description: 'A refusal or a fault', content: content(failure) } },
      schemas: Object.fromEntries(inputs),
    },
  };
}

/** `routes`, and the route of their document. */
export function withOpenApi(routes: readonly Route[], basePath: string): Route[] {
  const all: Route[] = [
    ...routes,
    {
      name: 'getOpenApi',
      method: 'get',
      path: '/openapi.json',
      summary: 'Get this document',
      response: z.looseObject({ openapi: z.string() }),
      handle: ({ access }) => openApiOf(all, access.definitions.values(), basePath),
    },
  ];
  return all;
}
