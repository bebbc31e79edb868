import { type Command, InvalidArgumentError } from 'commander';
import { type Duration, milliseconds } from '../agent/duration';
import { isPlainObject, type JsonObject } from '../agent/json';
import type { RunOptions } from '../client/types';
import { type InputFlags, parseJson } from './input';

export interface RunFlags extends InputFlags {
  context?: JsonObject;
  metadata?: JsonObject;
  timeout?: Duration;
  budgetTokens?: number;
  budgetUsd?: number;
  budgetToolCalls?: number;
}

export function addInputFlags(command: Command): Command {
  const append = (file: string, files: string[] = []): string[] => [...files, file];
  return command
    .option('--file <path>', 'an image or a PDF for an agent; may be repeated', append)
    .option('--text', 'take the input as text, even if it reads as JSON');
}

export function addRunFlags(command: Command): Command {
  return command
    .option('--context <json>', 'an object that tools, steps and instructions receive', objectOf('--context'))
    .option('--metadata <json>', 'an object to find the run by', objectOf('--metadata'))
    .option('--timeout <duration>', 'fail the run after this long, such as 30s or 2h', parseDuration)
    .option('--budget-tokens <count>', 'the most tokens to use', parseAmount)
    .option('--budget-usd <amount>', 'the most US dollars to spend', parseAmount)
    .option('--budget-tool-calls <count>', 'the most tool calls to make', parseAmount);
}

export function runOptionsOf(flags: RunFlags): RunOptions {
  const { context, metadata, timeout, budgetTokens: tokens, budgetUsd: usd, budgetToolCalls: toolCalls } = flags;
  const budget = (tokens ?? usd ?? toolCalls) === undefined ? undefined : { tokens, usd, toolCalls };
  return { context, metadata, timeout, budget };
}

export function objectOf(flag: string): (text: string) => JsonObject {
  return (text) => {
    const value = parseJson(text, flag);
    if (!isPlainObject(value)) throw new InvalidArgumentError('It must be a JSON object.');
    return value as JsonObject;
  };
}

export function parseAmount(text: string): number {
  if (!/^(\d+|\d*\.\d+)$/.test(text)) throw new InvalidArgumentError('It must be a number of at least 0.');
  return Number(text);
}

export function parseDuration(text: string): Duration {
  // A bare number would be milliseconds, which nobody means on a command line.
  if (!/[a-z]$/i.test(text)) throw new InvalidArgumentError('It needs a unit, as in 30s, 10m or 2h.');
  milliseconds(text as Duration, 'A duration', 'invalid_input');
  return text as Duration;
}
