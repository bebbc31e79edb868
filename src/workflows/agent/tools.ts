import type { ResultEntry } from '../../agent/entries';
import type { Failure } from '../../agent/errors';
import { fingerprint } from '../../agent/hash';
import type { Run } from '../run';
import { failureIn, halt, Stop } from '../stop';
import { guide } from './answer';
import { type AgentState, ask, type CallState, type Step, type ToolsStep } from './state';
import { type Answered, errorResult, markUnknown, runCall, toolOf, type Turn } from './tool-call';

const WARN_AT_STALE_TURNS = 2;
const STOP_AT_STALE_TURNS = 5;
const REMEMBERED_CALLS = 20;

/** Runs a reply's calls at once. Each gets exactly one result, whatever happens, so the transcript stays valid. */
export async function runTools(run: Run, agent: AgentState, step: ToolsStep): Promise<Step> {
  const abort = new Stop(step, run.stop);
  // A local activity holds back the turn's other commands, so either all calls are tried that way or none.
  const allQuick = step.calls.every(({ name }) => run.state.quick.includes(name));
  const turn: Turn = { run, agent, step, abort, closing: new Stop(step.closing, abort), allQuick };

  await Promise.all(
    step.calls.map(async (call, index) => {
      if (call.outcome !== undefined) return;
      const answered = await runCall(turn, call, index).catch((error: unknown) =>
        cutShort(turn, call, failureIn(error)),
      );
      const entry: ResultEntry = { kind: 'result', reply: step.reply, call: index, ...answered.result };
      run.journal.append(entry);
      call.outcome = answered.digest ?? fingerprint(JSON.stringify(entry.output));
      const source = answered.op === undefined ? { entry } : { op: answered.op };
      run.note({ type: 'result', id: call.id, name: call.name, ...source }, { entry });
    }),
  );
  turn.closing.throwIfRequested();

  watchForRepeats(run, agent, step.calls);
  const to = step.calls.map((call) => call.admitted && toolOf(agent, call.name)?.handoff).find(Boolean);
  return to ? { type: 'hand_off', to } : ask();
}

function cutShort({ run, agent, abort, closing }: Turn, call: CallState, failure: Failure): Answered {
  // A spent budget lets the calls that it has paid for finish.
  (failure.code === 'budget_exceeded' || closing.requested() ? closing : abort).trigger(failure);
  if (!call.tries.acted) return errorResult(`The call was not run. ${failure.message}`);
  if (toolOf(agent, call.name)?.policy.effect === 'once') markUnknown(run, call);
  const durationMs = run.scheduler.now() - call.startedAt!;
  return errorResult(
    `The call gave no usable result, and whether it had any effect is unknown. ${failure.message}`,
    durationMs,
  );
}

/** Warns, and then stops, an agent whose turns only repeat recent calls and get the same results. */
function watchForRepeats(run: Run, agent: AgentState, calls: CallState[]): void {
  const counted = calls.filter(({ name }) => !toolOf(agent, name)?.polling);
  const digests = counted.map(({ digest, outcome }) => fingerprint(digest + outcome));
  const stale =
    counted.length > 0 && counted.length === calls.length && digests.every((digest) => agent.seen.includes(digest));
  agent.seen = [...agent.seen.filter((digest) => !digests.includes(digest)), ...digests].slice(-REMEMBERED_CALLS);
  agent.staleTurns = stale ? agent.staleTurns + 1 : 0;
  const name = calls[0]?.name;
  if (agent.staleTurns >= STOP_AT_STALE_TURNS) {
    const message = `The model kept repeating the same call to "${name}" with the same result. If the tool is meant to be polled, set polling: true on it.`;
    throw halt('repeated_calls', message);
  }
  if (agent.staleTurns === WARN_AT_STALE_TURNS) {
    guide(
      run,
      `You are repeating the same call to "${name}" and getting the same result. Try something else, or answer.`,
    );
  }
}
