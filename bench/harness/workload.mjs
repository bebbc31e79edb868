import assert from 'node:assert/strict';
import { randomBytes } from 'node:crypto';

let executions = 0;

/** Everyone's tool. Random hex neither repeats nor compresses to nothing. */
export async function lookup({ bytes }) {
  executions++;
  return randomBytes(bytes / 2).toString('hex');
}

export const executionsSoFar = () => executions;

/**
 * A prompt is the provider's script: `turns` calls of the first tool, each for `bytes`, then an answer, with `delay`
 * milliseconds before each reply. With `deltas`, the answer is that many timestamps, `gap` milliseconds apart.
 */
export function promptFor({ turns = 0, bytes = 64, delay = 0, deltas = 0, gap = 0 } = {}) {
  return `turns=${turns} bytes=${bytes} delay=${delay} deltas=${deltas} gap=${gap}`;
}

/** The provider states how much tool output the last request held, so a right answer shows a whole transcript. */
export const answerFor = ({ turns = 0, bytes = 64 } = {}) => `${turns} turns, ${turns * bytes} bytes`;

export function verifyResult(result, script = {}) {
  assert.equal(result.error, null);
  assert.equal(result.output, answerFor(script));
  assert.equal(result.toolCallResults.length, script.turns ?? 0);
}

export const range = (length) => Array.from({ length }, (_, index) => index);

/** Milliseconds on a clock that all processes of the machine share. */
export const now = () => Number(process.hrtime.bigint()) / 1e6;

export async function timed(action) {
  const start = now();
  const value = await action();
  return { ms: now() - start, value };
}

/** Like `Promise.all` over `items.map(action)`, with at most `width` at work. */
export async function inPool(items, width, action) {
  const results = [];
  const entries = items.entries();
  const drain = async () => {
    for (const [index, item] of entries) results[index] = await action(item, index);
  };
  await Promise.all(range(width).map(drain));
  return results;
}

export async function eventually(check, pauseMs = 25) {
  for (;;) {
    const value = await check();
    if (value) return value;
    await new Promise((resolve) => setTimeout(resolve, pauseMs));
  }
}
