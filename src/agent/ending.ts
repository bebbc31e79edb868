import type { Entry, Load, Ref, ResultEntry, Source, Stored } from './entries';
import type { Failure } from './errors';
import type { Json } from './json';
import { FORMAT } from './limits';
import { callsOf, textOf, type ToolCallPart } from './messages';
import type { AgentResult, RunResult, ToolCallRecord, Verdict, WorkflowResult } from './result';
import { type Spend, totalsOf } from './usage';

/** How a run ended. With the run's own part of the journal, it makes the result. */
export type Ending = { failure?: Failure; spend: Spend; first: number } & (
  | {
      kind: 'agent';
      /** The reply whose text is the run's. */
      answer?: number;
      structured?: Stored;
      toolCallsMade: number;
      modelName?: string;
      goalMet?: boolean;
      verdicts: Verdict[];
    }
  | { kind: 'workflow'; output?: Source }
);

/**
 * A field that did not fit the result. `$refs` are values in the store: one, or for a list, its pieces in order. With
 * no store, `$journal` says where the run's own entries begin, and its journal query gives them.
 */
export type Overflow = { $refs: Ref[]; list: boolean } | { $journal: number; runId: string };

/** A result as Temporal returns it. `overflow` names the fields that hold an `Overflow` instead of their value. */
export type WireResult = RunResult & { format: number; overflow?: string[] };

export function parseArguments({ arguments: text }: ToolCallPart): Json | undefined {
  try {
    return text.trim() === '' ? {} : (JSON.parse(text) as Json);
  } catch {
    return undefined;
  }
}

/** `entries` are the journal from index `first` on. */
export function toolRecords(entries: readonly Entry[], first: number, load: Load): ToolCallRecord[] {
  const executed = entries.filter((entry): entry is ResultEntry => entry.kind === 'result' && 'durationMs' in entry);
  executed.sort((a, b) => a.reply - b.reply || a.call - b.call);
  const calls = new Map<number, ToolCallPart[]>();
  return executed.flatMap((entry) => {
    const reply = entries[entry.reply - first];
    if (reply?.kind !== 'reply') return [];
    if (!calls.has(entry.reply)) calls.set(entry.reply, callsOf(load(reply.parts)));
    const call = calls.get(entry.reply)![entry.call]!;
    return {
      toolName: call.name,
      toolCallId: reply.ids![entry.call]!,
      input: entry.input ? load(entry.input) : (parseArguments(call) ?? null),
      output: load(entry.output),
      isError: entry.isError ?? false,
      durationMs: entry.durationMs!,
    };
  });
}

export function nodeRecords(entries: readonly Entry[]): Pick<WorkflowResult, 'nodes' | 'undone' | 'failedUndos'> {
  const undos = entries.filter((entry) => entry.kind === 'undone');
  return {
    nodes: entries.flatMap((entry) => (entry.kind === 'node' ? entry.record : [])),
    undone: undos.flatMap(({ path, error }) => (error ? [] : path)),
    failedUndos: undos.flatMap(({ path, error }) => (error ? { node: path, message: error.message } : [])),
  };
}

/** `output` is a workflow's output, already put together. */
export function resultOf(ending: Ending, entries: readonly Entry[], load: Load, output?: Json): WireResult {
  const { failure, spend, first } = ending;
  if (ending.kind === 'workflow') {
    const outcome = failure
      ? {
          status: failure.code === 'cancelled' ? ('cancelled' as const) : ('failed' as const),
          output: null,
          error: { ...failure, node: failure.node ?? null },
        }
      : { status: 'completed' as const, output: output as Json, error: null };
    return { ...outcome, ...nodeRecords(entries), ...totalsOf(spend), format: FORMAT };
  }

  const answer = ending.answer === undefined ? undefined : entries[ending.answer - first];
  const text = answer?.kind === 'reply' ? textOf(load(answer.parts)) : '';
  const structured = ending.structured ? load(ending.structured) : null;
  const outcome = failure
    ? {
        success: false as const,
        output: failure.code === 'invalid_output' ? text : null,
        structured: null,
        error: failure.message,
        errorCode: failure.code,
      }
    : {
        success: true as const,
        output: ending.structured ? structured : text,
        structured,
        error: null,
        errorCode: null,
      };
  const result: AgentResult<Json> = {
    ...outcome,
    text,
    toolCallsMade: ending.toolCallsMade,
    toolCallResults: toolRecords(entries, first, load),
    ...totalsOf(spend),
    modelName: ending.modelName ?? null,
    goalMet: ending.goalMet ?? null,
    verdicts: ending.verdicts,
  };
  return { ...result, format: FORMAT };
}

/** For values that are known to be inline. */
export function loadInline<T>(stored: Stored<T>): T {
  return (stored as { value: T }).value;
}

/** A failed result with no records, for a run whose journal is out of reach. */
export function bareResult(kind: Ending['kind'], failure: Failure, spend: Spend): WireResult {
  return resultOf({ kind, failure, spend, first: 0, toolCallsMade: 0, verdicts: [] }, [], loadInline);
}
