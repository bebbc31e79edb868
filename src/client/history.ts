import type { LoadedDataConverter, Payload } from '@temporalio/common';
import type { temporal } from '@temporalio/proto';
import type { Stored } from '../agent/entries';
import { ACTIVITY_PREFIX, type Envelope, type ModelTask } from '../agent/operations';
import { type Content, MEMO, type Note, type Start } from '../agent/protocol';
import type { Backend } from './backend';
import { describeRun, ifFound } from './describe';

export type HistoryEvent = temporal.api.history.v1.IHistoryEvent;

/** What a reader needs of a history, in its order. */
export type Item =
  | { kind: 'turn'; op: number; turn: number; model: string; withheld: boolean }
  | { kind: 'note'; note: Note; content?: Content }
  | { kind: 'continued'; execution: string }
  | { kind: 'closed' };

export async function decode<T>({ client }: Backend, payload: Payload | null | undefined): Promise<T | undefined> {
  if (!payload) return undefined;
  const { payloadCodecs, payloadConverter }: LoadedDataConverter = client.options.loadedDataConverter;
  return payloadConverter.fromPayload<T>((await payloadCodecs[0]!.decode([payload]))[0]!);
}

const CLOSE_EVENT_ONLY = 2;

/** The last event of a run's last execution. One poll at a time, so that an abort ends the wait on any connection. */
export async function closingEvent(backend: Backend, id: string, signal?: AbortSignal): Promise<HistoryEvent> {
  const { client, settings } = backend;
  let place: { runId?: string; token?: Uint8Array } = {};
  for (;;) {
    const request = {
      namespace: settings.namespace,
      execution: { workflowId: id, runId: place.runId },
      waitNewEvent: true,
      skipArchival: true,
      historyEventFilterType: CLOSE_EVENT_ONLY,
      nextPageToken: place.token,
    };
    const page = await backend.call(() => client.workflowService.getWorkflowExecutionHistory(request), {
      subject: `run "${id}"`,
      patient: true,
      signal,
    });
    const [event] = page.history?.events ?? [];
    const runId = event?.workflowExecutionContinuedAsNewEventAttributes?.newExecutionRunId;
    if (event && !runId) return event;
    place = runId ? { runId } : { ...place, token: page.nextPageToken };
  }
}

/** The earliest execution of a run that retention has left. */
export async function firstExecution(backend: Backend, id: string): Promise<string> {
  const { description } = await describeRun(backend, id);
  const first = description.raw.workflowExecutionInfo?.firstRunId || description.runId;
  const started = (runId: string): Promise<HistoryEvent | undefined> => firstEvent(backend, id, runId);
  if (first === description.runId || (await started(first))) return first;
  let earliest = description.runId;
  for (let event = await started(earliest); ;) {
    const before = event?.workflowExecutionStartedEventAttributes?.continuedExecutionRunId;
    if (!before || !(event = await started(before))) return earliest;
    earliest = before;
  }
}

/** Reads one execution's history by long poll, a page at a time. */
export class HistoryReader {
  /** The definition's name, once the first page is read. */
  name = '';
  #token?: Uint8Array;
  #input?: Stored<unknown>;
  /** Replies that a note may yet refer to. */
  readonly #contents = new Map<number, Content>();

  constructor(
    private readonly backend: Backend,
    private readonly id: string,
    private readonly execution: string,
    /** Without it, the history ends where it stands now. */
    private readonly wait = true,
  ) {}

  /** May be empty. The last item of all is `continued` or `closed`. */
  async next(signal: AbortSignal): Promise<Item[]> {
    const { backend, id, execution } = this;
    const request = {
      namespace: backend.settings.namespace,
      execution: { workflowId: id, runId: execution },
      waitNewEvent: this.wait,
      nextPageToken: this.#token,
    };
    const poll = (): Promise<temporal.api.workflowservice.v1.IGetWorkflowExecutionHistoryResponse> =>
      backend.client.workflowService.getWorkflowExecutionHistory(request);
    const { history, nextPageToken } = await backend.call(poll, { subject: `run "${id}"`, patient: true, signal });
    this.#token = nextPageToken ?? undefined;
    const events = history?.events ?? [];
    const items: Item[] = [];
    for (const event of events) items.push(...(await this.#itemsOf(event)));
    if (nextPageToken?.length) return items;
    const next = events.at(-1)?.workflowExecutionContinuedAsNewEventAttributes?.newExecutionRunId;
    return [...items, next ? { kind: 'continued', execution: next } : { kind: 'closed' }];
  }

  async #itemsOf(event: HistoryEvent): Promise<Item[]> {
    const { backend } = this;
    const started = event.workflowExecutionStartedEventAttributes;
    if (started) {
      this.name = started.workflowType?.name ?? '';
      const [input, , start] = started.input?.payloads ?? [];
      this.#input = (await decode<Start>(backend, start))?.input ?? { value: await decode(backend, input) };
    }
    const replied =
      event.activityTaskCompletedEventAttributes?.result ?? event.markerRecordedEventAttributes?.details?.result;
    const reply = await decode<Content>(backend, replied?.payloads?.[0]);
    if (reply?.op !== undefined && (reply.entry ?? reply.passed)) this.#contents.set(reply.op, reply);

    const scheduled = event.activityTaskScheduledEventAttributes;
    const ours = scheduled?.activityType?.name?.startsWith(ACTIVITY_PREFIX);
    type Asked = Envelope & Partial<ModelTask & { purpose: 'turn'; model: string }>;
    const request = ours ? await decode<Asked>(backend, scheduled?.input?.payloads?.[0]) : undefined;
    const published = await decode<Note[]>(
      backend,
      event.workflowPropertiesModifiedEventAttributes?.upsertedMemo?.fields?.[MEMO.notes],
    );

    const items = (request?.notes ?? published ?? []).map((note): Item => {
      const op = 'op' in note ? note.op : undefined;
      const content = op === undefined ? undefined : this.#contents.get(op);
      if (op !== undefined) this.#contents.delete(op);
      const input = note.type === 'start' ? { input: content?.input ?? (this.#input as Stored) } : content;
      return { kind: 'note', note, content: input };
    });
    if (request?.purpose !== 'turn') return items;
    return [
      ...items,
      { kind: 'turn', op: request.op, turn: request.turn!, model: request.model!, withheld: request.withhold ?? false },
    ];
  }
}

/** The notes that a run has written so far. */
export async function settledNotes(backend: Backend, id: string): Promise<Note[]> {
  const notes: Note[] = [];
  let reader = new HistoryReader(backend, id, await firstExecution(backend, id), false);
  for (;;) {
    for (const item of await reader.next(backend.closed)) {
      if (item.kind === 'closed') return notes;
      if (item.kind === 'note') notes.push(item.note);
      if (item.kind === 'continued') reader = new HistoryReader(backend, id, item.execution, false);
    }
  }
}

/** Undefined if retention has removed the execution. */
export async function firstEvent(backend: Backend, id: string, runId: string): Promise<HistoryEvent | undefined> {
  const request = { namespace: backend.settings.namespace, execution: { workflowId: id, runId }, maximumPageSize: 1 };
  const page = await backend
    .call(() => backend.client.workflowService.getWorkflowExecutionHistory(request))
    .catch(ifFound);
  return page?.history?.events?.[0];
}
