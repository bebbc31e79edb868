import { checkKeys } from '../agent/checks';
import { PerdureError } from '../agent/errors';
import type { Json, JsonObject } from '../agent/json';
import { type ReplyPart, textOf } from '../agent/messages';
import type { ModelFault, ModelReply, ModelRequest, Provider, TokenUsage } from '../agent/model';
import type { Awaitable } from '../agent/tool';
import { noTokens } from '../agent/usage';

export interface ScriptedCall {
  name: string;
  /** Text is sent as it is, to script arguments that are not JSON. Default: `{}`. */
  input?: JsonObject | string;
  /** Default: a new one. */
  id?: string;
}

export interface ScriptedReply {
  text?: string;
  /** A structured answer, sent as its JSON text. */
  output?: Json;
  reasoning?: string;
  toolCalls?: ScriptedCall[];
  /** Default: `'end'`. */
  stop?: ModelReply['stop'];
  /** Null reports none. Default: 10 tokens in and 5 out. */
  usage?: Partial<TokenUsage> | null;
}

export interface ScriptedFault {
  /** Only `'passing'` is retried. */
  fault: ModelFault['kind'];
  message?: string;
  retryAfterMs?: number;
  /** What the failed call was billed. Default: nothing. */
  usage?: Partial<TokenUsage>;
}

type Outcome = string | ScriptedReply | ScriptedFault;

/** What one model call gives. Text is a final answer. A function sees the request, and may make assertions on it. */
export type ScriptStep = Outcome | ((request: ModelRequest) => Awaitable<Outcome>);

export interface ScriptedModel extends Provider {
  /** Every request so far, in order. */
  readonly requests: readonly ModelRequest[];
  /** Throws if there was a call past the end of the script, a step threw, or a step is unused. */
  verify(): void;
}

const USAGE = { inputTokens: 10, outputTokens: 5 };

/** A provider that answers its calls with these steps, one each, in order. */
export function scriptedModel(steps: readonly ScriptStep[]): ScriptedModel {
  if (!Array.isArray(steps)) throw new PerdureError('invalid_input', 'scriptedModel takes a list of steps.');
  const script: ScriptStep[] = [...steps];
  for (const [index, step] of script.entries()) if (typeof step !== 'function') replyOf(step, index + 1);
  const requests: ModelRequest[] = [];
  const errors: unknown[] = [];

  const provider: Provider = async (request, { onDelta }) => {
    const number = requests.push(request);
    try {
      const step = script[number - 1];
      if (step === undefined) throw unexpected(request, number, script.length);
      const reply = replyOf(typeof step === 'function' ? await step(request) : step, number);
      for (const part of reply.type === 'reply' ? reply.parts : []) {
        if (part.type !== 'tool_call') for (const word of part.text.split(/(?<= )/)) onDelta(part.type, word);
      }
      return reply;
    } catch (error) {
      errors.push(error);
      throw error;
    }
  };
  const verify = (): void => {
    if (errors.length > 0) throw errors[0];
    if (requests.length >= script.length) return;
    const message = `The scripted model has unused steps: it was called ${requests.length} times, and has ${script.length}. A run may have failed first: see its error.`;
    throw new PerdureError('invalid_input', message);
  };
  return Object.assign(provider, { requests, verify });
}

function unexpected({ messages }: ModelRequest, number: number, length: number): PerdureError {
  const last = messages.at(-1)!;
  const parts =
    last.role === 'tool'
      ? last.results.flatMap(({ content }) => content)
      : last.role === 'user'
        ? last.content
        : last.parts;
  const about = `Its last message, from the ${last.role}, is ${JSON.stringify(textOf(parts).slice(0, 300))}.`;
  return new PerdureError(
    'invalid_input',
    `The scripted model got an unexpected call: number ${number}, with a script of ${length}. ${about}`,
  );
}

function replyOf(outcome: Outcome, number: number): ModelReply | ModelFault {
  const step = typeof outcome === 'string' ? { text: outcome } : outcome;
  const subject = `Step ${number} of the scripted model`;
  if ((step as Partial<ScriptedFault> | undefined)?.fault) {
    checkKeys(subject, step, ['fault', 'message', 'retryAfterMs', 'usage']);
    const { fault: kind, message = `A scripted ${kind} fault.`, retryAfterMs, usage } = step as ScriptedFault;
    return { type: 'fault', kind, message, retryAfterMs, usage: usage && { ...noTokens(), ...usage } };
  }
  checkKeys(subject, step, ['text', 'output', 'reasoning', 'toolCalls', 'stop', 'usage', 'fault']);
  const {
    output,
    text = JSON.stringify(output),
    reasoning,
    toolCalls = [],
    stop = 'end',
    usage = USAGE,
  } = step as ScriptedReply;
  const parts: ReplyPart[] = [];
  if (reasoning !== undefined) parts.push({ type: 'reasoning', text: reasoning });
  if (text !== undefined) parts.push({ type: 'text', text });
  for (const [index, call] of toolCalls.entries()) {
    checkKeys(`${subject}, toolCalls[${index}]`, call, ['name', 'input', 'id']);
    const { name, input = {}, id = `call_${number}_${index + 1}` } = call;
    parts.push({ type: 'tool_call', id, name, arguments: typeof input === 'string' ? input : JSON.stringify(input) });
  }
  return { type: 'reply', parts, stop, usage: usage && { ...noTokens(), ...usage } };
}
