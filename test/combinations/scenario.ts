import { agent, tool } from 'perdure';
import { z } from 'zod';
import type { LoopbackRequest, ReplyObject } from '../support/loopback-provider';
import type { Features } from './features';
import { type Deeds, flowAround } from './flows';

export const GREETING = 'Hello';
export const LARGE = 'é✓ '.repeat(7000);
const USAGE = { inputTokens: 100, outputTokens: 10 };
const BUDGETS = { ample: { tokens: 1e6, toolCalls: 100 }, 'few tokens': { tokens: 50 }, 'few calls': { toolCalls: 1 } };

/** Definitions with the given features, the model that drives them, and a record of what really happened. */
export function scenarioOf(name: string, features: Features) {
  const { host, provider, cascade, structured, goal, approval, subAgent, handoff, guardrails, budget, large } =
    features;
  const payments: { payee: string; cents: number }[] = [];
  const deeds: Deeds = { done: [], undone: [], takenBack: [] };
  const billed = { tokens: 0, brokenStreams: 0 };
  const faults = [...features.faults];
  const input = `Settle the account. ${large ? LARGE : ''}`;

  const look = tool({
    name: 'look',
    description: '',
    input: z.object({ page: z.number() }),
    effect: 'read',
    run: ({ page }) => (large && page === 1 ? LARGE : `Page ${page}`),
  });
  const pay = tool({
    name: 'pay',
    description: '',
    input: z.object({ payee: z.string(), cents: z.number() }),
    effect: 'once',
    approval: approval !== undefined,
    run: (payment) => payments.push(payment),
  });
  const helper = agent({ name: `${name}-helper`, model: `${provider}:${name}-helper`, tools: [pay] });
  const closer = agent({ name: `${name}-closer`, model: `google:${name}-closer` });
  const clerk = agent({
    name: `${name}-clerk`,
    model: [...(cascade ? [`deepseek:${name}-cheap`] : []), `${provider}:${name}-main`],
    accept: cascade === 'not accepted' ? () => false : undefined,
    tools: subAgent ? [look, pay, helper] : [look, pay],
    handoffs: handoff ? [closer] : [],
    output: structured && z.object({ answer: z.string() }),
    goal: goal && { objective: 'Settle it', judge: `${provider}:${name}-judge`, maxContinuations: 1 },
    guardrails: guardrails
      ? {
          toolCall: ({ input: given }: any) => (given.page === 3 ? { action: 'deny', reason: 'Private' } : undefined),
          output: (text) => ({ action: 'rewrite', value: text.replace('secret', '[hidden]') }),
        }
      : undefined,
  });

  const answer = (text: string) => (structured ? JSON.stringify({ answer: text }) : text);
  const inPieces = (text: string) => ({ text: text.match(/.{1,6}/g)! });
  const payment = (payee: string) => ({ name: 'pay', input: { payee, cents: 900 } });

  function reply(role: string, { messages, prompt, body }: LoopbackRequest): ReplyObject {
    const told = (text: string) => messages.some((message) => message.role === 'user' && message.text.includes(text));
    const toolTurns = messages.filter(({ calls }) => calls?.length).length;
    if (role === 'helper') return toolTurns === 0 ? { calls: [payment('helper')] } : inPieces('I have helped.');
    if (role === 'judge') {
      const met =
        goal === 'met' || !prompt.includes('Settled') || (goal === 'met later' && prompt.includes('Settled again'));
      return { text: JSON.stringify({ met, reason: 'So it seems' }) };
    }
    if (!told('Settle the account')) return inPieces(answer(GREETING));
    if (toolTurns === 0) {
      const looks = [1, 2, 3].map((page) => ({ name: 'look', input: { page } }));
      return { reasoning: 'Hm', ...inPieces('Let me look. '), calls: [...looks, payment('clerk')] };
    }
    if (role === 'cheap' && cascade === 'refusal') return { text: 'I will not', stop: 'refusal' };
    if (role === 'cheap' && cascade === 'cut-off') return { text: 'Well, so', stop: 'length' };
    if (role === 'cheap' && cascade === 'bad request') return { fault: { status: 400 } };
    if (toolTurns === 1 && subAgent) {
      const declared = body.tools.map((item) => item.function ?? item).find((item) => item.name === helper.name);
      const [field] = Object.keys((declared.parameters ?? declared.input_schema).properties);
      return { calls: [{ name: helper.name, input: { [field]: input } }] };
    }
    if (handoff && role !== 'closer') return { calls: [{ name: `transfer_to_${closer.name}` }] };
    if (structured === 'never valid' || (structured === 'repaired' && !told('does not match'))) return inPieces('Oops');
    return inPieces(answer(told('independent judge') ? 'Settled again, secret' : 'Settled, secret'));
  }

  function respond(role: string, request: LoopbackRequest): ReplyObject {
    const fault = faults.shift();
    if (fault === 'unavailable') return { fault: { status: 503, retryAfter: 0 } };
    if (fault) {
      billed.brokenStreams++;
      // Only the Messages protocol reports its input before the text.
      if (request.provider === 'anthropic') billed.tokens += USAGE.inputTokens;
      return { ...inPieces('This breaks off'), fault, usage: USAGE };
    }
    const given = reply(role, request);
    if (!given.fault) billed.tokens += USAGE.inputTokens + USAGE.outputTokens;
    return { ...given, usage: USAGE };
  }

  const text = `Settled${goal && goal !== 'met' ? ' again' : ''}, ${guardrails ? '[hidden]' : 'secret'}`;
  return {
    name,
    features,
    clerk,
    target: typeof host === 'string' ? clerk : flowAround(name, host, clerk, input, deeds),
    input,
    options: { budget: budget && BUDGETS[budget] },
    respond,
    expected: { text: answer(text), output: structured ? { answer: text } : text },
    payments,
    deeds,
    billed,
  };
}

export type Scenario = ReturnType<typeof scenarioOf>;
