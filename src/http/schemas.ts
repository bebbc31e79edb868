import { z } from 'zod';
import type { Duration } from '../agent/duration';
import type { Json } from '../agent/json';
import type { RunStatus, RunSummary } from '../client/types';

/** Any value of a body, which has been read as JSON already. */
export const json = z.unknown() as z.ZodType<Json>;
export const nothing = z.object({});

export const agentInput = z.union(
  [
    z.string(),
    z.array(
      z.union([
        z.strictObject({ type: z.literal('text'), text: z.string() }),
        z.strictObject({
          type: z.enum(['image', 'file']),
          data: z.string().optional(),
          url: z.string().optional(),
          mediaType: z.string().optional(),
          filename: z.string().optional(),
        }),
      ]),
    ),
  ],
  'expected text, or a list of text, image and file parts',
);

const limit = z.number().min(0).optional();

/** What a caller may say about a run or a thread's message. */
export const startFields = {
  budget: z
    .strictObject({ tokens: limit, usd: limit, toolCalls: limit })
    .optional()
    .describe("Can only tighten the definition's own."),
  timeout: (z.union([z.number(), z.string()]) as z.ZodType<Duration>)
    .optional()
    .describe('Milliseconds, or a duration such as "30s".'),
  wait: z.boolean().optional().describe('Answer when the run has ended, with its result.'),
};

const tokensUsed = z.object({
  inputTokens: z.number(),
  outputTokens: z.number(),
  cacheReadTokens: z.number(),
  cacheWriteTokens: z.number(),
  reasoningTokens: z.number(),
});
const totals = { tokensUsed, usageComplete: z.boolean(), estimatedCostUsd: z.number().nullable() };
const object = z.record(z.string(), json);

const runResult = z.union([
  z
    .looseObject({
      success: z.boolean(),
      output: json,
      text: z.string(),
      error: z.string().nullable(),
      errorCode: z.string().nullable(),
      toolCallResults: z.array(object),
      ...totals,
    })
    .describe("An agent's result."),
  z
    .looseObject({
      status: z.enum(['completed', 'failed', 'cancelled']),
      output: json,
      error: z.object({ code: z.string(), message: z.string(), node: z.string().nullable() }).nullable(),
      nodes: z.array(object),
      ...totals,
    })
    .describe("A workflow's result."),
]);

export const started = z.object({ id: z.string(), result: runResult.optional() });
export const runState = z.enum(['running', 'waiting', 'blocked', 'completed', 'failed', 'cancelled']);

export const pending = z.looseObject({
  id: z.string(),
  runId: z.string(),
  kind: z.enum(['approval', 'question', 'unknown_outcome']),
  since: z.string(),
  expiresAt: z.string().optional(),
  toolName: z.string().optional(),
  input: json.optional(),
  node: z.string().optional(),
  prompt: z.string().optional(),
  schema: object.optional(),
});

export const runSummary = z.object({
  id: z.string(),
  name: z.string(),
  kind: z.enum(['agent', 'workflow']).nullable(),
  status: runState,
  startedAt: z.string(),
  endedAt: z.string().nullable(),
  errorCode: z.string().nullable(),
  tokensUsed: tokensUsed.nullable(),
  estimatedCostUsd: z.number().nullable(),
  rootId: z.string().nullable(),
  threadId: z.string().nullable(),
  metadata: object.nullable(),
} satisfies Record<keyof RunSummary, z.ZodType>);

export const runStatus = z.object({
  ...runSummary.shape,
  pending: z.array(pending),
  blocked: z.string().nullable(),
  turn: z.number().nullable(),
  nodes: z.array(object),
  result: runResult.optional(),
} satisfies Record<keyof RunStatus | 'result', z.ZodType>);

export const definition = z.object({
  name: z.string(),
  kind: z.enum(['agent', 'workflow']),
  description: z.string().nullable(),
  input: object.describe('A JSON Schema.'),
  nodes: z.array(object).optional(),
});

export const failure = z.object({ error: z.object({ code: z.string(), message: z.string() }) });
