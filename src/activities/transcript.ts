import type { Entry, ReplyEntry, ResultEntry, SummaryEntry, UserEntry } from '../agent/entries';
import { READ_MORE } from '../agent/limits';
import { callsOf, type ContentPart, type Message, textOf } from '../agent/messages';
import type { JournalView } from '../store/journal';
import type { Operation } from './context';

// The journal as a model sees it: from the latest summary on, with huge values cut to an excerpt.

export const CHARACTERS_PER_TOKEN = 4;
const MEDIA_TOKENS = 1500;
const EXCERPT_CHARACTERS = 50_000;

/** A user's message, or a reply with the results of its calls. A summary never cuts through one. */
export interface Block {
  index: number;
  entry: UserEntry | ReplyEntry;
  messages: Message[];
  /** An estimate. */
  tokens: number;
  cut: boolean;
}

export interface Transcript {
  summary?: SummaryEntry;
  /** The summary, after the request that it serves. */
  opening: Message[];
  blocks: Block[];
  /** In tokens. */
  window: number;
  tokens: number;
  /** Something was cut, so the model is offered the tool that reads on. */
  paging: boolean;
}

interface Head {
  entry: UserEntry | ReplyEntry;
  results: [number, ResultEntry][];
  /** The provider would not take its results. */
  rejected?: true;
}

const REJECTED: ContentPart[] = [
  { type: 'text', text: 'The call was started, but its result cannot be shown to you.' },
];

const rendered = new WeakMap<Entry, { key: string; block: Block }>();

/** A model's window, or less if it has overflowed in this run. That figure rests on an estimate, so it goes no further. */
export async function windowOf(
  { host, journal, request }: Operation,
  model: string,
  summary: number | undefined,
  stated: number | undefined,
): Promise<number> {
  const learnt = summary !== undefined && summary > request.plan ? await journal.at<'summary'>(summary) : undefined;
  return Math.min(stated ?? host.pricing.contextWindow(model), learnt?.model === model ? learnt.window : Infinity);
}

export async function readTranscript(
  journal: JournalView,
  summaryIndex: number | undefined,
  window: number,
): Promise<Transcript> {
  const summary = summaryIndex === undefined ? undefined : await journal.at<'summary'>(summaryIndex);
  const from = summary?.keepFrom ?? 0;
  // The user's words go whole until the provider has shown that they do not fit.
  const userLimit = summary ? (window * CHARACTERS_PER_TOKEN) / 4 : Infinity;

  const heads = new Map<number, Head>();
  for (const [offset, entry] of (await journal.slice(from)).entries()) {
    if (entry.kind === 'user' || entry.kind === 'reply') heads.set(from + offset, { entry, results: [] });
    else if (entry.kind === 'retract') heads.delete(entry.reply);
    else if (entry.kind === 'rejected') dropUnanswered(heads);
    else if (entry.kind === 'result') heads.get(entry.reply)?.results.push([from + offset, entry]);
  }
  const blocks: Block[] = [];
  for (const [index, { entry, results, rejected }] of heads) {
    const key = `${index}/${window}/${userLimit}/${results.length}/${rejected}`;
    let known = rendered.get(entry);
    if (known?.key !== key) {
      const block = await (entry.kind === 'user'
        ? userBlock(journal, index, entry, userLimit)
        : replyBlock(journal, index, entry, results, window, rejected));
      rendered.set(entry, (known = { key, block }));
    }
    blocks.push(known.block);
  }

  const task =
    summary && summary.task < from
      ? await userBlock(journal, summary.task, await journal.at<'user'>(summary.task), userLimit)
      : undefined;
  const text = summary && (await journal.values.load(summary.text));
  const note: ContentPart[] = text
    ? [{ type: 'text', text: `[Earlier turns no longer fit. This is a summary of them.]\n${text}` }]
    : [];
  const content = [...(task?.messages[0]?.role === 'user' ? task.messages[0].content : []), ...note];
  return {
    summary,
    opening: content.length > 0 ? [{ role: 'user', content }] : [],
    blocks,
    window,
    tokens: blocks.reduce((sum, block) => sum + block.tokens, tokensOf(content)),
    paging: Boolean(summary?.paging || task?.cut || blocks.some(({ cut }) => cut)),
  };
}

/** Hides all that came after the last reply, so that what a provider will not take cannot spoil a thread. */
function dropUnanswered(heads: Map<number, Head>): void {
  for (const [index, head] of [...heads].toReversed()) {
    if (head.entry.kind === 'reply') return void (head.rejected = true);
    heads.delete(index);
  }
}

/** The most that the model sees of one result, when a turn has `calls` of them. */
export function excerptLimit(window: number, calls = 1): number {
  return Math.floor(Math.min(EXCERPT_CHARACTERS, (window * CHARACTERS_PER_TOKEN) / 3 / calls));
}

/** The whole of what an entry says to the model. */
export async function contentOf({ values }: JournalView, entry: UserEntry | ResultEntry): Promise<ContentPart[]> {
  if (entry.content) return values.load(entry.content);
  const output = await values.load((entry as ResultEntry).output);
  return [{ type: 'text', text: typeof output === 'string' ? output : JSON.stringify(output) }];
}

async function userBlock(journal: JournalView, index: number, entry: UserEntry, limit: number): Promise<Block> {
  const { content, cut } = excerpt(await contentOf(journal, entry), index, limit);
  return { index, entry, messages: [{ role: 'user', content }], tokens: tokensOf(content), cut };
}

async function replyBlock(
  journal: JournalView,
  index: number,
  entry: ReplyEntry,
  answers: [number, ResultEntry][],
  window: number,
  rejected = false,
): Promise<Block> {
  const parts = await journal.values.load(entry.parts);
  const calls = callsOf(parts);
  const said = parts.reduce(
    (sum, part) => sum + (part.type === 'tool_call' ? part.arguments.length + 40 : part.text.length),
    0,
  );
  const messages: Message[] = [{ role: 'assistant', model: entry.model, parts }];
  const block: Block = { index, entry, messages, tokens: said / CHARACTERS_PER_TOKEN, cut: false };
  if (calls.length === 0) return block;

  const results = calls.map(() => ({
    content: [{ type: 'text', text: 'The call was not run.' }] as ContentPart[],
    isError: true,
  }));
  for (const [at, answer] of answers) {
    const whole = rejected && answer.durationMs !== undefined ? REJECTED : await contentOf(journal, answer);
    const { content, cut } = excerpt(whole, at, excerptLimit(window, calls.length));
    results[answer.call] = { content, isError: answer.isError ?? false };
    block.tokens += tokensOf(content);
    block.cut ||= cut;
  }
  messages.push({ role: 'tool', results });
  return block;
}

function excerpt(content: ContentPart[], id: number, limit: number): { content: ContentPart[]; cut: boolean } {
  const text = textOf(content);
  if (text.length <= limit) return { content, cut: false };
  const shown = Math.floor(limit);
  const notice = `\n\n[This was cut: you see ${shown} of its ${text.length} characters. To read on, call ${READ_MORE} with {"id":${id},"offset":${shown}}.]`;
  return {
    content: [{ type: 'text', text: slice(text, 0, shown) + notice }, ...content.filter(({ type }) => type !== 'text')],
    cut: true,
  };
}

/** A copy, since a slice would keep the whole text in memory. It also mends a surrogate pair that the cut has split. */
export function slice(text: string, from: number, to: number): string {
  return Buffer.from(text.slice(from, to)).toString();
}

function tokensOf(content: ContentPart[]): number {
  return content.reduce(
    (sum, part) => sum + (part.type === 'text' ? part.text.length / CHARACTERS_PER_TOKEN + 5 : MEDIA_TOKENS),
    0,
  );
}

/** Messages as JSON lines for a summariser or a judge, so that no text in them can pass for structure. */
export function minutesOf(messages: Message[], maxCharacters: number): string {
  const lines: { label: Record<string, unknown>; text: string }[] = [];
  const textWithMedia = (content: ContentPart[]): string =>
    content.map((part) => (part.type === 'text' ? part.text : `[${part.type}]`)).join('\n');
  let names: string[] = [];
  for (const message of messages) {
    if (message.role === 'user') lines.push({ label: { from: 'user' }, text: textWithMedia(message.content) });
    else if (message.role === 'tool') {
      for (const [at, { content, isError }] of message.results.entries()) {
        lines.push({
          label: { from: 'tool', name: names[at], error: isError || undefined },
          text: textWithMedia(content),
        });
      }
    } else {
      const calls = callsOf(message.parts);
      names = calls.map(({ name }) => name);
      if (textOf(message.parts)) lines.push({ label: { from: 'agent' }, text: textOf(message.parts) });
      for (const call of calls) lines.push({ label: { from: 'agent', calls: call.name }, text: call.arguments });
    }
  }

  // Short lines stay whole, and the long ones share what room is left.
  let room = maxCharacters - lines.length * 40;
  let share = Infinity;
  for (const [at, size] of lines
    .map(({ text }) => text.length)
    .sort((a, b) => a - b)
    .entries()) {
    if (size > room / (lines.length - at)) {
      share = Math.max(20, Math.floor(room / (lines.length - at)));
      break;
    }
    room -= size;
  }
  return lines
    .map(({ label, text }) =>
      JSON.stringify({ ...label, text: text.length > share ? `${slice(text, 0, share)} [cut]` : text }),
    )
    .join('\n');
}
