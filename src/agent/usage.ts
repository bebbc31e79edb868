import type { Failure } from './errors';
import type { TokenUsage } from './model';

/** Shared by a run and everything beneath it. Once it is spent, no new call starts. */
export interface Budget {
  /** Input plus output tokens. */
  tokens?: number;
  /** Needs a known price for every model that the run can reach. */
  usd?: number;
  toolCalls?: number;
}

export interface ModelUsage {
  /** Calls that were billed, failed attempts included. */
  calls: number;
  tokensUsed: TokenUsage;
  estimatedCostUsd: number | null;
}

/** What some calls used, by `provider:model`. */
export interface Spend {
  models: Record<string, ModelUsage>;
  /** Some call's usage never arrived. */
  lost?: true;
}

export interface UsageTotals {
  /** Covers every call: failed attempts, repairs, rejected tiers, judges, summaries and sub-agents. */
  tokensUsed: TokenUsage;
  /** False if some call's usage was lost, so that the figures are a lower bound. */
  usageComplete: boolean;
  /** Priced call by call. Null if any call's price is unknown. */
  estimatedCostUsd: number | null;
  /** The same figures for each `provider:model`. */
  usageByModel: Record<string, ModelUsage>;
}

export function noTokens(): TokenUsage {
  return { inputTokens: 0, outputTokens: 0, cacheReadTokens: 0, cacheWriteTokens: 0, reasoningTokens: 0 };
}

function addUsage(a: ModelUsage, b: ModelUsage): ModelUsage {
  const tokensUsed = noTokens();
  for (const key of Object.keys(tokensUsed) as (keyof TokenUsage)[]) {
    tokensUsed[key] = a.tokensUsed[key] + b.tokensUsed[key];
  }
  const [first, second] = [a.estimatedCostUsd, b.estimatedCostUsd];
  const estimatedCostUsd = first === null || second === null ? null : first + second;
  return { calls: a.calls + b.calls, tokensUsed, estimatedCostUsd };
}

export function addSpend(a: Spend, b: Spend): Spend {
  const models = { ...a.models };
  for (const [model, usage] of Object.entries(b.models)) {
    const before = models[model];
    models[model] = before ? addUsage(before, usage) : usage;
  }
  return a.lost || b.lost ? { models, lost: true } : { models };
}

export function totalsOf(spend: Spend): UsageTotals {
  const zero: ModelUsage = { calls: 0, tokensUsed: noTokens(), estimatedCostUsd: 0 };
  const { tokensUsed, estimatedCostUsd } = Object.values(spend.models).reduce(addUsage, zero);
  return { tokensUsed, usageComplete: !spend.lost, estimatedCostUsd, usageByModel: spend.models };
}

/** The tighter of two budgets, limit by limit. */
export function tighterBudget(a: Budget = {}, b: Budget = {}): Budget | undefined {
  const budget: Budget = {};
  for (const key of ['tokens', 'usd', 'toolCalls'] as const) {
    const limit = Math.min(a[key] ?? Infinity, b[key] ?? Infinity);
    if (limit < Infinity) budget[key] = limit;
  }
  return Object.keys(budget).length > 0 ? budget : undefined;
}

/** Why one more call may not start. `toolCalls` counts that call, if it is to a tool. */
export function overBudget(budget: Budget, spend: Spend, toolCalls: number): Failure | undefined {
  const { tokensUsed, estimatedCostUsd } = totalsOf(spend);
  const tokens = tokensUsed.inputTokens + tokensUsed.outputTokens;
  const spent = (what: string, key: keyof Budget): Failure => ({
    code: 'budget_exceeded',
    message: `The budget of ${what}. Raise budget.${key} to let such a run go further.`,
  });
  if (budget.tokens !== undefined && tokens >= budget.tokens) {
    return spent(`${budget.tokens} tokens is spent: ${tokens} were used`, 'tokens');
  }
  if (budget.usd !== undefined && (estimatedCostUsd ?? Infinity) >= budget.usd) {
    return spent(`$${budget.usd} is spent: $${estimatedCostUsd?.toFixed(6) ?? '(unknown)'} was used`, 'usd');
  }
  if (budget.toolCalls !== undefined && toolCalls > budget.toolCalls) {
    return spent(`${budget.toolCalls} tool calls is spent`, 'toolCalls');
  }
  return undefined;
}
