import {
  callLedger,
  checkToolNames,
  demand,
  halves,
  isObject,
  onlyFields,
  openAiError,
  parseOrKeep,
  prefixedResult,
  sign,
  textIn,
} from './rules';
import { checkOpenAiSchema, checkRoot } from './schema-rules';
import type { LoopbackMessage, Protocol } from './types';

const EXTENSIONS: Record<string, string> = { deepseek: 'reasoning_content', openrouter: 'reasoning_details' };

function checkAssistant(message: any, body: any, provider: string) {
  const calls: any[] = message.tool_calls ?? [];
  demand(message.tool_calls?.length !== 0, "'tool_calls' must not be an empty array");
  demand(message.content || calls.length > 0, 'An assistant message needs content or tool_calls');
  for (const call of calls) {
    onlyFields(call, `id type function${provider === 'google' ? ' extra_content' : ''}`, 'tool_calls');
    demand(isObject(parseOrKeep(call.function.arguments)), 'Tool call arguments must be a JSON object');
  }
  if (provider === 'deepseek' && body.tools)
    demand(typeof message.reasoning_content === 'string', 'The reasoning_content must be passed back to the API');
  if (provider === 'google' && calls.length > 0) {
    const signature = calls[0].extra_content?.google?.thought_signature;
    demand(signature, 'Function call is missing a thought_signature');
    demand([sign('thought'), 'skip_thought_signature_validator'].includes(signature), 'Corrupted thought signature');
  }
  for (const detail of message.reasoning_details ?? [])
    demand((detail.signature ?? detail.data) === sign(detail.text ?? ''), 'Invalid signature in reasoning_details');
}

export const chat: Protocol = {
  callPrefix: 'call_',
  namedEvents: false,
  overloaded: { error: { code: 502, message: 'Overloaded' }, choices: [{ delta: {}, finish_reason: 'error' }] },
  overflow: (tokens, limit) => ({
    status: 400,
    code: 'context_length_exceeded',
    message: `This model's maximum context length is ${limit} tokens. However, you requested ${tokens} tokens.`,
  }),
  error(fault, provider) {
    const numbered = { error: { code: fault.status, message: fault.message } };
    if (provider === 'google') return [numbered];
    return provider === 'openrouter' ? numbered : openAiError(fault);
  },

  validate(body, provider) {
    demand(body.tools?.length !== 0, "'tools' must not be an empty array");
    const tools: any[] = (body.tools ?? []).map((tool: any) => tool.function);
    checkToolNames(
      tools.map((tool) => tool.name),
      64,
    );
    for (const tool of tools) checkRoot(tool.parameters);
    if (provider === 'google' || provider === 'groq')
      demand(!('prompt_cache_key' in body || 'store' in body), 'Unknown field in the request');
    const format = body.response_format;
    if (format?.type === 'json_schema') {
      demand(provider !== 'deepseek', 'This response_format type is unavailable now');
      checkOpenAiSchema(format.json_schema.schema, format.json_schema.strict);
    }
    if (format?.type === 'json_object')
      demand(/json/i.test(JSON.stringify(body.messages)), "'messages' must contain the word 'json'");
    if (provider === 'groq') demand(!format || !body.tools, 'json mode cannot be combined with tool/function calling');

    demand(body.messages?.length > 0, "'messages' must not be empty");
    const ledger = callLedger(/^.{1,40}$/);
    body.messages.forEach((message: any, index: number) => {
      onlyFields(
        message,
        `role content name tool_calls tool_call_id ${EXTENSIONS[provider] ?? ''}`,
        `messages.${index}`,
      );
      const textOnly = message.role !== 'user' || provider === 'deepseek';
      if (textOnly && Array.isArray(message.content))
        for (const part of message.content) demand(part.type === 'text', `messages.${index}: expected text content`);
      if (message.role === 'tool') return ledger.answer(message.tool_call_id);
      ledger.settle();
      if (message.role !== 'assistant') return;
      checkAssistant(message, body, provider);
      for (const call of message.tool_calls ?? []) ledger.call(call.id, call.function.name);
    });
    ledger.settle();
  },

  read(body) {
    const list: LoopbackMessage[] = [];
    let instructions = '';
    for (const { role, content, tool_calls: wireCalls = [] } of body.messages) {
      const calls = wireCalls.map(({ id, function: call }: any) => ({
        id,
        name: call.name,
        input: parseOrKeep(call.arguments),
      }));
      if (role === 'system') instructions += textIn(content);
      else if (role === 'tool') list.push(prefixedResult(content));
      else list.push({ role, text: textIn(content), ...(role === 'assistant' && { calls }) });
    }
    return {
      instructions,
      messages: list,
      tools: body.tool_choice === 'none' ? [] : (body.tools ?? []).map((tool: any) => tool.function.name),
      schema: body.response_format?.json_schema?.schema,
    };
  },

  async *stream(turn, body, provider) {
    const chunk = (delta: object, reason: string | null = null) => ({
      object: 'chat.completion.chunk',
      model: body.model,
      choices: [{ index: 0, delta, finish_reason: reason }],
    });
    if (provider === 'openrouter') yield ': OPENROUTER PROCESSING\n\n';
    yield chunk({ role: 'assistant', content: '' });
    for (const [index, text] of turn.reasoning.entries()) {
      const detail = (fields: object) => ({ reasoning_details: [{ type: 'reasoning.text', index, ...fields }] });
      if (provider !== 'openrouter') {
        if (typeof text === 'string') yield chunk({ [EXTENSIONS[provider] ?? 'reasoning']: text });
      } else if (typeof text === 'string') {
        for (const piece of halves(text)) yield chunk({ reasoning: piece, ...detail({ text: piece }) });
        yield chunk(detail({ signature: sign(text) }));
      } else yield chunk(detail({ type: 'reasoning.encrypted', data: sign('') }));
    }
    for await (const content of turn.deltas) yield chunk({ content });
    if (turn.interrupted) return;
    for (const [index, { id, name, arguments: text }] of turn.calls.entries()) {
      if (provider === 'google') {
        const extra = index === 0 && { extra_content: { google: { thought_signature: sign('thought') } } };
        yield chunk({ tool_calls: [{ id, type: 'function', function: { name, arguments: text }, ...extra }] });
        continue;
      }
      yield chunk({ tool_calls: [{ index, id, type: 'function', function: { name, arguments: '' } }] });
      for (const piece of halves(text)) yield chunk({ tool_calls: [{ index, function: { arguments: piece } }] });
    }
    const usual = turn.calls.length > 0 ? 'tool_calls' : 'stop';
    yield chunk({}, turn.stop === 'refusal' ? 'content_filter' : (turn.stop ?? usual));
    const usage = turn.usage();
    if (body.stream_options?.include_usage)
      yield {
        choices: [],
        usage: {
          prompt_tokens: usage.inputTokens,
          prompt_tokens_details: { cached_tokens: usage.cacheReadTokens, cache_write_tokens: usage.cacheWriteTokens },
          completion_tokens: usage.outputTokens,
          completion_tokens_details: { reasoning_tokens: usage.reasoningTokens },
          total_tokens: usage.inputTokens + usage.outputTokens,
        },
      };
    yield 'data: [DONE]\n\n';
  },
};
