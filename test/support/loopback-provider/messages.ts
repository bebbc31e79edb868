import { createHash } from 'node:crypto';
import { callLedger, checkToolNames, demand, halves, isObject, onlyFields, sign, textIn } from './rules';
import { checkAnthropicSchemas, checkRoot } from './schema-rules';
import type { LoopbackMessage, Protocol, Usage } from './types';

const FIELDS =
  'model max_tokens messages system tools tool_choice stream cache_control output_config thinking metadata ' +
  'stop_sequences service_tier speed inference_geo container diagnostics';
const BLOCK_FIELDS: Record<string, string> = {
  text: 'text citations',
  image: 'source',
  document: 'source title context citations',
  thinking: 'thinking signature',
  redacted_thinking: 'data',
  tool_use: 'id name input caller toolset_name',
  tool_result: 'tool_use_id content is_error',
};
const ERROR_TYPES: Record<number, string> = {
  400: 'invalid_request_error',
  401: 'authentication_error',
  402: 'billing_error',
  403: 'permission_error',
  404: 'not_found_error',
  413: 'request_too_large',
  429: 'rate_limit_error',
  529: 'overloaded_error',
};

const blocksOf = (content: any): any[] => (typeof content === 'string' ? [{ type: 'text', text: content }] : content);
const isThinking = (block: any) => block.type === 'thinking' || block.type === 'redacted_thinking';
const canonical = (value: unknown) =>
  JSON.stringify(value, (key, item) => (key === 'cache_control' ? undefined : item));

/** For each message and for the reply, a digest of all that comes before it except thinking. */
function prefixes(body: any) {
  const hash = createHash('sha256').update(canonical([body.system, body.tools]));
  const digests = [hash.copy().digest('hex')];
  for (const { role, content } of body.messages) {
    for (const block of blocksOf(content)) if (!isThinking(block)) hash.update(role + canonical(block));
    digests.push(hash.copy().digest('hex'));
  }
  return digests;
}

/** A signature names the block before it, which shows a gap or a change of order. */
function signature(prefix: string, previous: string, thinking = '') {
  const link = previous.slice(-12);
  return `${link}.${sign(prefix, link, thinking)}`;
}

function checkThinking(body: any) {
  let digests: string[] | undefined;
  let previous: string | undefined;
  body.messages.forEach(({ content }: any, index: number) => {
    for (const block of blocksOf(content).filter(isThinking)) {
      digests ??= prefixes(body);
      const given = String(block.signature ?? block.data);
      demand(
        given === signature(digests[index]!, previous ?? given.split('.')[0]!, block.thinking),
        `messages.${index}: Invalid signature in thinking block. It was modified, or is bound to a different conversation.`,
      );
      previous = given;
    }
  });
}

function checkBlock(block: any, where: string) {
  demand(BLOCK_FIELDS[block.type], `${where}: unknown block type '${block.type}'`);
  onlyFields(block, `type cache_control ${BLOCK_FIELDS[block.type]}`, where);
  if (block.type === 'text')
    demand(block.text.trim(), `${where}: text content blocks must contain non-whitespace text`);
  if (block.type === 'tool_use') demand(isObject(block.input), `${where}: tool_use.input must be an object`);
  if (block.source?.type === 'base64') {
    const allowed = block.type === 'image' ? /^image\/(jpeg|png|gif|webp)$/ : /^application\/pdf$/;
    demand(allowed.test(block.source.media_type), `${where}: unsupported media_type`);
  }
  if (block.type !== 'tool_result') return;
  demand(!block.is_error || block.content?.length, `${where}: content cannot be empty if is_error is true`);
  if (Array.isArray(block.content)) for (const inner of block.content) checkBlock(inner, where);
}

function wireUsage(usage: Usage) {
  return {
    input_tokens: usage.inputTokens - usage.cacheReadTokens - usage.cacheWriteTokens,
    cache_read_input_tokens: usage.cacheReadTokens,
    cache_creation_input_tokens: usage.cacheWriteTokens,
    output_tokens: usage.outputTokens,
    output_tokens_details: { thinking_tokens: usage.reasoningTokens },
  };
}

export const messages: Protocol = {
  callPrefix: 'toolu_',
  namedEvents: true,
  overloaded: { type: 'error', error: { type: 'overloaded_error', message: 'Overloaded' } },
  overflow: (tokens, limit) => ({ status: 400, message: `prompt is too long: ${tokens} tokens > ${limit} maximum` }),
  error: ({ status, message, code }) => ({
    type: 'error',
    error: { type: ERROR_TYPES[status] ?? 'api_error', message, ...(code && { details: { error_code: code } }) },
  }),

  validate(body) {
    onlyFields(body, FIELDS, 'body');
    demand(body.max_tokens >= 1, 'max_tokens: Field required');
    demand(!['any', 'tool'].includes(body.tool_choice?.type), 'tool_choice: forced tool use is not supported');
    demand(body.thinking?.type !== 'disabled', 'thinking: cannot be disabled for this model');
    if (body.system !== undefined) for (const block of blocksOf(body.system)) checkBlock(block, 'system');
    const tools: any[] = body.tools ?? [];
    checkToolNames(
      tools.map((tool) => tool.name),
      128,
    );
    for (const tool of tools) checkRoot(tool.input_schema);
    const strict = tools.filter((tool) => tool.strict).map((tool) => tool.input_schema);
    demand(strict.length <= 20, 'Too many strict tools');
    checkAnthropicSchemas([...strict, body.output_config?.format?.schema]);

    demand(body.messages?.[0]?.role === 'user', 'messages: the first message must use the user role');
    demand(body.messages.at(-1).role === 'user', 'This model does not support assistant message prefill');
    const ledger = callLedger(/^[\w-]+$/);
    body.messages.forEach(({ role, content }: any, index: number) => {
      const where = `messages.${index}`;
      const blocks = blocksOf(content);
      demand(blocks.length > 0, `${where}: all messages must have non-empty content`);
      demand(!isThinking(blocks.at(-1)), `${where}: the final block in an assistant message cannot be thinking`);
      if (role === 'assistant') ledger.settle();
      for (const block of blocks) {
        checkBlock(block, where);
        if (block.type === 'tool_use') {
          demand(tools.length > 0, 'Requests which include tool_use blocks must define tools');
          ledger.call(block.id, block.name);
        } else if (block.type === 'tool_result') ledger.answer(block.tool_use_id);
        else if (role === 'user') ledger.settle();
      }
      if (role === 'user') ledger.settle();
    });
    checkThinking(body);
  },

  read(body) {
    const list = body.messages.flatMap(({ role, content }: any): LoopbackMessage[] => {
      const blocks = blocksOf(content);
      const calls = blocks.filter((block) => block.type === 'tool_use');
      if (role === 'assistant')
        return [{ role, text: textIn(blocks), calls: calls.map(({ id, name, input }) => ({ id, name, input })) }];
      const results = blocks.filter((block) => block.type === 'tool_result');
      return [
        ...results.map((block) => ({ role: 'tool' as const, text: textIn(block.content), isError: !!block.is_error })),
        ...(results.length < blocks.length ? [{ role, text: textIn(blocks) }] : []),
      ];
    });
    return {
      instructions: textIn(body.system),
      messages: list,
      tools: body.tool_choice?.type === 'none' ? [] : (body.tools ?? []).map((tool: any) => tool.name),
      schema: body.output_config?.format?.schema,
    };
  },

  async *stream(turn, body) {
    let index = -1;
    const start = (block: object) => ({ type: 'content_block_start', index: ++index, content_block: block });
    const delta = (value: object) => ({ type: 'content_block_delta', index, delta: value });
    const stop = () => ({ type: 'content_block_stop', index });
    const usage = { ...wireUsage(turn.usage()), output_tokens: 0, output_tokens_details: null };
    yield { type: 'message_start', message: { type: 'message', role: 'assistant', model: body.model, usage } };
    yield { type: 'ping' };

    if (turn.reasoning.length > 0) {
      const prefix = prefixes(body).at(-1)!;
      const last = body.messages.flatMap(({ content }: any) => blocksOf(content)).findLast(isThinking);
      let previous: string = last?.signature ?? last?.data ?? '';
      for (const thinking of turn.reasoning) {
        previous = signature(prefix, previous, typeof thinking === 'string' ? thinking : '');
        if (typeof thinking === 'string') {
          yield start({ type: 'thinking', thinking: '', signature: '' });
          for (const piece of halves(thinking)) yield delta({ type: 'thinking_delta', thinking: piece });
          yield delta({ type: 'signature_delta', signature: previous });
        } else yield start({ type: 'redacted_thinking', data: previous });
        yield stop();
      }
    }
    let writing = false;
    for await (const text of turn.deltas) {
      if (!writing) yield start({ type: 'text', text: '' });
      writing = true;
      yield delta({ type: 'text_delta', text });
    }
    if (turn.interrupted) return;
    if (writing) yield stop();
    for (const call of turn.calls) {
      yield start({ type: 'tool_use', id: call.id, name: call.name, input: {} });
      for (const piece of halves(call.arguments)) yield delta({ type: 'input_json_delta', partial_json: piece });
      yield stop();
    }
    const usual = turn.calls.length > 0 ? 'tool_use' : 'end_turn';
    const reason = turn.stop ? { length: 'max_tokens', refusal: 'refusal', stop: 'end_turn' }[turn.stop] : usual;
    yield { type: 'message_delta', delta: { stop_reason: reason }, usage: wireUsage(turn.usage()) };
    yield { type: 'message_stop' };
  },
};
