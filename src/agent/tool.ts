import type { z } from 'zod';
import { checkKeys, checkName, invalid, jsonSchemaOf } from './checks';
import { type Duration, optionalMilliseconds } from './duration';
import { type CallContext, type EffectOptions, type Policy, policyOf, type Recovery, type RunContext } from './effect';
import { READ_MORE } from './limits';

export type Awaitable<T> = T | PromiseLike<T>;

/** Written as a method, so that a tool of any input is also a plain `Tool`. */
type NeedsApproval<Input> = { check(input: Input, call: { context: RunContext }): Awaitable<boolean> }['check'];

export interface ToolOptions<Schema extends z.ZodType, Output> extends EffectOptions {
  name: string;
  /** Tells the model what the tool does and when to use it. */
  description: string;
  /** An object schema. Arguments are validated before anything else sees them. */
  input: Schema;
  run(input: z.output<Schema>, call: CallContext): Awaitable<Output>;
  /** Finds out what became of a `once` call whose result was lost. It gets that call's `idempotencyKey`. */
  recover?(input: z.output<Schema>, call: CallContext): Awaitable<Recovery<NoInfer<Output>>>;
  /** Whether a person must approve the call first. Default: false. */
  approval?: boolean | NeedsApproval<z.output<Schema>>;
  /** After this long, an undecided call counts as rejected. Default: it waits for as long as the run lasts. */
  approvalTimeout?: Duration;
  /** The model may repeat a call and get the same result without being stopped. Default: false. */
  polling?: boolean;
}

export interface Tool<Schema extends z.ZodType = z.ZodType, Output = unknown> extends ToolOptions<Schema, Output> {
  readonly kind: 'tool';
  readonly policy: Policy;
  readonly approvalTimeoutMs?: number;
}

const KEYS = 'name description input effect run recover approval approvalTimeout timeout retry polling'.split(' ');

/** Defines a function that a model can call. It runs on a worker, as ordinary code. */
export function tool<Schema extends z.ZodType, Output>(options: ToolOptions<Schema, Output>): Tool<Schema, Output> {
  const subject = checkName('Tool', options?.name);
  checkKeys(subject, options, KEYS);
  if (options.name === READ_MORE) throw invalid(subject, 'this name is reserved.');
  if (typeof options.description !== 'string') throw invalid(subject, 'description must be text.');
  if (jsonSchemaOf(options.input, `${subject}, input`).type !== 'object') {
    throw invalid(subject, 'input must be a z.object(), since providers pass arguments by name.');
  }
  return {
    ...options,
    kind: 'tool',
    policy: policyOf(subject, options, 1),
    approvalTimeoutMs: optionalMilliseconds(options.approvalTimeout, `${subject}: approvalTimeout`),
  };
}
