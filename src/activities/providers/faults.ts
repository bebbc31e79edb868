import { messageOf } from '../../agent/errors';
import type { ModelFault } from '../../agent/model';
import { variableOf } from './endpoints';
import { isFields, type Fields } from './values';

/** What both SDKs' errors have in common. An adapter throws the same for an error that arrives as an event. */
export interface ApiFailure {
  status?: number;
  headers?: Headers;
  error?: unknown;
  cause?: unknown;
}

const OUT_OF_CREDIT = /insufficient_quota|credit_balance_exhausted|usage_limit_exceeded|spend_limit_(exceeded|reached)/;
const OVERFLOW =
  /context_length_exceeded|exceed_context_size|context_window_exceeded|prompt is too long|maximum context length|exceeds? (the )?(available )?context (window|size|limit)|input token count.*exceeds/i;
/** Errors inside a stream have no status, so their type or code stands in. Any other is taken for a passing one. */
const STATUS_BY_CODE: [RegExp, number][] = [
  [/rate_limit|slow_down|overloaded|server_error/, 503],
  [/authentication|invalid_api_key/, 401],
  [/billing/, 402],
  [/permission/, 403],
  [/not_found_error|model_not_found/, 404],
  [/request_too_large/, 413],
  [/invalid|image|policy|unsupported|mismatch/, 400],
];
/** Groq reports the model's own slip as the request's fault. Another try may well go right. */
const SLIP = /tool_use_failed|json_validate_failed/;
const MAX_DETAIL_LENGTH = 2000;

export function failure(error: unknown, fields: ApiFailure = {}): Error {
  return Object.assign(new Error('The provider reported an error'), { error }, fields);
}

/** Gemini gives its delay among an error's details. */
function retryAfterMs(headers: Headers | undefined, details: unknown): number | undefined {
  const after = headers?.get?.('retry-after') ?? '';
  const candidates = [
    Number.parseFloat(headers?.get?.('retry-after-ms') ?? ''),
    after.trim() ? Number(after) * 1000 : NaN,
    Date.parse(after) - Date.now(),
    ...[details].flat().map((detail) => Number.parseFloat(isFields(detail) ? String(detail.retryDelay) : '') * 1000),
  ];
  const delay = candidates.find(Number.isFinite);
  return delay === undefined ? undefined : Math.max(0, Math.ceil(delay));
}

/** Fetch hides the reason for a failed connection in a chain of causes. */
function rootCause(error: unknown, depth = 0): string {
  const { cause, code, message } = (error ?? {}) as Fields;
  if (cause && depth < 5) return rootCause(cause, depth + 1);
  return !message && typeof code === 'string' ? code : messageOf(error);
}

/** Decides whether an error of a call may be retried, and words it. */
export function toFault(thrown: unknown, provider: string): ModelFault {
  const { status: httpStatus, headers, error } = (thrown ?? {}) as ApiFailure;
  const inner = isFields(error) && error.error ? error.error : error;
  const body = isFields(inner) ? inner : { message: inner };
  const codes = [body.type, body.code, isFields(body.details) ? body.details.error_code : undefined]
    .filter((code) => typeof code === 'string')
    .join(', ');
  // OpenRouter keeps the upstream provider's words apart from its own.
  const words = [body.message, isFields(body.metadata) ? body.metadata.raw : undefined];
  const detail = words.filter((text) => typeof text === 'string').join(' ') || rootCause(thrown);
  const status =
    httpStatus ??
    (typeof body.code === 'number' && body.code >= 400 && body.code < 600 ? body.code : undefined) ??
    STATUS_BY_CODE.find(([pattern]) => pattern.test(codes))?.[1];
  const label = [httpStatus && `HTTP ${httpStatus}`, codes].filter(Boolean).join(', ');
  const fault = (kind: ModelFault['kind'], advice = ''): ModelFault => ({
    type: 'fault',
    kind,
    message: `${advice}The call to ${provider} failed${label && ` (${label})`}: ${detail}`,
  });

  if (status === 402 || OUT_OF_CREDIT.test(codes))
    return fault('quota', `The ${provider} account is out of credit or over its spending limit. `);
  if (status === 401 || status === 403 || (status === 400 && /API key not valid|valid API key/i.test(detail)))
    return fault('auth', `Check ${variableOf(provider, 'API_KEY')} and what it may access. `);
  // Groq answers 413 to a request over the tokens-per-minute limit.
  const throttled = status === 429 || (status === 413 && /rate_limit|per minute/i.test(`${codes} ${detail}`));
  if (!throttled && (status === 413 || OVERFLOW.test(`${codes} ${detail}`))) return fault('overflow');

  if (status !== undefined && status >= 300 && status < 400)
    return fault(
      'config',
      `Redirects are not followed: set ${variableOf(provider, 'BASE_URL')} to the final address. `,
    );

  const delay = retryAfterMs(headers, body.details);
  if (SLIP.test(codes)) return fault('passing');
  const usual = status === undefined || status >= 500 || [408, 409, 429].includes(status);
  const told = headers?.get?.('x-should-retry');
  if (told === 'true' || (told !== 'false' && (usual || (throttled && delay !== undefined))))
    return { ...fault('passing'), ...(delay !== undefined && { retryAfterMs: delay }) };
  // OpenRouter answers 404 to media that the model cannot read.
  if (status === 404 && !/support \w+ input/.test(detail))
    return fault('config', `Check the model name and ${variableOf(provider, 'BASE_URL')}. `);
  return fault('rejected');
}

/** Takes secrets out of a message, also where a provider echoes one partly masked, and only then shortens it. */
export function redact(message: string, secrets: string[]): string {
  let text = message;
  for (const secret of secrets.toSorted((one, other) => other.length - one.length)) {
    // A short placeholder key such as "x" must not eat the letters of other words.
    const escaped = secret.replace(/\W/g, '\\$&');
    text = text.replaceAll(secret.length < 8 ? new RegExp(`(?<!\\w)${escaped}(?!\\w)`, 'g') : secret, '[redacted]');
  }
  return text
    .slice(0, MAX_DETAIL_LENGTH)
    .replace(/[\w-]+\*{3,}[\w-]*/g, '[redacted]')
    .toWellFormed();
}
