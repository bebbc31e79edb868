import { parseArguments } from '../agent/ending';
import type { ReplyEntry } from '../agent/entries';
import { isPerdureError } from '../agent/errors';
import { fingerprint } from '../agent/hash';
import { canonicalJson, type JsonObject, own } from '../agent/json';
import { LIMITS } from '../agent/limits';
import { callsOf, type Message, textOf, type ToolCallPart } from '../agent/messages';
import type { ModelFault, ModelReply, ModelRequest } from '../agent/model';
import type { Billing, CallSummary, Interruption, ModelOutcome, ModelTask } from '../agent/operations';
import type { Prompt } from '../agent/plan';
import { summarise } from './compaction';
import type { Handler, Operation } from './context';
import { askJudge } from './judge';
import { READ_MORE_SPEC } from './read-more';
import { CHARACTERS_PER_TOKEN, readTranscript, type Transcript, windowOf } from './transcript';

/** What a model call for any purpose starts from. */
export interface Sitting {
  operation: Operation;
  prompt: Prompt;
  transcript: Transcript;
  /** Calls the model, and keeps the bill. */
  ask: (
    request: Pick<ModelRequest, 'instructions' | 'messages'> & Partial<ModelRequest>,
  ) => Promise<ModelReply | ModelFault>;
}

/** The share of the window at which older turns are summarised. The rest is for the reply. */
const FULL = 0.8;
/** How far under a request that a provider refused to aim. */
const SHRINK = 0.7;

export const model: Handler<'model'> = async (request, operation) => {
  const { host, journal, signal } = operation;
  const [provider = '', ...rest] = request.model.split(':');
  const plan = await operation.plan();
  const active = await host.values.load(plan.prompt!);
  const owner =
    request.owner === undefined ? active : await host.values.load((await operation.plan(request.owner)).prompt!);
  const prompt = { ...active, output: owner.output, goal: owner.goal };
  // What the agent says of its own models does not hold for another that judges it.
  const foreign = request.purpose === 'judge' && request.foreign;
  const window = await windowOf(operation, request.model, request.summary, foreign ? undefined : prompt.contextWindow);
  const options = foreign ? undefined : sideOptions(own(prompt.providerOptions, provider));
  // A budget for thinking must stay under it.
  const maxTokens = options?.thinking ? prompt.maxTokens : undefined;
  const transcript = await readTranscript(journal, request.summary, window);

  const billing: Billing = {};
  const ask: Sitting['ask'] = async (body) => {
    signal.throwIfAborted();
    operation.acted = true;
    // A thread's messages share the key of its first run, and so one cache at the provider.
    const cacheKey = (await journal.at<'plan'>(0)).key;
    const base = { provider, model: rest.join(':'), tools: [], stableFrom: 0, cacheKey, options, maxTokens };
    const answer = await host.provider({ ...base, ...body }, { signal, onDelta: operation.onDelta });
    if (answer.usage)
      Object.assign(billing, { usage: answer.usage, cost: host.pricing.cost(request.model, answer.usage) });
    if (answer.type === 'reply' ? !answer.usage : answer.usageLost) billing.usageLost = true;
    return answer;
  };
  const sitting: Sitting = { operation, prompt, transcript, ask };

  const outcome = async (): Promise<ModelOutcome | Interruption> => {
    if (request.purpose === 'summary') return summarise(request, sitting);
    if (request.purpose === 'judge') return askJudge(sitting);
    const basis = [plan.fingerprint, request.owner, request.summary, transcript.paging, transcript.window];
    return takeTurn(request, sitting, provider, fingerprint(JSON.stringify(basis)).slice(0, 8));
  };
  try {
    return { ...(await outcome()), ...billing };
  } catch (error) {
    if (!isPerdureError(error) || error.code !== 'too_large') throw error;
    return { status: 'failed', failure: { code: error.code, message: error.message }, ...billing };
  }
};

/** Provider options for a summary or a verdict: all but those that shape the agent's own answers. */
function sideOptions(options: ModelRequest['options']): ModelRequest['options'] {
  const shaping = /tool|^(mcp_servers|system|instructions|response_format|format|stop|stop_sequences)$/;
  return (
    options &&
    (JSON.parse(JSON.stringify(options), (field, value: unknown) =>
      shaping.test(field) ? undefined : value,
    ) as JsonObject)
  );
}

export function faultOf({ kind, message, retryAfterMs }: ModelFault, sentTokens: number): ModelOutcome {
  const window = kind === 'overflow' ? Math.floor(sentTokens * SHRINK) : undefined;
  return { status: 'fault', kind, message: message.slice(0, 4000), retryAfterMs, window };
}

async function takeTurn(
  request: ModelTask & { purpose: 'turn'; model: string },
  { operation, prompt, transcript, ask }: Sitting,
  provider: string,
  prefix: string,
): Promise<ModelOutcome | Interruption> {
  const { blocks, opening, window } = transcript;
  const fixedTokens = JSON.stringify([prompt.instructions, prompt.tools]).length / CHARACTERS_PER_TOKEN;
  const tokens = Math.max(fixedTokens + transcript.tokens, countedTokens(transcript, prefix));
  if (
    !request.compacted &&
    tokens > window * FULL &&
    transcript.tokens > window / 4 &&
    blocks.some(({ entry }) => entry.kind === 'reply')
  ) {
    return {
      status: 'fault',
      kind: 'overflow',
      message: `The conversation does not fit the context window of ${request.model}.`,
    };
  }

  const messages: Message[] = [...opening];
  let stableFrom = 0;
  for (const block of blocks) {
    messages.push(...block.messages);
    if (block.entry.kind === 'reply' && block.entry.prefix !== prefix) stableFrom = messages.length;
  }
  const { temperature, maxTokens, output } = prompt;
  const tools = transcript.paging ? [...prompt.tools, READ_MORE_SPEC] : prompt.tools;
  const options = own(prompt.providerOptions, provider);
  const answer = await ask({
    instructions: instructionsOf(prompt),
    messages,
    stableFrom,
    tools,
    output,
    temperature,
    maxTokens,
    options,
  });
  if (answer.type === 'fault') return faultOf(answer, fixedTokens + transcript.tokens);

  const calls = answer.stop === 'refusal' ? [] : callsOf(answer.parts);
  if (calls.length > LIMITS.callsPerTurn) {
    const message = `The model made ${calls.length} tool calls in one turn. The limit is ${LIMITS.callsPerTurn}.`;
    return { status: 'failed', failure: { code: 'too_large', message } };
  }
  const entry: ReplyEntry = {
    kind: 'reply',
    model: request.model,
    parts: await operation.pack(answer.parts, "The model's reply"),
    ids: calls.length > 0 || answer.stop === 'pause' ? uniqueIds(calls, messages, operation.journal.length) : undefined,
    prefix,
    withheld: request.withhold,
    tokens: answer.usage ? answer.usage.inputTokens + answer.usage.outputTokens : undefined,
  };
  const summaries = calls.map((call, index) => summaryOf(call, answer.stop === 'length' && index === calls.length - 1));
  return {
    status: 'done',
    entry,
    calls: calls.length > 0 ? summaries : undefined,
    stop: answer.stop,
    blank: (answer.stop === 'end' && calls.length === 0 && textOf(answer.parts).trim() === '') || undefined,
    detail: answer.detail?.slice(0, 2000),
  };
}

/** The provider's own count at the last reply, plus an estimate of what has come since. */
function countedTokens({ blocks, window }: Transcript, prefix: string): number {
  const at = blocks.findLastIndex(({ entry }) => entry.kind === 'reply');
  const last = blocks[at]?.entry;
  // A count above the window shows that the window is larger than we think.
  if (last?.kind !== 'reply' || last.prefix !== prefix || !last.tokens || last.tokens > window) return 0;
  return blocks.slice(at).reduce((sum, { tokens }) => sum + tokens, last.tokens);
}

function instructionsOf({ instructions, goal }: Prompt): string | undefined {
  if (!goal) return instructions;
  const criteria = goal.criteria.map((criterion) => `\n- ${criterion}`).join('');
  return [instructions, `Your goal: ${goal.objective}${criteria}`].filter(Boolean).join('\n\n');
}

/** Keeps the provider's ids, unless they are missing or have been used before. */
function uniqueIds(calls: ToolCallPart[], messages: Message[], position: number): string[] {
  const used = new Set(['']);
  for (const message of messages)
    if (message.role === 'assistant') for (const { id } of callsOf(message.parts)) used.add(id);
  return calls.map(({ id }, index) => {
    const fresh = !used.has(id) && id.length <= 100;
    used.add(id);
    return fresh ? id : `call_${position}_${index}`;
  });
}

function summaryOf(call: ToolCallPart, cutOff: boolean): CallSummary {
  const input = parseArguments(call);
  const problem = cutOff ? 'cut_off' : input === undefined ? 'unreadable' : undefined;
  return {
    name: call.name.slice(0, 128),
    digest: fingerprint(canonicalJson([call.name, input ?? call.arguments])),
    problem,
  };
}
