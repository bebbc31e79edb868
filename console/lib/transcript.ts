import type { EventBody, NodeStatus, Pending, RunEvent } from '../../src/agent/events';
import type { Json } from '../../src/agent/json';
import { nodeId } from '../../src/agent/plan';
import type { Outcome, RunResult } from '../../src/agent/result';

type Body<Type extends EventBody['type']> = Extract<EventBody, { type: Type }>;

export type Notice = Body<'retry' | 'fallback' | 'handoff' | 'compaction' | 'verdict' | 'blocked' | 'warning'>;
export type Said = { type: 'text' | 'reasoning' | 'withdrawn'; text: string };
export type Turn = Body<'turn'> & { usage?: Body<'usage'> };
export type Call = Body<'tool_call'> & { result?: Body<'tool_result'>; asked?: Asked; children: Log[] };
export type Step = Body<'node'> & { asked?: Asked; children: Log[] };
export type Asked = { type: 'asked'; request: Pending; decision?: Body<'decision'> };
export type Item = Notice | Said | Turn | Call | Step | Asked | { type: 'input'; input: Json } | Log;

/** What happened in one run. */
export interface Log {
  type: 'log';
  id: string;
  name: string;
  status: 'running' | Outcome;
  items: Item[];
  turn?: Turn;
  /** What the current model call has said. */
  said: Partial<Record<'text' | 'reasoning', Said>>;
  calls: Map<string, Call>;
  steps: Map<string, Step>;
}

/** How many executions of a node are in each state. A node in a map or a loop has several. */
export type Tally = Partial<Record<NodeStatus, number>>;

function waiterIn(log: Log, { toolCallId, node }: { toolCallId?: string; node?: string }): Call | Step | undefined {
  return log.calls.get(toolCallId ?? '') ?? log.steps.get(node ?? '');
}

/** A run's events, folded as they come. Each takes constant time, so the length of the run does not matter. */
export class Transcript {
  readonly root: Log;
  /** What waits for a person, at any depth. */
  readonly open = new Map<string, Asked>();
  /** The top run's nodes, by id. */
  readonly nodes = new Map<string, Tally>();
  result?: RunResult;
  /** How many events have come. */
  received = 0;
  readonly #logs = new Map<string, Log>();

  constructor(id: string) {
    this.root = this.#log(id, '');
  }

  add(event: RunEvent): void {
    this.received++;
    const log = this.#log(event.runId, event.name);
    switch (event.type) {
      case 'start':
        if (event.input !== null) log.items.push({ type: 'input', input: event.input });
        return;
      case 'turn':
        log.said = {};
        log.items.push((log.turn = { ...event }));
        return;
      case 'text':
      case 'reasoning':
        if (!log.said[event.type]) log.items.push((log.said[event.type] = { type: event.type, text: '' }));
        log.said[event.type]!.text += event.text;
        return;
      case 'reset':
        if (log.said.text) log.said.text.type = 'withdrawn';
        delete log.said.text;
        return;
      case 'usage':
        // Judges and summaries are billed too, and have no turn of their own.
        if (log.turn) log.turn.usage ??= event;
        return;
      case 'tool_call':
        this.#call(log, event);
        return;
      case 'tool_result':
        (log.calls.get(event.toolCallId) ?? this.#call(log, { ...event, type: 'tool_call', input: null })).result =
          event;
        return;
      case 'node':
        return this.#node(log, event);
      case 'child':
        return this.#child(log, event);
      case 'approval':
      case 'decision':
        return this.#ask(log, event);
      case 'end':
        this.result = event.result;
        this.open.clear();
        return;
      default:
        log.items.push(event);
    }
  }

  #log(id: string, name: string): Log {
    if (!this.#logs.has(id)) {
      const parts = { items: [], said: {}, calls: new Map(), steps: new Map() };
      this.#logs.set(id, { type: 'log', id, name, status: 'running', ...parts });
    }
    return this.#logs.get(id)!;
  }

  #call(log: Log, event: Body<'tool_call'>): Call {
    const call = { ...event, children: [] };
    log.calls.set(call.toolCallId, call);
    log.items.push(call);
    return call;
  }

  #node(log: Log, event: Body<'node'>): void {
    const step = log.steps.get(event.path);
    if (log === this.root) {
      const id = nodeId(event.path);
      const tally = this.nodes.get(id) ?? {};
      if (step) tally[step.status]! -= 1;
      tally[event.status] = (tally[event.status] ?? 0) + 1;
      this.nodes.set(id, tally);
    }
    if (step) return void Object.assign(step, { status: event.status, error: event.error ?? step.error });
    const added = { ...event, children: [] };
    log.steps.set(event.path, added);
    log.items.push(added);
  }

  #child(log: Log, { childId, childName, status, toolCallId, node }: Body<'child'>): void {
    const child = this.#log(childId, childName);
    if (status !== 'started') return void (child.status = status);
    (waiterIn(log, { toolCallId, node })?.children ?? log.items).push(child);
  }

  #ask(log: Log, event: Body<'approval' | 'decision'>): void {
    if (event.type === 'approval') {
      const asked: Asked = { type: 'asked', request: event };
      this.open.set(event.id, asked);
      const waiter = waiterIn(log, event);
      if (waiter) waiter.asked = asked;
      log.items.push(asked);
      return;
    }
    const asked = this.open.get(event.id);
    if (asked) asked.decision = event;
    this.open.delete(event.id);
  }
}
