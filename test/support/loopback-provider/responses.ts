import { randomUUID } from 'node:crypto';
import {
  callLedger,
  checkToolNames,
  demand,
  halves,
  onlyFields,
  openAiError,
  parseOrKeep,
  prefixedResult,
  sign,
  textIn,
} from './rules';
import { checkOpenAiSchema } from './schema-rules';
import type { LoopbackMessage, Protocol } from './types';

const FIELDS =
  'model input instructions tools tool_choice parallel_tool_calls stream store include text reasoning temperature ' +
  'top_p max_output_tokens prompt_cache_key prompt_cache_options metadata service_tier truncation safety_identifier user';
const ITEM_FIELDS: Record<string, string> = {
  message: 'role content phase',
  reasoning: 'summary content encrypted_content',
  function_call: 'call_id name arguments namespace caller',
  function_call_output: 'call_id output caller',
};

const isOutput = (item: any) => item?.role === 'assistant' || ['reasoning', 'function_call'].includes(item?.type);

function checkContent(content: any, allowed: string[]) {
  if (typeof content === 'string') return;
  for (const part of content) {
    demand(allowed.includes(part.type), `Invalid value: '${part.type}'. Supported values are: ${allowed.join(', ')}`);
    demand(!part.file_data || part.filename, "Missing required parameter: 'filename'");
  }
}

export const responses: Protocol = {
  callPrefix: 'call_',
  namedEvents: true,
  error: openAiError,
  overloaded: {
    type: 'response.failed',
    response: { status: 'failed', error: { code: 'server_is_overloaded', message: 'Overloaded' }, usage: null },
  },
  overflow: () => ({
    status: 400,
    code: 'context_length_exceeded',
    message: 'Your input exceeds the context window of this model.',
  }),

  validate(body) {
    onlyFields(body, FIELDS, 'body');
    const reasons = /^(o\d|gpt-[5-9])/.test(body.model) && body.reasoning?.effort !== 'none';
    demand(!reasons || body.temperature === undefined, "Unsupported parameter: 'temperature'");
    demand((body.max_output_tokens ?? 16) >= 16, "Invalid 'max_output_tokens': expected a value >= 16");
    demand((body.prompt_cache_key ?? '').length <= 64, "Invalid 'prompt_cache_key': string too long");
    const tools: any[] = (body.tools ?? []).filter((tool: any) => tool.type === 'function');
    checkToolNames(
      tools.map((tool) => tool.name),
      64,
    );
    for (const tool of tools) checkOpenAiSchema(tool.parameters, tool.strict !== false);
    if (body.text?.format?.schema) checkOpenAiSchema(body.text.format.schema, body.text.format.strict);

    demand(body.input?.length > 0, "Missing required parameter: 'input'");
    const ledger = callLedger(/^.{1,64}$/);
    const ids = new Set<string>();
    body.input.forEach((item: any, index: number) => {
      const type = item.type ?? 'message';
      demand(ITEM_FIELDS[type], `input[${index}]: unknown item type '${type}'`);
      onlyFields(item, `type id status ${ITEM_FIELDS[type]}`, `input[${index}]`);
      demand(!ids.has(item.id), `Duplicate item found with id ${item.id}`);
      if (item.id) ids.add(item.id);
      // An item's id names the reasoning that came before it.
      const reasoning = /^(?:fc|msg)_.*_after_(.+)$/.exec(item.id ?? '')?.[1];
      demand(!reasoning || ids.has(reasoning), `Item '${item.id}' was provided without its required 'reasoning' item`);
      if (type === 'reasoning') {
        demand(item.encrypted_content, `Item with id '${item.id}' not found`, 404);
        demand(item.encrypted_content === sign(item.id), `The encrypted content for ${item.id} could not be verified`);
        demand(Array.isArray(item.summary), `Missing required parameter: 'input[${index}].summary'`);
        demand(isOutput(body.input[index + 1]), `Item '${item.id}' was provided without its required following item`);
      } else if (type === 'function_call') ledger.call(item.call_id, item.name);
      else if (type === 'function_call_output') {
        ledger.answer(item.call_id);
        checkContent(item.output, ['input_text', 'input_image', 'input_file']);
      } else if (item.role === 'assistant') checkContent(item.content, ['output_text', 'refusal']);
      else checkContent(item.content, ['input_text', 'input_image', 'input_file']);
    });
    ledger.settle();
  },

  read(body) {
    const list: LoopbackMessage[] = [];
    for (const item of body.input) {
      if (item.type === 'function_call_output') list.push(prefixedResult(item.output));
      else if (!isOutput(item)) list.push({ role: 'user', text: textIn(item.content) });
      else {
        if (list.at(-1)?.role !== 'assistant') list.push({ role: 'assistant', text: '', calls: [] });
        const message = list.at(-1)!;
        if (item.role) message.text += textIn(item.content);
        if (item.call_id)
          message.calls!.push({ id: item.call_id, name: item.name, input: parseOrKeep(item.arguments) });
      }
    }
    return {
      instructions: body.instructions ?? '',
      messages: list,
      tools: body.tool_choice === 'none' ? [] : (body.tools ?? []).map((tool: any) => tool.name),
      schema: body.text?.format?.schema,
    };
  },

  async *stream(turn, body) {
    const output: object[] = [];
    let after = '';
    const newId = (prefix: string) => `${prefix}_${randomUUID().slice(0, 13)}`;
    const event = (type: string, fields: object) => ({
      type: `response.${type}`,
      output_index: output.length,
      ...fields,
    });
    const done = (item: object) => {
      const finished = event('output_item.done', { item });
      output.push(item);
      return finished;
    };
    async function* message(deltas: typeof turn.deltas, phase: string, refusal: boolean) {
      const item = { type: 'message', id: newId('msg') + after, role: 'assistant', phase };
      let text: string | undefined;
      for await (const delta of deltas) {
        if (text === undefined) yield event('output_item.added', { item: { ...item, content: [] } });
        text = (text ?? '') + delta;
        yield event(refusal ? 'refusal.delta' : 'output_text.delta', { item_id: item.id, delta });
      }
      if (text === undefined || turn.interrupted) return;
      const part = refusal ? { type: 'refusal', refusal: text } : { type: 'output_text', text, annotations: [] };
      yield done({ ...item, status: 'completed', content: [part] });
    }

    yield { type: 'response.created', response: { status: 'in_progress', model: body.model, output: [], usage: null } };
    for (const text of turn.reasoning) {
      const id = newId('rs');
      const summary = typeof text === 'string' ? [{ type: 'summary_text', text }] : [];
      yield event('output_item.added', { item: { type: 'reasoning', id, summary: [], encrypted_content: 'partial' } });
      for (const part of summary) yield event('reasoning_summary_text.delta', { summary_index: 0, delta: part.text });
      yield done({ type: 'reasoning', id, summary, encrypted_content: sign(id) });
      after = `_after_${id}`;
    }
    if (turn.commentary) yield* message([turn.commentary], 'commentary', false);
    yield* message(turn.deltas, 'final_answer', turn.stop === 'refusal');
    if (turn.interrupted) return;
    for (const call of turn.calls) {
      const item = { type: 'function_call', id: newId('fc') + after, call_id: call.id, name: call.name };
      yield event('output_item.added', { item: { ...item, arguments: '' } });
      for (const delta of halves(call.arguments)) yield event('function_call_arguments.delta', { delta });
      yield done({ ...item, arguments: call.arguments, status: turn.stop === 'length' ? 'incomplete' : 'completed' });
    }
    const usage = turn.usage();
    const filtered = turn.stop === 'refusal' && !output.some((item: any) => item.type === 'message');
    const reason = turn.stop === 'length' ? 'max_output_tokens' : filtered ? 'content_filter' : undefined;
    const status = reason ? 'incomplete' : 'completed';
    yield {
      type: `response.${status}`,
      response: {
        status,
        output,
        incomplete_details: reason ? { reason } : null,
        usage: {
          input_tokens: usage.inputTokens,
          input_tokens_details: { cached_tokens: usage.cacheReadTokens, cache_write_tokens: usage.cacheWriteTokens },
          output_tokens: usage.outputTokens,
          output_tokens_details: { reasoning_tokens: usage.reasoningTokens },
        },
      },
    };
  },
};
