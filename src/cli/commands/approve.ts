import type { Command } from 'commander';
import type { JsonObject } from '../../agent/json';
import { addDecisionFlags, type DecisionFlags, sendDecision } from '../decision';
import { objectOf } from '../flags';

export function define(command: Command): void {
  command.option('--input <json>', "arguments to use in place of the model's", objectOf('--input'));
  addDecisionFlags(command).action((ids: string[], flags: DecisionFlags & { input?: JsonObject }) =>
    sendDecision('approve', ids, flags, (handle, id) => handle.approve(id, { input: flags.input, by: flags.by })),
  );
}
