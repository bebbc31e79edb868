import { isDeepStrictEqual } from 'node:util';
import { PerdureError } from '../agent/errors';
import { isPlainObject } from '../agent/json';
import { failureOf, type RunResult, type ToolCallRecord } from '../agent/result';
import type { RecordingSource } from '../recording/format';
import { formatDifferences } from './differences';
import { replay, type ReplayOptions } from './replay';

export interface PerdureMatchers<Returned> {
  /** For a recording, its text or its path: it replays with no difference. It must be awaited. */
  toReplay(options: ReplayOptions): Promise<Returned>;
  /** For a result: the tool was executed, by the agent or by an agent node, and if `input` is given, with that input. */
  toHaveCalledTool(name: string, input?: unknown): Returned;
  /** For a result: the run completed, and if it has a goal, met it. */
  toSucceed(): Returned;
}

declare global {
  namespace jest {
    interface Matchers<R> extends PerdureMatchers<R> {}
  }
}

interface Verdict {
  pass: boolean;
  message: () => string;
}

/** What jest and Vitest give a matcher. Their `equals` understands `expect.objectContaining` and the like. */
type Context = { equals?: (a: unknown, b: unknown) => boolean } | void;

function resultIn(received: unknown, matcher: string): RunResult {
  if (isPlainObject(received) && ('success' in received || 'nodes' in received)) return received as object as RunResult;
  throw new PerdureError('invalid_input', `${matcher} takes the result of a run. Did you await it?`);
}

function callsIn(result: RunResult): ToolCallRecord[] {
  return 'success' in result
    ? result.toolCallResults
    : result.nodes.flatMap((node) => node.result?.toolCallResults ?? []);
}

/** For `expect.extend`. Importing `perdure/testing` already adds them to a global `expect`. */
export const matchers = {
  async toReplay(received: RecordingSource, options: ReplayOptions): Promise<Verdict> {
    const { ok, differences } = await replay(received, options);
    const message = (): string =>
      ok
        ? 'Expected the recording to differ, but it replays.'
        : `The recording does not replay (- recorded, + today).\n\n${formatDifferences(differences)}`;
    return { pass: ok, message };
  },

  toHaveCalledTool(this: Context, received: unknown, name: string, input?: unknown): Verdict {
    const calls = callsIn(resultIn(received, 'toHaveCalledTool'));
    const equals = this?.equals ?? isDeepStrictEqual;
    const pass = calls.some((call) => call.toolName === name && (input === undefined || equals(call.input, input)));
    const wanted = `${pass ? 'no' : 'a'} call to "${name}"${input === undefined ? '' : ` with ${JSON.stringify(input)}`}`;
    const made = calls.map((call) => `\n  ${call.toolName} ${JSON.stringify(call.input).slice(0, 300)}`).join('');
    return { pass, message: () => `Expected ${wanted}. The calls that were executed:${made || ' none.'}` };
  },

  toSucceed(received: unknown): Verdict {
    const result = resultIn(received, 'toSucceed');
    const failure = failureOf(result);
    const unmet = 'goalMet' in result && result.goalMet === false;
    const problem = failure
      ? `it failed${failure.node ? ` at "${failure.node}"` : ''} with ${failure.code}: ${failure.message}`
      : unmet && `its goal was not met: ${result.verdicts.at(-1)?.reason}`;
    const message = (): string =>
      problem ? `Expected the run to succeed, but ${problem}` : 'Expected the run to fail, but it succeeded.';
    return { pass: !problem, message };
  },
};
