import type Anthropic from '@anthropic-ai/sdk';
import type OpenAI from 'openai';
import type { APIError } from 'openai';
import type { Endpoint } from './endpoints';
import { createFetch } from './fetch';
import { isFields } from './values';

/**
 * Each SDK adds the headers in its vendor's `_CUSTOM_HEADERS` variable to every client, and they may hold secrets.
 * A null takes one off again.
 */
function headersFor(endpoint: Endpoint, vendor: 'openai' | 'anthropic'): Record<string, string | null> {
  const headers: Record<string, string | null> = {};
  if (endpoint.name !== vendor) {
    const ambient = process.env[`${vendor.toUpperCase()}_CUSTOM_HEADERS`] ?? '';
    for (const line of ambient.split('\n')) if (line.includes(':')) headers[line.split(':')[0]!.trim()] = null;
  }
  return { ...headers, Authorization: endpoint.apiKey ? `Bearer ${endpoint.apiKey}` : null, ...endpoint.headers };
}

function commonOptions(endpoint: Endpoint): {
  apiKey: string;
  baseURL: string;
  maxRetries: number;
  timeout: number;
  fetch: typeof fetch;
} {
  // Without some key, an SDK would look for its vendor's own.
  const apiKey = endpoint.apiKey ?? 'none';
  const timeout = endpoint.idleTimeoutMs;
  return { apiKey, baseURL: endpoint.baseUrl, maxRetries: 0, timeout, fetch: createFetch(timeout) };
}

export async function openAiClient(endpoint: Endpoint): Promise<OpenAI> {
  const { OpenAI: Base } = await import('openai');
  class Client extends Base {
    // The SDK keeps only a body's `error` field. Gemini sends a list of bodies, and vLLM the bare error.
    protected override makeStatusError(
      status: number,
      body: object,
      text: string | undefined,
      headers: Headers,
    ): APIError {
      const first: unknown = Array.isArray(body) ? body[0] : body;
      return super.makeStatusError(
        status,
        isFields(first) && first.error ? first : { error: first ?? text },
        text,
        headers,
      );
    }
  }
  return new Client({
    ...commonOptions(endpoint),
    adminAPIKey: null,
    organization: null,
    project: null,
    defaultHeaders: headersFor(endpoint, 'openai'),
  });
}

export async function anthropicClient(endpoint: Endpoint): Promise<Anthropic> {
  const { Anthropic: Client } = await import('@anthropic-ai/sdk');
  return new Client({
    ...commonOptions(endpoint),
    streamIdleTimeout: null,
    openTelemetry: false,
    defaultHeaders: headersFor(endpoint, 'anthropic'),
  });
}
