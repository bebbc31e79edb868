import type { DefinitionId } from './definition';
import type { RunContext } from './effect';
import type { Failure } from './errors';
import { fingerprint } from './hash';
import type { Json } from './json';
import type { ContentPart, ReplyPart } from './messages';
import type { Prompt } from './plan';
import type { NodeRecord } from './result';

// The journal is an append-only list of entries, which refer to each other by index. It holds an agent's transcript
// and a workflow's scope alike.

/** A JSON value in the store, named by the SHA-256 of its stored bytes. */
export interface Ref {
  $ref: string;
  bytes: number;
}

/** A value, or a reference to it. The wrapper keeps users' data from ever being taken for a reference. */
export type Stored<T = Json> = { value: T } | Ref;

export function isRef(stored: unknown): stored is Ref {
  return typeof stored === 'object' && stored !== null && '$ref' in stored;
}

/** Gives the value of something stored. Whoever passes one has fetched what it will be asked for. */
export type Load = <T>(stored: Stored<T>) => T;

/** No entry. */
export const NONE = -1;

/** A workflow's value, put together from other entries so that nothing is stored twice. */
export type Source =
  | Stored<Json | undefined>
  | { entry: number }
  | { entry: number; item: number }
  | { fields: Record<string, Source> }
  | { cells: number; length: number };

export interface PlanEntry {
  kind: 'plan';
  definition: DefinitionId;
  /** The first execution's run id, which no reuse of the workflow id shares. */
  key: string;
  /** The same of the top run. */
  rootKey: string;
  context: Stored<RunContext>;
  prompt?: Stored<Prompt>;
  /** Of the prompt. */
  fingerprint?: string;
}

export interface UserEntry {
  kind: 'user';
  content: Stored<ContentPart[]>;
  /** Written by Perdure: a repair request, a judge's reason or a warning. */
  guidance?: true;
}

export interface ReplyEntry {
  kind: 'reply';
  model: string;
  parts: Stored<ReplyPart[]>;
  /** A unique id for each tool call. */
  ids?: string[];
  /** Identifies the instructions, tools and summary that it was written under. */
  prefix: string;
  /** No output guardrail has passed its text, unless it is the answer. */
  withheld?: true;
  /** The size of the conversation up to here, as the provider counted it. */
  tokens?: number;
}

export interface ResultEntry {
  kind: 'result';
  reply: number;
  call: number;
  output: Stored;
  /** What the model sees, if that is not just the output. */
  content?: Stored<ContentPart[]>;
  isError?: true;
  /** Only for a call that was executed. */
  durationMs?: number;
  /** The arguments, if a person or a guardrail changed them. */
  input?: Stored;
}

/** Stands for everything before `keepFrom`. */
export interface SummaryEntry {
  kind: 'summary';
  text: Stored<string>;
  keepFrom: number;
  /** The user's request, which is repeated in full if it lies before `keepFrom`. */
  task: number;
  /** The context window that `model` is to stay within for the rest of the run, in tokens. */
  window: number;
  model: string;
  paging?: true;
}

/** Scope entries form a chain through `up`, so one index names a whole scope. */
export interface NodeEntry {
  kind: 'node';
  record: NodeRecord;
  up: number;
  value?: Source;
}

export interface UndoEntry {
  kind: 'undo';
  previous: number;
  /** Either a node to undo, or the head of a nested chain. */
  node?: { path: string; type: NodeRecord['type']; scope: number; value?: Source; timeoutMs: number };
  nested?: number;
}

export type Entry =
  | PlanEntry
  | UserEntry
  | ReplyEntry
  | { kind: 'retract'; reply: number }
  /** The provider would not take something that came after the last reply, so no model is sent any of that again. */
  | { kind: 'rejected' }
  | ResultEntry
  | SummaryEntry
  | NodeEntry
  /** `attempt` is the path of the node whose fallback begins here. */
  | { kind: 'bind'; names: Record<string, Source>; up: number; attempt?: string }
  | { kind: 'value'; value: Source }
  | { kind: 'cell'; index: number; value: Source; previous: number }
  | UndoEntry
  | { kind: 'undone'; path: string; error?: Failure };

/** Sealed entries, in the store as `{ format, entries }`. */
export interface Segment extends Ref {
  start: number;
  count: number;
}

/** The chain of hashes makes a position name its content, so no reset or retried task can meet a stale cache. */
export interface Position {
  length: number;
  hash: string;
}

export function nextHash(hash: string, entryJson: string): string {
  return fingerprint(hash + entryJson);
}

/** A journal as it passes from one execution to another: sealed segments, then the rest inline. */
export interface JournalSeed {
  segments: Segment[];
  tail: Entry[];
}

export function sealedLength(segments: readonly Segment[]): number {
  const last = segments.at(-1);
  return last ? last.start + last.count : 0;
}

/** Some of an execution's tail. `hashes` has the chain before each entry, and after the last. */
export interface JournalPage {
  segments: Segment[];
  start: number;
  entries: Entry[];
  hashes: string[];
  bytes: number;
  /** The length of the whole journal. */
  length: number;
}

/** The references among an entry's own fields. */
export function refsOf(entry: Entry): Ref[] {
  return Object.values(entry).filter(isRef);
}
