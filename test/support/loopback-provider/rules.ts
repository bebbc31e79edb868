import { createHmac } from 'node:crypto';
import type { StatusFault } from './types';

export class Rejection extends Error {
  constructor(readonly fault: StatusFault) {
    super(fault.message);
  }
}

export function demand(condition: unknown, message: string, status = 400): asserts condition {
  if (!condition) throw new Rejection({ status, message });
}

export function onlyFields(value: object, allowed: string, where: string) {
  const names = allowed.split(' ');
  for (const key of Object.keys(value)) demand(names.includes(key), `${where}: unknown field '${key}'`);
}

export function checkToolNames(names: string[], limit: number) {
  for (const name of names) demand(/^[\w-]+$/.test(name) && name.length <= limit, `Invalid tool name '${name}'`);
  demand(new Set(names).size === names.length, 'Tool names must be unique');
}

/** The secret is fixed, so that what one server signed is good on the next. */
export function sign(...values: unknown[]) {
  return createHmac('sha256', 'loopback').update(JSON.stringify(values)).digest('base64url');
}

export function parseOrKeep(text: string) {
  try {
    return JSON.parse(text);
  } catch {
    return text;
  }
}

export function isObject(value: unknown) {
  return typeof value === 'object' && value !== null && !Array.isArray(value);
}

export function textIn(content: any): string {
  return typeof content === 'string' ? content : (content ?? []).map((part: any) => part.text ?? '').join('');
}

export function prefixedResult(content: unknown) {
  const text = textIn(content);
  const isError = text.startsWith('Error: ');
  return { role: 'tool' as const, text: isError ? text.slice('Error: '.length) : text, isError };
}

export function halves(text: string) {
  const middle = Math.ceil(text.length / 2);
  return [text.slice(0, middle), text.slice(middle)].filter(Boolean);
}

/** Checks that each call has a fresh, legal id and exactly one answer. */
export function callLedger(legal: RegExp) {
  const seen = new Set<string>();
  const open = new Set<string>();
  return {
    call(id: string, name: string) {
      demand(typeof id === 'string' && legal.test(id), `Invalid tool call id '${id}'`);
      demand(!seen.has(id), `Duplicate tool call id '${id}'`);
      checkToolNames([name], 128);
      seen.add(id);
      open.add(id);
    },
    answer(id: string) {
      demand(open.delete(id), `No open tool call found for the result with id '${id}'`);
    },
    settle() {
      demand(open.size === 0, `No tool result found for tool call ${[...open].join(', ')}`);
    },
  };
}

export function openAiError({ status, message, code }: StatusFault) {
  const usual = status >= 500 ? 'server_error' : status === 429 ? 'rate_limit_error' : 'invalid_request_error';
  return {
    error: {
      message,
      type: code === 'insufficient_quota' ? code : usual,
      param: null,
      code: code ?? { 401: 'invalid_api_key', 429: 'rate_limit_exceeded' }[status] ?? null,
    },
  };
}
