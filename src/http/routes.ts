import { chatRoutes } from './chat-routes';
import { withOpenApi } from './openapi';
import { operatorRoutes } from './operator-routes';
import { pendingRoutes } from './pending-routes';
import type { Route } from './route';
import { runRoutes } from './run-routes';
import { threadRoutes } from './thread-routes';

/** Every route that a handler serves. */
export function routeTable({ operator, basePath }: { operator: boolean; basePath: string }): Route[] {
  const routes = [...runRoutes, ...pendingRoutes, ...threadRoutes, ...chatRoutes, ...operatorRoutes];
  return withOpenApi(
    routes.filter((route) => operator || !route.operator),
    basePath,
  );
}
