import { PerdureError } from '../../agent/errors';

/** Changes a built-in provider, or declares a new one. Each field wins over its environment variable. */
export interface ProviderSettings {
  /** Default: the built-in's own, or `chat` for a new name. */
  protocol?: 'responses' | 'messages' | 'chat';
  /** Default: `<PROVIDER>_API_KEY`. */
  apiKey?: string;
  /** Default: `<PROVIDER>_BASE_URL`, then the vendor's address. */
  baseUrl?: string;
  /** Sent with every request. */
  headers?: Record<string, string>;
  /** How long a call may be silent. A ping counts as a sign of life. Default: `PERDURE_STREAM_IDLE_TIMEOUT_MS`, then ten minutes. */
  idleTimeoutMs?: number;
}

/** Where one provider's calls go. */
export interface Endpoint {
  name: string;
  protocol: NonNullable<ProviderSettings['protocol']>;
  apiKey: string | undefined;
  baseUrl: string;
  headers: Record<string, string>;
  idleTimeoutMs: number;
}

export const BUILT_INS = new Map<string, Pick<ProviderSettings, 'protocol' | 'baseUrl'> & { needsKey?: true }>([
  ['openai', { protocol: 'responses', baseUrl: 'https://api.openai.com/v1', needsKey: true }],
  ['anthropic', { protocol: 'messages', baseUrl: 'https://api.anthropic.com', needsKey: true }],
  ['google', { baseUrl: 'https://generativelanguage.googleapis.com/v1beta/openai', needsKey: true }],
  ['groq', { baseUrl: 'https://api.groq.com/openai/v1', needsKey: true }],
  ['openrouter', { baseUrl: 'https://openrouter.ai/api/v1', needsKey: true }],
  ['deepseek', { baseUrl: 'https://api.deepseek.com', needsKey: true }],
  ['ollama', { baseUrl: 'http://127.0.0.1:11434/v1' }],
  ['compatible', {}],
]);

const IDLE_VARIABLE = 'PERDURE_STREAM_IDLE_TIMEOUT_MS';
/** A reasoning model can think for minutes without a word. */
const DEFAULT_IDLE_TIMEOUT_MS = 600_000;
const LONGEST_TIMER_MS = 2 ** 31 - 1;

export function variableOf(provider: string, suffix: 'API_KEY' | 'BASE_URL'): string {
  return `${provider.toUpperCase().replace(/\W/g, '_')}_${suffix}`;
}

function firstSet(...values: (string | undefined)[]): string | undefined {
  return values.map((value) => value?.trim()).find(Boolean);
}

function demand(condition: unknown, message: string): asserts condition {
  if (!condition) throw new PerdureError('provider_config', message);
}

/** Throws a `provider_config` error that names what to set. */
export function resolveEndpoint(name: string, settings: ProviderSettings, env: NodeJS.ProcessEnv): Endpoint {
  const builtIn = BUILT_INS.get(name);
  const keyVariable = variableOf(name, 'API_KEY');
  const urlVariable = variableOf(name, 'BASE_URL');
  const fix = (variable: string, field: string): string =>
    `Set ${variable} on the worker, or pass providers.${name}.${field}.`;

  const protocol = settings.protocol ?? builtIn?.protocol ?? 'chat';
  demand(
    /^(responses|messages|chat)$/.test(protocol),
    `providers.${name}.protocol must be responses, messages or chat.`,
  );
  const apiKey = firstSet(settings.apiKey, env[keyVariable]);
  demand(apiKey || !builtIn?.needsKey, `There is no API key for ${name}. ${fix(keyVariable, 'apiKey')}`);
  demand(
    !/[^ -~]/.test(apiKey ?? ''),
    `The API key for ${name} holds a line break or a character outside ASCII. ${fix(keyVariable, 'apiKey')}`,
  );
  const baseUrl = firstSet(settings.baseUrl, env[urlVariable], builtIn?.baseUrl);
  demand(baseUrl, `There is no base URL for ${name}. ${fix(urlVariable, 'baseUrl')}`);
  demand(
    /^https?:\/\/[^/@]+(\/|$)/i.test(baseUrl) && URL.canParse(baseUrl),
    `The base URL for ${name} must be an http or https URL with no user or password. ${fix(urlVariable, 'baseUrl')}`,
  );
  const idleTimeoutMs = settings.idleTimeoutMs ?? Number(firstSet(env[IDLE_VARIABLE]) ?? DEFAULT_IDLE_TIMEOUT_MS);
  demand(
    idleTimeoutMs > 0,
    `The stream idle timeout must be a positive number of milliseconds. ${fix(IDLE_VARIABLE, 'idleTimeoutMs')}`,
  );

  const headers: Record<string, string> = {};
  if (name === 'openai') {
    const organization = firstSet(env.OPENAI_ORG_ID);
    const project = firstSet(env.OPENAI_PROJECT_ID);
    if (organization) headers['OpenAI-Organization'] = organization;
    if (project) headers['OpenAI-Project'] = project;
  }
  for (const [header, value] of Object.entries(settings.headers ?? {})) {
    demand(
      /^[\w!#$%&'*+.^`|~-]+$/.test(header) && typeof value === 'string' && !/[^\t -\xff]/.test(value.trim()),
      `providers.${name}.headers has an invalid name or value at ${JSON.stringify(header)}.`,
    );
    headers[header] = value.trim();
  }
  return {
    name,
    protocol,
    apiKey,
    baseUrl,
    headers,
    idleTimeoutMs: Math.min(Math.ceil(idleTimeoutMs), LONGEST_TIMER_MS),
  };
}
