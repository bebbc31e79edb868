import type { CallToolResult, ContentBlock } from '@modelcontextprotocol/client';
import { isPlainObject, type Json } from '../../agent/json';
import type { ContentPart } from '../../agent/messages';

/** What became of a call. */
export type McpOutcome =
  /** The server answered. `output` is for the record, and `content` is for the model. */
  | { status: 'done'; output: Json; content: ContentPart[]; isError: boolean }
  /** It is certain that the tool did not run. */
  | { status: 'not_started'; message: string }
  /** The input does not fit the tool's schema, and was not sent. */
  | { status: 'invalid'; message: string }
  /** The tool may have run, and no answer will come. */
  | { status: 'lost'; message: string };

/** Providers reject a whole request for an image of any other type. */
const IMAGE_TYPES = ['image/png', 'image/jpeg', 'image/gif', 'image/webp'];

const text = (value: string): ContentPart => ({ type: 'text', text: value });

/** `complaint` says what is wrong with a result that the server itself took for a success. */
export function answered(result: CallToolResult, complaint?: string): McpOutcome {
  const structured = result.structuredContent as Json | undefined;
  const texts = result.content.filter((block) => block.type === 'text').map((block) => block.text);
  const content = result.content.map(partOf);
  if (structured !== undefined && !isSaid(structured, texts)) content.unshift(text(JSON.stringify(structured)));
  if (complaint) content.unshift(text(complaint));
  const unstructured = texts.length === result.content.length ? texts.join('\n') : (result.content as Json);
  return {
    status: 'done',
    output: structured === undefined ? unstructured : structured,
    content,
    isError: result.isError === true || complaint !== undefined,
  };
}

/** Servers should repeat structured content as text, but some give only a word about it there. */
function isSaid(structured: Json, texts: string[]): boolean {
  const [only, ...more] = isPlainObject(structured) ? Object.values(structured) : [structured];
  return texts.some(
    (said) =>
      /^\s*[[{]/.test(said) || (more.length === 0 && said === (typeof only === 'string' ? only : JSON.stringify(only))),
  );
}

export function answeredWithError(message: string): McpOutcome {
  return { status: 'done', output: message, content: [text(message)], isError: true };
}

function partOf(block: ContentBlock): ContentPart {
  switch (block.type) {
    case 'text':
      return text(block.text);
    case 'image':
    case 'audio':
      return mediaPart(block.type, block.data, block.mimeType);
    case 'resource_link':
      return text(`[Link to "${block.name}": ${block.uri}]${block.description ? ` ${block.description}` : ''}`);
    case 'resource': {
      const { resource } = block;
      if ('text' in resource) return text(`[Resource ${resource.uri}]\n${resource.text}`);
      return mediaPart(`resource ${resource.uri}`, resource.blob, resource.mimeType);
    }
  }
}

function mediaPart(label: string, data: string, mediaType = 'application/octet-stream'): ContentPart {
  if (IMAGE_TYPES.includes(mediaType)) return { type: 'image', data, mediaType };
  if (mediaType === 'application/pdf') return { type: 'file', data, mediaType };
  return text(`[Not shown: ${label}, ${mediaType}, ${Buffer.byteLength(data, 'base64')} bytes]`);
}
