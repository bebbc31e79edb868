import type { LogEntry } from '@temporalio/worker';
import type { Logger } from 'pino';
import { messageOf } from '../agent/errors';
import type { LaunchOptions } from '../worker/options';
import type { Observer } from './observer';

// Logs name their fields one by one. The message of a run's error is never among them, since it may quote a prompt.

export async function createLogger(level: string, destination: LaunchOptions['logDestination']): Promise<Logger> {
  const { pino, stdTimeFunctions } = await import('pino');
  const formatters = { level: (label: string): object => ({ level: label }) };
  return pino({ level, formatters, timestamp: stdTimeFunctions.isoTime }, destination ?? process.stderr);
}

/** Temporal's warnings, each on one line, without the payloads that it attaches to some. */
export function temporalLogger(log?: Logger): (entry: LogEntry) => void {
  return ({ level, message, meta = {} }) => {
    const quotesRun = message === 'Workflow failed' || message === 'Activity failed';
    const error = meta.error && !quotesRun ? messageOf(meta.error) : undefined;
    const fields = { runId: meta.workflowId as string | undefined, error };
    if (log) log[level === 'ERROR' ? 'error' : 'warn']({ source: 'temporal', ...fields }, message);
    else process.stderr.write(`perdure: Temporal reports ${JSON.stringify({ message, ...fields })}\n`);
  };
}

export function logObserver(log: Logger): Observer {
  return {
    call: ({ kind, name, definition, runId, purpose, attempt }) => ({
      end(result) {
        if (!result) return;
        const { error, durationMs, usage, cost } = result;
        const fields = { runId, definition, [kind]: name, purpose, attempt, durationMs, usage, costUsd: cost, error };
        if (error) log.warn(fields, `${kind} call failed`);
        else log.debug(fields, `${kind} call finished`);
      },
    }),
    event(note, run) {
      if (note.type === 'start') log.info(run, 'run started');
      if (note.type === 'pending') log.info({ ...run, pendingId: note.item.id }, 'run waiting');
      if (note.type === 'decision') log.info({ ...run, pendingId: note.id, action: note.action }, 'run decided');
      if (note.type === 'fallback') log.warn({ ...run, from: note.from, to: note.to }, 'model fallback');
      if (note.type === 'blocked') log.warn({ ...run, reason: note.reason }, 'run blocked');
    },
    ended({ runId, definition, depth, outcome, errorCode, startedAt, endedAt, totals }) {
      const spent = { durationMs: endedAt - startedAt, usage: totals.tokensUsed, costUsd: totals.estimatedCostUsd };
      const fields = { runId, definition, depth, outcome, errorCode, ...spent };
      log[outcome === 'failed' ? 'error' : 'info'](fields, `run ${outcome}`);
    },
  };
}
