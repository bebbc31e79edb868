import {
  type Attributes,
  type Context,
  context,
  ROOT_CONTEXT,
  type Span,
  SpanKind,
  SpanStatusCode,
  trace,
  TraceFlags,
} from '@opentelemetry/api';
import { sha256 } from '../activities/context';
import type { TokenUsage } from '../agent/model';
import { contentOf } from './content';
import type { Call, EndedRun, Observer } from './observer';

// A run may last for weeks and move between workers, so its span cannot stay open in a process. Its ids are derived
// from the run's instead: any worker can hang spans beneath it, and the one that sees the run end writes it.

/** The conventions' names for the providers that Perdure calls something else. */
const PROVIDERS = new Map([['google', 'gcp.gemini']]);

function spanIdOf(rootKey: string, runId: string): string {
  return sha256(`${rootKey}/${runId}`).slice(0, 16);
}

/** The context of a run's span. */
function beneath(rootKey: string, runId: string): Context {
  const ids = { traceId: sha256(rootKey).slice(0, 32), spanId: spanIdOf(rootKey, runId) };
  return trace.setSpanContext(ROOT_CONTEXT, { ...ids, traceFlags: TraceFlags.SAMPLED, isRemote: true });
}

function describe({ kind, name, definition, toolCallId, path }: Call): [name: string, Attributes] {
  if (kind === 'step') return [`step ${name}`, { 'gen_ai.workflow.name': definition, 'perdure.node.path': path }];
  const agent = { 'gen_ai.agent.name': definition };
  if (kind === 'tool') {
    const tool = { 'gen_ai.tool.name': name, 'gen_ai.tool.call.id': toolCallId, 'gen_ai.tool.type': 'function' };
    return [`execute_tool ${name}`, { 'gen_ai.operation.name': 'execute_tool', ...agent, ...tool }];
  }
  const [provider = '', ...rest] = name.split(':');
  const model = rest.join(':');
  const request = { 'gen_ai.provider.name': PROVIDERS.get(provider) ?? provider, 'gen_ai.request.model': model };
  return [`chat ${model}`, { 'gen_ai.operation.name': 'chat', ...agent, ...request }];
}

function usageOf(prefix: string, usage: TokenUsage | undefined, cost: number | null | undefined): Attributes {
  return {
    [`${prefix}.input_tokens`]: usage?.inputTokens,
    [`${prefix}.output_tokens`]: usage?.outputTokens,
    [`${prefix}.cache_read.input_tokens`]: usage?.cacheReadTokens,
    [`${prefix}.cache_creation.input_tokens`]: usage?.cacheWriteTokens,
    [`${prefix}.reasoning.output_tokens`]: usage?.reasoningTokens,
    'perdure.cost_usd': cost ?? undefined,
  };
}

function finish(span: Span, error: string | undefined, at?: Date): void {
  if (error) span.setAttribute('error.type', error).setStatus({ code: SpanStatusCode.ERROR });
  span.end(at);
}

function writeRun(run: EndedRun): void {
  const { kind, definition, runId, rootKey, parentId, totals } = run;
  const attributes = {
    'gen_ai.operation.name': `invoke_${kind}`,
    [`gen_ai.${kind}.name`]: definition,
    'gen_ai.conversation.id': run.threadId,
    'perdure.run.id': runId,
    'perdure.run.outcome': run.outcome,
    // Under another name than the calls' own usage, which a backend sums.
    ...usageOf('perdure.usage', totals.tokensUsed, totals.estimatedCostUsd),
  };
  const options = { attributes, startTime: new Date(run.startedAt) };
  // A top run too starts beneath a parent, which is the only way to have it sampled under its own trace id.
  const parent = beneath(rootKey, parentId ?? runId);
  const span = trace.getTracer('perdure').startSpan(`invoke_${kind} ${definition}`, options, parent);
  if (!span.isRecording()) return;
  // The API cannot choose a span's id. The SDK exports these very objects, by these names in versions 2 and 1.
  span.spanContext().spanId = spanIdOf(rootKey, runId);
  if (parentId === undefined) Object.assign(span, { parentSpanContext: undefined, parentSpanId: undefined });
  finish(span, run.errorCode, new Date(run.endedAt));
}

/** Spans by OpenTelemetry's GenAI conventions. */
export function traceObserver(withContent: boolean): Observer {
  return {
    call(call) {
      const [name, described] = describe(call);
      const own = { 'perdure.run.id': call.runId, 'perdure.purpose': call.purpose, 'perdure.attempt': call.attempt };
      const kind = call.kind === 'model' ? SpanKind.CLIENT : SpanKind.INTERNAL;
      const parent = beneath(call.rootKey, call.runId);
      const span = trace.getTracer('perdure').startSpan(name, { kind, attributes: { ...described, ...own } }, parent);
      return {
        around: (work) => context.with(trace.setSpan(parent, span), work),
        end(result) {
          // A span that never ends is never exported.
          if (!result) return;
          span.setAttributes(usageOf('gen_ai.usage', result.usage, result.cost));
          if (result.stop) span.setAttribute('gen_ai.response.finish_reasons', [result.stop]);
          if (withContent && span.isRecording()) span.setAttributes(contentOf(call, result));
          finish(span, result.error);
        },
      };
    },
    ended: writeRun,
  };
}
