import { EventSourceParserStream } from 'eventsource-parser/stream';
import type { Pending, RunEvent } from '../../src/agent/events';
import type { JsonSchema } from '../../src/agent/json';
import type { NodePlan } from '../../src/agent/plan';
import { token } from './token';

export interface DefinitionInfo {
  name: string;
  kind: 'agent' | 'workflow';
  description?: string | null;
  input?: JsonSchema | null;
  nodes?: NodePlan[] | null;
}

export type InboxItem = Pending & { rootId: string; name: string };

const RECONNECT_MS = 500;

export class ApiError extends Error {
  constructor(
    message: string,
    /** 0 if there was no response. */
    readonly status: number,
  ) {
    super(message);
  }
}

export function runPath(id: string): string {
  return `/runs/${encodeURIComponent(id)}`;
}

export async function request(path: string, init: RequestInit = {}, more?: Record<string, string>): Promise<Response> {
  const headers = { authorization: `Bearer ${token()}`, ...more };
  const response = await fetch(`api${path}`, { ...init, headers }).catch(() => {
    throw new ApiError('The server does not answer. Is perdure dev still running?', 0);
  });
  if (response.ok) return response;
  const body = (await response.json().catch(() => ({}))) as { error?: { message?: string } };
  throw new ApiError(body.error?.message ?? `The server answered ${response.status}.`, response.status);
}

export async function get<T>(path: string, signal?: AbortSignal): Promise<T> {
  return (await (await request(path, { signal })).json()) as T;
}

export function post(path: string, body: object = {}): Promise<Response> {
  return request(path, { method: 'POST', body: JSON.stringify(body) }, { 'content-type': 'application/json' });
}

/** Posts something that makes a run, and opens that run. */
export async function postAndOpen(path: string, body: object): Promise<void> {
  const { id } = (await (await post(path, body)).json()) as { id: string };
  location.hash = runPath(id);
}

/** Reads a run's events to the end, and resumes after a lost connection. `EventSource` cannot send a token. */
export async function follow(id: string, signal: AbortSignal, onEvent: (event: RunEvent) => void): Promise<void> {
  let resume: Record<string, string> = {};
  while (!signal.aborted) {
    try {
      const { body } = await request(`${runPath(id)}/events`, { signal }, resume);
      const reader = body!.pipeThrough(new TextDecoderStream()).pipeThrough(new EventSourceParserStream()).getReader();
      for (let next; !(next = await reader.read()).done;) {
        if (!next.value.id) continue;
        const event = JSON.parse(next.value.data) as RunEvent;
        resume = { 'last-event-id': next.value.id };
        onEvent(event);
        if (event.type === 'end') return;
      }
    } catch (error) {
      if (error instanceof ApiError && error.status >= 400 && error.status < 500) throw error;
    }
    await new Promise((resolve) => setTimeout(resolve, RECONNECT_MS));
  }
}

export function download(name: string, content: Blob): void {
  const href = URL.createObjectURL(content);
  Object.assign(document.createElement('a'), { href, download: name }).click();
  URL.revokeObjectURL(href);
}
