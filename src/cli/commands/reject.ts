import type { Command } from 'commander';
import { addDecisionFlags, type DecisionFlags, sendDecision } from '../decision';

export function define(command: Command): void {
  command.option('--reason <text>', 'why, which the model is told');
  addDecisionFlags(command).action((ids: string[], flags: DecisionFlags & { reason?: string }) =>
    sendDecision('reject', ids, flags, (handle, id) => handle.reject(id, flags.reason, { by: flags.by })),
  );
}
