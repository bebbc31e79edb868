import { failureOf, type RunResult } from '../agent/result';
import { EXIT } from './exit';
import { count, formatUsage, formatValue } from './format';
import { note, paint, print, printJson, safe } from './output';

/** What went wrong, if the run failed or missed its goal. */
export function problemOf(result: RunResult): string | undefined {
  const failure = failureOf(result);
  if (failure) {
    const undos = 'failedUndos' in result ? result.failedUndos : [];
    return [
      `${failure.code}${failure.node ? ` at ${failure.node}` : ''}: ${failure.message}`,
      ...undos.map(({ node, message }) => `  ${node} could not be undone: ${message}`),
    ].join('\n');
  }
  if ('goalMet' in result && result.goalMet === false)
    return `The goal was not met. ${result.verdicts.at(-1)?.reason ?? ''}`;
  return undefined;
}

export function exitCodeOf(result: RunResult): number {
  return problemOf(result) ? EXIT.failed : 0;
}

/** Puts the answer, or with `json` the whole result, on standard output, and any problem on standard error. */
export function printOutcome(result: RunResult, json: boolean | undefined, printAnswer = print): void {
  if (json) printJson(result);
  else if (!failureOf(result)) printAnswer(formatValue(result.output));
  const problem = problemOf(result);
  if (problem) note(paint('red', `✗ ${safe(problem)}`));
}

/** One line on what a run took. */
export function printTotals(result: RunResult, ...more: string[]): void {
  const [done, noun] = 'nodes' in result ? [result.nodes.length, 'node'] : [result.toolCallsMade, 'tool call'];
  const usage = formatUsage(result);
  const parts = [done && count(done, noun), usage && (result.usageComplete ? usage : `at least ${usage}`), ...more];
  const line = parts.filter(Boolean).join(' · ');
  if (line !== '') note(paint('dim', line));
}
