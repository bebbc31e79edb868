import { defineSearchAttributeKey } from '@temporalio/common';
import { upsertMemo, upsertSearchAttributes, workflowInfo } from '@temporalio/workflow';
import { jsonBytes } from '../agent/json';
import { FORMAT, LIMITS } from '../agent/limits';
import { type Content, MEMO, type Note, type RunMemo, STATUS_ATTRIBUTE } from '../agent/protocol';
import { workerSinks } from './journal';
import type { Meter } from './meter';
import type { State } from './state';

/**
 * What a run tells the outside without being asked. Events ride into history on the next activity's input or, when
 * there is none, on a memo update. The run's state goes to its memo and search attribute.
 */
export class Bulletin {
  /** There is something to publish. */
  dirty = false;
  /** Why operations cannot start. */
  readonly blocked = new Map<object, string>();
  readonly #notes: Note[] = [];
  #memo: RunMemo;

  constructor(
    private readonly state: State,
    private readonly meter: Meter,
    /** The open children that earlier executions started. */
    private readonly carried: string[],
  ) {
    this.#memo = (workflowInfo().memo?.[MEMO.run] as RunMemo | undefined) ?? { format: FORMAT, state: 'running' };
  }

  note(note: Note, reply?: Content): void {
    this.#notes.push(note);
    this.dirty = true;
    workerSinks().note(note, { depth: this.state.parent?.ancestors.length ?? 0 }, reply);
  }

  /** The oldest unpublished notes, up to a bounded size. */
  take(): Note[] | undefined {
    let count = 0;
    let bytes = 0;
    while (count < this.#notes.length && bytes < LIMITS.inlineBytes) bytes += jsonBytes(this.#notes[count++]);
    this.meter.add(0, bytes);
    return count > 0 ? this.#notes.splice(0, count) : undefined;
  }

  /** `ending` has the fields of a run that is over. */
  publish(ending?: Partial<RunMemo>): void {
    this.dirty = false;
    const before = this.#memo;
    const memo = (this.#memo = { ...this.describe(this.carried), ...ending });
    const outline = ({ state, pending, blocked }: RunMemo): string => JSON.stringify([state, pending, blocked]);
    let update: Record<string, unknown> = outline(memo) === outline(before) ? {} : { [MEMO.run]: memo };
    for (let notes = this.take(); notes || MEMO.run in update; notes = this.take(), update = {}) {
      upsertMemo(notes ? { ...update, [MEMO.notes]: notes } : update);
      this.meter.add(1, jsonBytes(update));
    }
    if (this.state.settings.searchable && memo.state !== before.state) {
      upsertSearchAttributes([{ key: defineSearchAttributeKey(STATUS_ATTRIBUTE, 'KEYWORD'), value: memo.state }]);
    }
  }

  describe(children: string[]): RunMemo {
    const { kind = this.#memo.kind, parent, thread, startedAt } = this.state;
    const pending = Object.values(this.state.pending).map(({ item }) => item);
    const [blocked] = this.blocked.values();
    const memo: RunMemo = {
      format: FORMAT,
      kind,
      state: 'running',
      startedAt,
      rootId: parent?.rootId,
      threadId: thread?.id,
    };
    if (children.length > 0) memo.children = children;
    if (pending.length > 0) {
      memo.state = 'waiting';
      memo.pending = pending.length <= 100 && jsonBytes(pending) <= LIMITS.inlineBytes ? pending : 'many';
    }
    return blocked === undefined ? memo : { ...memo, state: 'blocked', blocked };
  }
}
