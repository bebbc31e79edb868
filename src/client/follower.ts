import type { EventBody } from '../agent/events';
import { eventsOf } from '../agent/notes';
import type { Delta } from '../live/channel';
import type { Backend } from './backend';
import { firstExecution, HistoryReader, type Item } from './history';
import { listen } from './live-text';

/** How far a reader has come in one run. It is all that a cursor holds. */
export interface Mark {
  /** For a child: the end of its id, and how deep it is. */
  child?: string;
  depth?: number;
  execution?: string;
  /** The history items that are done, and the events of the next one. */
  item: number;
  part: number;
  /** The latest model call, whether it is still at work, and how much of it the reader has. */
  op?: number;
  open?: boolean;
  text: number;
  reasoning: number;
}

/** Follows one run: its history for what is durable, and a live channel for the text in between. */
export class Follower {
  error?: { cause: unknown };
  #items: Item[] = [];
  #reader?: HistoryReader;
  #fetching = false;
  /** Items of this execution that have been taken from the reader. */
  #taken = 0;
  #heard = { text: '', reasoning: '' };
  #stopListening?: () => void;

  constructor(
    private readonly backend: Backend,
    readonly id: string,
    readonly mark: Mark,
    private readonly signal: AbortSignal,
    private readonly wake: () => void,
  ) {
    if (mark.open) this.#listen();
  }

  get name(): string {
    return this.#reader?.name ?? '';
  }

  /** The next durable item, if it has arrived. A page is fetched only when the last is used up. */
  peek(): Item | undefined {
    for (; this.#items.length > 0 && this.#taken < this.mark.item; this.#taken++) this.#items.shift();
    if (this.#items.length === 0 && !this.#fetching && !this.error) {
      this.#fetching = true;
      this.#fetch()
        .catch((cause: unknown) => (this.error = { cause }))
        .finally(() => {
          this.#fetching = false;
          this.wake();
        });
    }
    return this.#items[0];
  }

  async #fetch(): Promise<void> {
    this.mark.execution ??= await firstExecution(this.backend, this.id);
    this.#reader ??= new HistoryReader(this.backend, this.id, this.mark.execution);
    this.#items = await this.#reader.next(this.signal);
  }

  /** Text that has come in since the last call. A slow reader gets it in fewer, larger pieces. */
  *live(): Generator<EventBody> {
    for (const type of ['reasoning', 'text'] as const) {
      const heard = this.#heard[type];
      if (!this.#reader?.name || heard.length <= this.mark[type]) continue;
      const text = heard.slice(this.mark[type]);
      this.mark[type] = heard.length;
      yield { type, text };
    }
  }

  /** The events of the item that `peek` gave. The mark is past each one by the time it is yielded. */
  async *take(item: Item): AsyncGenerator<EventBody> {
    const { mark } = this;
    if (item.kind === 'continued') {
      Object.assign(mark, { execution: item.execution, item: 0, part: 0 });
      [this.#reader, this.#taken, this.#items] = [undefined, 0, []];
      return;
    }
    const advance = (): void => void Object.assign(mark, { item: mark.item + 1, part: 0 });
    if (item.kind === 'turn') {
      advance();
      this.close();
      Object.assign(mark, { op: item.op, open: !item.withheld, text: 0, reasoning: 0 });
      if (mark.open) this.#listen();
      yield { type: 'turn', turn: item.turn, model: item.model };
    } else if (item.kind === 'note' && item.note.type === 'withdraw') {
      advance();
      if (item.note.op === mark.op) yield* this.#withdraw();
    } else if (item.kind === 'note') {
      const events = await eventsOf(item.note, item.content, this.id, this.backend.values.load);
      const heard = this.#heard;
      if (item.note.type === 'reply') this.close();
      for (const event of events.slice(mark.part)) {
        if (item.note.type !== 'reply' || (event.type !== 'text' && event.type !== 'reasoning')) {
          mark.part++;
          yield event;
          continue;
        }
        // The message in history is the truth, should it differ from what was streamed.
        const streamed = heard[event.type].slice(0, mark[event.type]);
        if (event.type === 'text' && (mark.text > event.text.length || !event.text.startsWith(streamed)))
          yield* this.#withdraw();
        const rest = event.text.slice(mark[event.type]);
        mark[event.type] = event.text.length;
        mark.part++;
        if (rest !== '') yield { type: event.type, text: rest };
      }
      advance();
    }
  }

  *#withdraw(): Generator<EventBody> {
    const { text: length } = this.mark;
    this.close();
    this.mark.text = 0;
    if (length > 0) yield { type: 'reset', length };
  }

  #listen(): void {
    const heard = (this.#heard = { text: '', reasoning: '' });
    const hear = ({ type, offset, text }: Delta): void => {
      // After a gap, the rest comes with the whole message.
      if (offset <= heard[type].length) heard[type] += text.slice(heard[type].length - offset);
      this.wake();
    };
    this.#stopListening = listen(
      this.backend,
      { id: this.id, execution: this.mark.execution!, op: this.mark.op! },
      hear,
    );
  }

  /** Stops listening for text. Whatever comes late from that attempt is ignored. */
  close(): void {
    this.#stopListening?.();
    this.#stopListening = undefined;
    this.#heard = { text: '', reasoning: '' };
    delete this.mark.open;
  }
}
