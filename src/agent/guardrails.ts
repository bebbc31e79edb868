import type { RunContext } from './effect';
import { messageOf } from './errors';
import type { Json } from './json';
import type { Awaitable } from './tool';

/** Returning nothing allows. `deny` refuses this one thing, and `stop` ends the run. */
export type GuardrailVerdict<Value> =
  void | { action: 'allow' } | { action: 'rewrite'; value: Value } | { action: 'deny' | 'stop'; reason: string };

export interface CheckContext {
  context: RunContext;
  signal: AbortSignal;
}

/** A check that throws denies. It may run more than once for one value, so it should have no side effects. */
export type Guardrail<Subject, Value> = (subject: Subject, call: CheckContext) => Awaitable<GuardrailVerdict<Value>>;

type OneOrMore<T> = T | readonly T[];

export interface Guardrails {
  /** The text of each message from the user. A denial fails the run. */
  input?: OneOrMore<Guardrail<string, string>>;
  /** The text of the final answer. After a denial the model tries again, twice at most. */
  output?: OneOrMore<Guardrail<string, string>>;
  /** A rewrite replaces the arguments. After a denial the model gets the reason instead of a result. */
  toolCall?: OneOrMore<Guardrail<{ toolName: string; input: Json }, Json>>;
  /** A rewrite replaces the output, also in the record. After a denial the output is dropped. */
  toolResult?: OneOrMore<Guardrail<{ toolName: string; input: Json; output: Json; isError: boolean }, Json>>;
}

export type Guarded<Value> =
  { action: 'allow'; value: Value; rewritten: boolean } | { action: 'deny' | 'stop'; reason: string };

/** Runs checks in order, each on what the one before it left. Anything but a clear pass denies. */
export async function guard<Subject, Value>(
  checks: OneOrMore<Guardrail<Subject, Value>> | undefined,
  value: Value,
  subjectOf: (value: Value) => Awaitable<Subject>,
  call: CheckContext,
): Promise<Guarded<Value>> {
  let rewritten = false;
  for (const check of typeof checks === 'function' ? [checks] : (checks ?? [])) {
    let verdict: GuardrailVerdict<Value>;
    try {
      verdict = await check(await subjectOf(value), call);
    } catch (error) {
      return { action: 'deny', reason: `The check failed: ${messageOf(error)}`.slice(0, 2000) };
    }
    if (verdict === undefined || verdict?.action === 'allow') continue;
    if (verdict?.action === 'deny' || verdict?.action === 'stop') {
      return { action: verdict.action, reason: String(verdict.reason).slice(0, 2000) };
    }
    if (verdict?.action !== 'rewrite' || verdict.value === undefined) {
      return { action: 'deny', reason: 'The check returned neither nothing nor { action, ... }.' };
    }
    value = verdict.value;
    rewritten = true;
  }
  return { action: 'allow', value, rewritten };
}

/** One rule, with a tool name or a pattern in which `*` stands for any characters. */
export type Permission = { allow: string } | { deny: string } | { ask: string };

/** The first rule that matches decides. With none, the call is allowed. */
export function permissionFor(rules: readonly Permission[], ...names: string[]): 'allow' | 'deny' | 'ask' {
  for (const [action, pattern] of rules.flatMap((rule) => Object.entries(rule))) {
    const literal = pattern.split('*').map((piece) => piece.replace(/[^\w]/g, '\\$&'));
    const matcher = new RegExp(`^${literal.join('.*')}$`);
    if (names.some((name) => matcher.test(name))) return action as 'allow' | 'deny' | 'ask';
  }
  return 'allow';
}

export function deniedMessage(toolName: string): string {
  return `The call was denied: this agent may not use "${toolName}".`;
}
