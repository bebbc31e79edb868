import { type Context, Hono } from 'hono';
import { cors } from 'hono/cors';
import { checkCount, checkKeys } from '../agent/checks';
import { idOf, isDefinition } from '../agent/definition';
import { PerdureError } from '../agent/errors';
import { backendOf } from '../client/app';
import { Access, type Exposure } from './access';
import { CANNOT_DECIDE, httpFailureOf, refusal } from './errors';
import { createGate } from './gate';
import type { Handler, HandlerOptions, Identity } from './options';
import { checked, readJson, type Route } from './route';
import { routeTable } from './routes';

const KEYS = 'app expose token authorize context basePath allowedHosts allowedOrigins maxBodyBytes operator fallback';
const MAX_BODY_BYTES = 4 * 1024 * 1024;
const NOT_OPERATOR = { status: 403, code: 'forbidden', message: 'Only the master token may use this route.' } as const;

type Environment = { Variables: { access: Access } };

/** Serves an app's runs, approvals and threads over HTTP. */
export function createHandler<Caller extends Identity = Identity>(options: HandlerOptions<Caller>): Handler {
  checkKeys('createHandler', options, KEYS.split(' '));
  checkCount('createHandler', 'maxBodyBytes', options.maxBodyBytes, 1);
  const { allowedOrigins = [], maxBodyBytes = MAX_BODY_BYTES, fallback } = options;
  const exposure = exposureOf(options);
  const basePath = (options.basePath ?? '/api').replace(/\/$/, '');
  if (!/^(\/[\w.~-]+)*$/.test(basePath))
    throw new PerdureError('invalid_config', `basePath must be a path such as /api, not "${basePath}".`);
  const { warn } = backendOf(options.app);
  const gate = createGate(options, warn);

  const serve = async (route: Route, { req, var: { access } }: Context<Environment>): Promise<Response> => {
    const forbidden =
      (route.operator && !access.operator && NOT_OPERATOR) || (route.decides && !access.canDecide && CANNOT_DECIDE);
    if (forbidden) {
      // Another owner's run is a 404 here as everywhere.
      await access.run(req.param('id')!);
      return refusal(forbidden);
    }
    const reply = await route.handle({
      access,
      request: req.raw,
      parameters: req.param(),
      query: checked(route.query, req.query(), 'query'),
      body: route.method === 'post' && checked(route.body, await readJson(req.raw, maxBodyBytes), 'body'),
    });
    return reply instanceof Response ? reply : Response.json(reply ?? {});
  };

  const hono = new Hono<Environment>();
  hono.use(async ({ req }, next) => {
    const failure = gate.misdirected(req.raw);
    return failure ? refusal(failure) : next();
  });
  if (allowedOrigins.length > 0)
    hono.use(`${basePath}/*`, cors({ origin: [...allowedOrigins], allowMethods: ['GET', 'POST'], maxAge: 600 }));
  hono.use(`${basePath}/*`, async (context, next) => {
    const request = context.req.raw;
    // Node's adapter notices a client leaving only once the signal has been asked for.
    request.signal.throwIfAborted();
    const identified = await gate.identify(request);
    if ('status' in identified) return refusal(identified);
    const { caller } = identified;
    context.set('access', new Access(exposure, caller, async () => options.context?.(caller, request)));
    await next();
    const { headers } = context.res;
    headers.set('x-content-type-options', 'nosniff');
    if (!headers.has('cache-control')) headers.set('cache-control', 'no-store');
    return undefined;
  });
  for (const route of routeTable({ operator: exposure.operator, basePath }))
    hono.on(route.method, basePath + route.path, (context) => serve(route, context));
  hono.notFound(async ({ req, var: { access } }) => {
    if (fallback && !access) return fallback(req.raw);
    const message = `There is no such route. GET ${basePath}/openapi.json lists them.`;
    return refusal({ status: 404, code: 'not_found', message });
  });
  hono.onError((error, { req }) => refusal(httpFailureOf(error, req.raw.signal.aborted ? () => undefined : warn)));

  const handler = async (request: Request): Promise<Response> => {
    try {
      return await hono.fetch(request);
    } catch (error) {
      // Hono passes on what is not an Error, such as the reason why a client left.
      return refusal(httpFailureOf(error, request.signal.aborted ? () => undefined : warn));
    }
  };
  return Object.assign(handler, { token: gate.token, basePath });
}

function exposureOf({ app, expose, operator }: Pick<HandlerOptions, 'app' | 'expose' | 'operator'>): Exposure {
  if (!backendOf(app))
    throw new PerdureError(
      'invalid_config',
      'app must be what launch() or connect() resolves to. Is an await missing?',
    );
  if (!Array.isArray(expose) || !expose.every(isDefinition))
    throw new PerdureError('invalid_config', 'expose must list the agents and workflows that callers may start.');
  const byVersion = expose.toSorted((a, b) => idOf(a).version - idOf(b).version);
  return { app, definitions: new Map(byVersion.map((item) => [item.name, item])), operator: operator === true };
}
