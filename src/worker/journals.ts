import type { Client } from '@temporalio/client';
import { LRUCache } from 'lru-cache';
import { Blocked } from '../activities/context';
import type { JournalPage, Position } from '../agent/entries';
import { messageOf } from '../agent/errors';
import { MESSAGES } from '../agent/protocol';
import { type JournalView, TailCopy } from '../store/journal';
import type { Values } from '../store/values';

export interface Execution {
  workflowId: string;
  runId: string;
}

const QUERY_DEADLINE_MS = 20_000;

/** A worker's bounded copies of journals, by execution. */
export class Journals {
  readonly #copies: LRUCache<string, TailCopy>;
  readonly #fetching = new Map<string, Promise<TailCopy>>();

  constructor(
    private readonly values: Values,
    maxBytes: number,
  ) {
    this.#copies = new LRUCache({ maxSize: maxBytes });
  }

  /** A page from the workflow, when it runs on this worker. */
  add(runId: string, page: JournalPage): void {
    const copy = this.#copies.get(runId) ?? new TailCopy();
    if (copy.add(page)) this.#keep(runId, copy);
  }

  drop(runId: string): void {
    this.#copies.delete(runId);
  }

  cached(runId: string, at: Position): JournalView | undefined {
    const copy = this.#copies.get(runId);
    return copy?.has(at) ? copy.view(this.values, at.length) : undefined;
  }

  /** Asks the workflow for what is missing. The activities of one run share a fetch, since queries wait in line. */
  async fetch({ workflowId, runId }: Execution, at: Position, client: Client): Promise<JournalView> {
    for (let shared; (shared = this.#fetching.get(runId));) {
      const copy = await shared.catch(() => undefined);
      if (copy?.has(at)) return copy.view(this.values, at.length);
    }
    const copy = this.#copies.get(runId) ?? new TailCopy();
    const query = (from: number): Promise<JournalPage> =>
      client.withDeadline(Date.now() + QUERY_DEADLINE_MS, () =>
        client.workflow.getHandle(workflowId, runId).query(MESSAGES.journal, from),
      );
    const fetching = copy
      .fill(query, at)
      .then(() => copy)
      .finally(() => this.#fetching.delete(runId));
    this.#fetching.set(runId, fetching);
    await fetching.catch((error: unknown) => {
      throw new Blocked(`The run's journal could not be read: ${messageOf(error)}`);
    });
    if (!copy.has(at)) throw new Blocked("The run's journal does not match this activity.");
    this.#keep(runId, copy);
    return copy.view(this.values, at.length);
  }

  #keep(runId: string, copy: TailCopy): void {
    // The cache weighs a value only when it is new.
    this.#copies.delete(runId);
    this.#copies.set(runId, copy, { size: copy.bytes + 500 });
  }
}
