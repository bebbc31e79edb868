import { createHash } from 'node:crypto';
import { readFile } from 'node:fs/promises';
import type { Ref } from '../agent/entries';
import { messageOf, PerdureError } from '../agent/errors';
import { isPlainObject, type Json, type JsonObject } from '../agent/json';
import type { RunResult } from '../agent/result';

export const RECORDING_FORMAT = 1;

/** One Temporal execution: a run, a child, or a continuation of either. */
export interface Execution {
  /** The run's id. */
  id: string;
  /** Temporal's history in its JSON form, with each JSON payload spelled out as `{ "$json": value }`. */
  events: JsonObject[];
}

/** A run and everything beneath it, as plain JSON. It is never encrypted. */
export interface Recording {
  type: 'perdure.recording';
  format: number;
  /** The SHA-256 of all the other fields. */
  checksum: string;
  id: string;
  /** The definition's. */
  name: string;
  redacted: boolean;
  /** Null for a run that was still open, and for a thread. */
  result: RunResult | null;
  /** Children whose histories retention had deleted. */
  missing: string[];
  /** Each run's executions in order, and a parent before its children. */
  executions: Execution[];
  /** What the runs keep in the store, by the name that they know it under. */
  values: Record<string, Json>;
}

/** A recording, its JSON text, or the path or URL of its file. */
export type RecordingSource = Recording | string | URL;

export type RecordingContent = Omit<Recording, 'type' | 'format' | 'checksum'>;

export function recordingOf(content: RecordingContent): Recording {
  const head = { type: 'perdure.recording', format: RECORDING_FORMAT } as const;
  return { ...head, checksum: checksumOf({ ...head, ...content }), ...content };
}

function checksumOf(content: object): string {
  return createHash('sha256').update(JSON.stringify(content)).digest('hex');
}

/** JSON with one line for each event and stored value, which keeps a file small and its diffs readable. */
export function recordingText({ executions, values, ...head }: Recording): string {
  const fields = (record: object): string[] =>
    Object.entries(record).map(([key, value]) => `${JSON.stringify(key)}:${JSON.stringify(value)}`);
  const histories = executions.map(
    ({ id, events }) => `{"id":${JSON.stringify(id)},"events":[\n${events.map((e) => JSON.stringify(e)).join(',\n')}]}`,
  );
  const body = [`"executions":[\n${histories.join(',\n')}]`, `"values":{\n${fields(values).join(',\n')}}`];
  return `{${[...fields(head), ...body].join(',\n')}}\n`;
}

/** Reads a recording and checks that it is whole. Throws `invalid_recording` if not. */
export async function readRecording(source: RecordingSource): Promise<Recording> {
  if (isPlainObject(source)) return checked(source, 'The recording');
  const given = source as string | URL;
  const isText = typeof given === 'string' && /^\s*(\{|$)/.test(given);
  const subject = isText ? 'The recording' : `The recording ${String(given)}`;
  const bytes = isText
    ? Buffer.from(given)
    : await readFile(given).catch((error: unknown) => {
        throw invalid(subject, `cannot be read: ${messageOf(error)}.`);
      });
  let parsed: unknown;
  try {
    parsed = JSON.parse(new TextDecoder().decode(bytes));
  } catch (error) {
    throw invalid(subject, `is cut off or is not JSON (${messageOf(error)}). Export the run again.`);
  }
  return checked(parsed, subject);
}

function checked(value: unknown, subject: string): Recording {
  if (!isPlainObject(value) || value.type !== 'perdure.recording')
    throw invalid(subject, 'was not made by Perdure. Make one with: perdure export <id>');
  const { checksum, ...content } = value;
  if (Number(value.format) > RECORDING_FORMAT) {
    const formats = `has format ${Number(value.format)}, and this Perdure reads up to ${RECORDING_FORMAT}`;
    throw invalid(subject, `${formats}. Upgrade Perdure to read it.`);
  }
  if (checksum !== checksumOf(content)) {
    const remedy = 'Export the run again; to take something out, give the export a redact hook.';
    throw invalid(subject, `was edited or damaged: its checksum does not match. ${remedy}`);
  }
  return value as unknown as Recording;
}

function invalid(subject: string, problem: string): PerdureError {
  return new PerdureError('invalid_recording', `${subject} ${problem}`);
}

/** Stricter than `isRef`, for a search through data that also holds JSON Schemas and users' values. */
export function isStoreRef(value: unknown): value is Ref {
  const { $ref, bytes } = (value ?? {}) as Partial<Ref>;
  return typeof bytes === 'number' && typeof $ref === 'string' && /^[\da-f]{64}$/.test($ref);
}

/** Calls `visit` for every object in a JSON value, outermost first. */
export function eachObject(value: unknown, visit: (object: Record<string, unknown>) => void): void {
  if (typeof value !== 'object' || value === null) return;
  if (!Array.isArray(value)) visit(value as Record<string, unknown>);
  for (const item of Object.values(value)) eachObject(item, visit);
}
