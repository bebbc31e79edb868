import type {
  AssistantMessage,
  ContentPart,
  MediaPart,
  ReplyPart,
  ToolCallPart,
  ToolMessage,
  UserMessage,
} from '../../agent/messages';
import type { ModelRequest } from '../../agent/model';
import { byIdentity, isFields, parseJson, wellFormed, type Fields } from './values';

/** A call whose name and arguments any provider accepts back. */
export type SendableCall = ToolCallPart & { input: Fields };
export type SendablePart = Exclude<ReplyPart, ToolCallPart> | SendableCall;

export interface AssistantEntry {
  role: 'assistant';
  /** Its place in the request's messages. */
  index: number;
  /** Whether the provider being called wrote it, and so may see its opaque data. */
  own: boolean;
  parts: SendablePart[];
}

export interface ResultEntry {
  id: string;
  content: ContentPart[];
  isError: boolean;
}

export type Entry = UserMessage | AssistantEntry | { role: 'tool'; results: ResultEntry[] };

const READABLE_MEDIA = /^(image\/(png|jpeg|gif|webp)|application\/pdf)$/;

function sendableMedia(part: MediaPart): MediaPart {
  const inline = part.url && /^data:([^;,]+);base64,/.exec(part.url);
  const source = inline ? { mediaType: inline[1], data: part.url?.slice(inline[0].length) } : part;
  const mediaType = source.mediaType ?? (part.type === 'image' ? 'image/png' : 'application/pdf');
  return wellFormed({ filename: part.filename, ...source, type: part.type, mediaType });
}

function sendableContent(content: ContentPart[]): ContentPart[] {
  const parts = content
    .filter((part) => part.type !== 'text' || part.text.trim())
    .map((part) => (part.type === 'text' ? wellFormed(part) : sendableMedia(part)));
  return parts.length > 0 ? parts : [{ type: 'text', text: '(empty)' }];
}

function sendableCall(call: ToolCallPart): SendableCall {
  const parsed = call.arguments.trim() ? parseJson(call.arguments) : {};
  // The model sees what it wrote, inside the object that providers insist on.
  const input = wellFormed(isFields(parsed) ? parsed : { invalid_arguments: call.arguments });
  const name = call.name.replace(/[^\w-]/g, '_').slice(0, 64) || 'unnamed';
  return { ...call, name, input, arguments: JSON.stringify(input) };
}

export function omitted(part: MediaPart): ContentPart {
  return { type: 'text', text: `(An attachment of type ${part.mediaType} was left out: this model cannot read it.)` };
}

const userEntry = byIdentity((message: UserMessage): UserMessage => ({
  role: 'user',
  content: sendableContent(message.content),
}));

const partsOf = byIdentity((message: AssistantMessage): SendablePart[] =>
  message.parts
    .filter((part) => part.type !== 'text' || part.text.trim())
    .map((part) => (part.type === 'tool_call' ? sendableCall(part) : { ...part, text: wellFormed(part.text) })),
);

// A tool has already run by now, so media that would get the request rejected is noted instead.
const resultsOf = byIdentity((message: ToolMessage): ToolMessage['results'] =>
  message.results.map(({ content, isError }) => ({
    isError,
    content: sendableContent(content).map((part) =>
      part.type === 'text' || READABLE_MEDIA.test(part.mediaType ?? '') ? part : omitted(part),
    ),
  })),
);

/**
 * The request's messages without what providers reject: blank text, lone surrogates, broken arguments, and call ids
 * that are illegal or repeated. An entry depends only on the messages up to it, so a growing conversation keeps its
 * prefix, as prompt caches and signed reasoning need.
 */
export function entriesOf(request: ModelRequest, legalId: RegExp): Entry[] {
  // Behind a router, `vendor/model` names who really signed the reasoning.
  const author = `${request.provider}:${request.model.slice(0, request.model.indexOf('/') + 1)}`;
  const used = new Set<string>();
  let open: string[] = [];
  const withWireId = (call: SendableCall): SendableCall => {
    let id = call.id;
    // Nine letters and digits, which is all that Mistral takes.
    for (let count = used.size; used.has(id) || !legalId.test(id); count++)
      id = `call${count.toString(36).padStart(5, '0')}`;
    used.add(id);
    open.push(id);
    return id === call.id ? call : { ...call, id };
  };
  return request.messages.map((message, index): Entry => {
    if (message.role === 'user') return userEntry(message);
    if (message.role === 'tool')
      return {
        role: 'tool',
        results: resultsOf(message).map((result, place) => ({ ...result, id: open[place] ?? '' })),
      };
    open = [];
    const parts = partsOf(message).map((part) => (part.type === 'tool_call' ? withWireId(part) : part));
    return { role: 'assistant', index, own: message.model.startsWith(author), parts };
  });
}

export function opaqueOf(part: SendablePart, entry: AssistantEntry): Fields | undefined {
  return entry.own && isFields(part.opaque) ? part.opaque : undefined;
}

/** The parts up to the last one that passes: providers reject reasoning that nothing follows. */
export function upToLast<Part>(parts: Part[], passes: (part: Part) => boolean): Part[] {
  return parts.slice(0, parts.findLastIndex(passes) + 1);
}

export function urlOf(part: MediaPart): string {
  return part.data === undefined ? (part.url ?? '') : `data:${part.mediaType};base64,${part.data}`;
}

/** The text, if there is nothing else. */
export function plainText(content: ContentPart[]): string | undefined {
  return content.every((part) => part.type === 'text') ? content.map((part) => part.text).join('\n') : undefined;
}

/** For protocols that have no flag for a failed call. */
export function markedContent({ content, isError }: ResultEntry): ContentPart[] {
  if (!isError) return content;
  const [first, ...rest] = content;
  return first?.type === 'text'
    ? [{ type: 'text', text: `Error: ${first.text}` }, ...rest]
    : [{ type: 'text', text: 'Error: ' }, ...content];
}
