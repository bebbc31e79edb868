import type { RunEvent } from '../agent/events';
import type { Json } from '../agent/json';
import { failureOf } from '../agent/result';

/** A piece of the AI SDK's UI message stream. */
export interface Chunk {
  type: string;
  toolCallId?: string;
  [field: string]: unknown;
}

type Of<Type> = RunEvent & { type: Type };

/** Turns a run's events into the chunks of one assistant message. */
export class ChatChunks {
  /** The agent's calls that have no result yet. */
  readonly #calls = new Set<string>();
  readonly #denied = new Set<string>();
  /** For each run beneath the agent, and each undecided approval: the agent's call that it holds up. */
  readonly #children = new Map<string, string>();
  readonly #approvals = new Map<string, string>();
  /** The tool part that shows each approval. */
  readonly #parts = new Map<string, string>();
  readonly #writing = new Map<'text' | 'reasoning', string>();
  #written = 0;
  #step?: 'turn' | 'approvals';

  /** The undecided approvals, once nothing else is under way. */
  get awaited(): string[] {
    const held = new Set(this.#approvals.values());
    return [...this.#calls].every((call) => held.has(call)) ? [...this.#approvals.keys()] : [];
  }

  *of(event: RunEvent): Generator<Chunk> {
    if (event.type === 'child' && event.status === 'started')
      this.#children.set(event.childId, this.#children.get(event.runId) ?? event.toolCallId!);
    else if (event.type === 'approval') yield* this.#ask(event);
    else if (event.type === 'decision') yield* this.#settle(event);
    else if (event.depth === 0) yield* this.#own(event);
  }

  /** Ends the message, for now or for good. */
  *finish(finishReason: 'stop' | 'tool-calls'): Generator<Chunk> {
    yield* this.#endStep();
    yield { type: 'finish', finishReason };
  }

  *#own(event: RunEvent): Generator<Chunk> {
    if (event.type === 'turn') yield* this.#startStep('turn');
    else if (event.type === 'text' || event.type === 'reasoning') {
      if (!this.#writing.has(event.type)) {
        this.#writing.set(event.type, String(this.#written++));
        yield { type: `${event.type}-start`, id: this.#writing.get(event.type) };
      }
      yield { type: `${event.type}-delta`, id: this.#writing.get(event.type), delta: event.text };
    } else if (event.type === 'reset') {
      // The protocol cannot take text back, so it is marked for the page to hide.
      yield* this.#stopWriting({ providerMetadata: { perdure: { withdrawn: true } } });
    } else if (event.type === 'tool_call') {
      this.#calls.add(event.toolCallId);
      yield callChunk(event.toolCallId, event.toolName, event.input);
    } else if (event.type === 'tool_result' && this.#calls.delete(event.toolCallId)) {
      const { toolCallId, output } = event;
      if (this.#denied.delete(toolCallId)) yield { type: 'tool-output-denied', toolCallId };
      else if (event.isError) yield { type: 'tool-output-error', toolCallId, errorText: errorTextOf(output) };
      else yield { type: 'tool-output-available', toolCallId, output };
    } else if (event.type === 'end') {
      const failure = failureOf(event.result);
      if (!failure) return yield* this.finish('stop');
      yield* this.#endStep();
      yield { type: 'error', errorText: `${failure.code}: ${failure.message}` };
    }
  }

  *#ask(event: Of<'approval'>): Generator<Chunk> {
    const { type: _type, cursor: _cursor, depth, ...item } = event;
    if (event.kind !== 'approval') return yield { type: 'data-pending', id: event.id, data: item };
    const toolCallId = depth === 0 ? event.toolCallId! : event.id;
    this.#approvals.set(event.id, this.#children.get(event.runId) ?? toolCallId);
    this.#parts.set(event.id, toolCallId);
    if (depth > 0) {
      // The client sends answers once the last step has no open call, and the call to the child stays open.
      if (this.#step !== 'approvals') yield* this.#startStep('approvals');
      yield callChunk(toolCallId, event.toolName, event.input);
    }
    yield { type: 'tool-approval-request', toolCallId, approvalId: event.id };
  }

  *#settle({ id, action, depth }: Of<'decision'>): Generator<Chunk> {
    const toolCallId = this.#parts.get(id);
    this.#approvals.delete(id);
    if (toolCallId === undefined) yield { type: 'data-pending', id, data: { id, settled: action } };
    else if (depth > 0 && action === 'approve')
      yield { type: 'tool-output-available', toolCallId, output: 'Approved.' };
    else if (depth > 0) yield { type: 'tool-output-denied', toolCallId };
    else if (action !== 'approve') this.#denied.add(toolCallId);
  }

  *#startStep(step: 'turn' | 'approvals'): Generator<Chunk> {
    yield* this.#endStep();
    this.#step = step;
    yield { type: 'start-step' };
  }

  *#endStep(): Generator<Chunk> {
    yield* this.#stopWriting();
    if (this.#step) yield { type: 'finish-step' };
    this.#step = undefined;
  }

  *#stopWriting(fields?: object): Generator<Chunk> {
    for (const [type, id] of this.#writing) yield { type: `${type}-end`, id, ...fields };
    this.#writing.clear();
  }
}

/** `providerExecuted` tells the client that the call is not for it to run. */
function callChunk(toolCallId: string, toolName: string, input: Json): Chunk {
  return { type: 'tool-input-available', toolCallId, toolName, input, providerExecuted: true };
}

export function errorTextOf(output: Json): string {
  return typeof output === 'string' ? output : JSON.stringify(output);
}
