import type { Reply } from '../activities/handlers';
import { messageOf } from '../agent/errors';
import type { Provider } from '../agent/model';
import { MEMO, type RunMemo } from '../agent/protocol';
import { failureOf, outcomeOf } from '../agent/result';
import type { Middleware } from '../worker/activities';
import type { NoteSink } from '../worker/hooks';
import { callOf, type CallReply, resultOf } from './calls';
import type { CallResult, EndedRun, Observer, Watch } from './observer';

export interface Telemetry {
  middleware: Middleware;
  note: NoteSink;
  wrap(provider: Provider): Provider;
}

/** Shows a worker's calls and runs to observers. Nothing that an observer does can fail or repeat a call. */
export function observe(observers: Observer[], content: boolean, warn: (message: string) => void): Telemetry {
  let warned = false;
  const safely = <T>(action: () => T): T | undefined => {
    try {
      return action();
    } catch (error) {
      const first = !warned;
      warned = true;
      if (first) warn(`Telemetry failed, and runs go on without it: ${messageOf(error)}`);
      return undefined;
    }
  };
  /** By the signal of the operation, which its provider gets too. */
  const exchanges = new WeakMap<AbortSignal, CallResult['exchange']>();

  const middleware: Middleware = async (name, operation, next) => {
    // Whatever keeps the call from being described is for its handler to meet and report.
    const call = await callOf(name, operation).catch(() => undefined);
    if (!call) return next();
    const watches = observers.flatMap((observer): Watch | [] => safely(() => observer.call(call)) ?? []);
    const started = performance.now();
    let working: Promise<Reply> | undefined;
    const work = (): Promise<Reply> => (working ??= next());
    safely(() => watches.find((watch) => watch.around)?.around?.(work))?.catch(() => undefined);
    const reply = await work();

    const result = operation.acted ? resultOf(reply, operation, Math.round(performance.now() - started)) : undefined;
    if (result && content) {
      const done = reply as CallReply;
      const output = 'entry' in done && done.entry.kind === 'result' ? done.entry.output : undefined;
      result.output = output && (await operation.host.values.load(output).catch(() => undefined));
      result.exchange = exchanges.get(operation.signal);
    }
    for (const watch of watches) safely(() => watch.end(result));
    return reply;
  };

  const note: NoteSink = (info, written, { depth }) => {
    const identity = { runId: info.workflowId, definition: info.workflowType, depth };
    if (written.type !== 'end') {
      for (const observer of observers) safely(() => observer.event?.(written, identity));
      return;
    }
    const { result, rootKey } = written;
    const memo = info.memo?.[MEMO.run] as RunMemo | undefined;
    const failure = failureOf(result);
    const run: EndedRun = {
      ...identity,
      kind: 'success' in result ? 'agent' : 'workflow',
      rootKey,
      parentId: depth > 0 ? info.parent?.workflowId : undefined,
      threadId: memo?.threadId,
      startedAt: Math.min(memo?.startedAt ?? info.startTime.getTime(), Date.now()),
      endedAt: Date.now(),
      outcome: outcomeOf(failure),
      errorCode: failure?.code,
      totals: { tokensUsed: result.tokensUsed, estimatedCostUsd: result.estimatedCostUsd },
    };
    for (const observer of observers) safely(() => observer.ended(run));
  };

  const wrap =
    (provider: Provider): Provider =>
    async (request, context) => {
      const answer = await provider(request, context);
      exchanges.set(context.signal, { request, reply: answer.type === 'reply' ? answer : undefined });
      return answer;
    };
  return { middleware, note, wrap: content ? wrap : (provider) => provider };
}
