import { statSync } from 'node:fs';
import path from 'node:path';
import { type Definition, isDefinition } from '../agent/definition';
import { isPerdureError, messageOf, PerdureError } from '../agent/errors';
import { Registry } from '../agent/registry';
import type { LaunchOptions } from '../worker/options';

export interface LoadedModule {
  /** As the user gave it. */
  file: string;
  exports: Record<string, unknown>;
  /** The module's `config` export with its exported definitions, ready for `launch`. */
  options: LaunchOptions;
  /** The exported definitions and those that they use. */
  registry: Registry;
}

/** Imports a TypeScript or JavaScript file, in an ESM or a CommonJS project. */
export async function importFile(file: string): Promise<Record<string, unknown>> {
  const absolute = path.resolve(file);
  if (!statSync(absolute, { throwIfNoEntry: false })?.isFile()) {
    throw new PerdureError('not_found', `There is no file ${absolute}.`);
  }
  const { createJiti } = await import('jiti');
  const jiti = createJiti(absolute, { interopDefault: true, tsconfigPaths: true, virtualModules: packages(absolute) });
  try {
    return await jiti.import<Record<string, unknown>>(absolute);
  } catch (error) {
    if (isPerdureError(error)) throw error;
    throw new PerdureError('invalid_definition', `${file} could not be loaded: ${messageOf(error)}`, { cause: error });
  }
}

/** Loads a module of definitions. They may be named exports, the default export, or in a list or object that is one. */
export async function loadModule(file: string): Promise<LoadedModule> {
  const exports = await importFile(file);
  const fallback: unknown = exports.default;
  const named = { ...(isDefinition(fallback) ? {} : (fallback as object)), ...exports } as Record<string, unknown>;
  const definitions = [...new Set(Object.values(named).flat().filter(isDefinition))];
  if (definitions.length === 0) {
    const example = 'export const support = agent({ ... })';
    throw new PerdureError('invalid_definition', `${file} exports no agent or workflow. Export one: ${example}`);
  }
  const config = isDefinition(named.config) ? {} : (named.config as Partial<LaunchOptions> | undefined);
  return { file, exports, options: { ...config, definitions }, registry: new Registry(definitions) };
}

/** Throws `not_found`, with the names that the module does have. */
export function findDefinition({ file, registry }: LoadedModule, name: string): Definition {
  const definition = registry.find({ name });
  if (definition) return definition;
  throw new PerdureError(
    'not_found',
    `${file} has no agent or workflow "${name}". It has: ${registry.names.join(', ')}.`,
  );
}

/** Packages that need no transpiling. A module gets this copy of Perdure, so its folder need not have one installed. */
function packages(importer: string): Record<string, unknown> {
  const loaders: Record<string, () => unknown> = {
    zod: () => require(require.resolve('zod', { paths: [path.dirname(importer), __dirname] })),
  };
  for (const name of ['perdure', 'perdure/testing', 'perdure/http']) loaders[name] = () => require(name);
  const properties = Object.entries(loaders).map(([name, get]) => [name, { get, enumerable: true }]);
  return Object.defineProperties({}, Object.fromEntries(properties) as PropertyDescriptorMap);
}
