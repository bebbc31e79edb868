import { isPerdureError, messageOf, PerdureError } from '../../agent/errors';
import type { ModelFault, Provider } from '../../agent/model';
import { toProvider } from './adapter';
import { BUILT_INS, resolveEndpoint, variableOf, type Endpoint, type ProviderSettings } from './endpoints';
import { redact, toFault, type ApiFailure } from './faults';

export type { ProviderSettings };

export interface ProvidersOptions {
  /** By name: settings for a built-in or a new provider, or a function that stands in for one. */
  providers?: Record<string, Provider | ProviderSettings>;
  /** Where keys and base URLs are read, at each call. Default: `process.env`. */
  env?: NodeJS.ProcessEnv;
}

export interface ProviderDescription {
  name: string;
  keyVariable: string;
  /** Whether it has the key and the base URL that it needs. No call is made to find out if they work. */
  configured: boolean;
}

const ADAPTERS = {
  responses: () => import('./responses'),
  messages: () => import('./messages'),
  chat: () => import('./chat'),
};

function declared({ providers = {} }: ProvidersOptions): Map<string, Provider | ProviderSettings> {
  const builtIns = [...BUILT_INS.keys()].map((name): [string, ProviderSettings] => [name, {}]);
  return new Map([...builtIns, ...Object.entries(providers).filter(([, provider]) => provider)]);
}

async function connect(endpoint: Endpoint): Promise<Provider> {
  const { createAdapter } = await ADAPTERS[endpoint.protocol]();
  return toProvider(await createAdapter(endpoint), endpoint);
}

function secretsOf(name: string, provider: Provider | ProviderSettings | undefined, env: NodeJS.ProcessEnv): string[] {
  const settings = typeof provider === 'object' ? provider : {};
  const headers = Object.entries(settings.headers ?? {})
    .filter(([header]) => /auth|key|token|secret|cookie/i.test(header))
    .map(([, value]) => String(value).replace(/^(Bearer|Basic) /i, ''));
  // A function may have used any provider's key.
  const variables =
    typeof provider === 'function'
      ? Object.keys(env).filter((variable) => variable.endsWith('_API_KEY'))
      : [variableOf(name, 'API_KEY')];
  return [settings.apiKey, ...headers, ...variables.map((variable) => env[variable])]
    .map((secret) => secret?.trim() ?? '')
    .filter((secret) => secret !== '' && secret !== name);
}

/** A throw is a mistake in code unless it carries an HTTP status, and a mistake is not worth retrying. */
function thrownFault(error: unknown, name: string): ModelFault {
  if (isPerdureError(error) && error.code === 'provider_config')
    return { type: 'fault', kind: 'config', message: error.message };
  if (typeof (error as ApiFailure | undefined)?.status === 'number') return toFault(error, name);
  return { type: 'fault', kind: 'rejected', message: `The provider ${name} threw: ${messageOf(error)}` };
}

/** One provider that hands each request to the one that it names. It never throws. */
export function createProviders(options: ProvidersOptions = {}): Provider {
  const { env = process.env } = options;
  const providers = declared(options);
  const connections = new Map<string, { identity: string; provider: Promise<Provider> }>();

  function find(name: string): Provider | Promise<Provider> {
    const provider = providers.get(name);
    if (typeof provider === 'function') return provider;
    if (!provider) {
      const known = [...providers.keys()].join(', ');
      const advice = `Write the model as provider:model with one of ${known}, or declare it in the providers option.`;
      throw new PerdureError('provider_config', `Unknown provider ${JSON.stringify(name)}. ${advice}`);
    }
    const endpoint = resolveEndpoint(name, provider, env);
    const identity = JSON.stringify(endpoint);
    let connection = connections.get(name);
    if (connection?.identity !== identity)
      connections.set(name, (connection = { identity, provider: connect(endpoint) }));
    return connection.provider;
  }

  return async (request, context) => {
    const name = request.provider;
    let fault: ModelFault;
    try {
      const outcome = await (await find(name))(request, context);
      if (outcome?.type === 'reply' && Array.isArray(outcome.parts)) return outcome;
      fault =
        outcome?.type === 'fault'
          ? outcome
          : { type: 'fault', kind: 'config', message: `The provider ${name} returned neither a reply nor a fault.` };
    } catch (error) {
      fault = thrownFault(error, name);
    }
    return { ...fault, message: redact(messageOf(fault), secretsOf(name, providers.get(name), env)) };
  };
}

/** Every provider that a model may name, and whether it is ready for a call. */
export function describeProviders(options: ProvidersOptions = {}): ProviderDescription[] {
  return [...declared(options)].map(([name, provider]) => {
    const keyVariable = variableOf(name, 'API_KEY');
    try {
      if (typeof provider !== 'function') resolveEndpoint(name, provider, options.env ?? process.env);
      return { name, keyVariable, configured: true };
    } catch {
      return { name, keyVariable, configured: false };
    }
  });
}
