import { CancellationScope, makeContinueAsNewFunc, workflowInfo } from '@temporalio/workflow';
import { NONE } from '../agent/entries';
import type { WireResult } from '../agent/ending';
import { jsonBytes } from '../agent/json';
import { FORMAT, LIMITS } from '../agent/limits';
import { MEMO, type RunMemo, type Start, type WireOptions } from '../agent/protocol';
import { runAgent } from './agent/loop';
import { begin } from './begin';
import { finish, sealed } from './finish';
import { runWorkflow } from './flow/flow';
import { listen } from './handlers';
import { keep } from './invoke';
import { weigh } from './meter';
import { Run } from './run';
import type { Resume, State } from './state';
import { failureIn } from './stop';

const DRAIN_PATIENCE_MS = 3000;

/** The workflow behind every definition. The workflow type is the definition's name. */
export function execute(input: unknown, options?: WireOptions | null, start?: Start | null): Promise<WireResult> {
  if (start && start.format > FORMAT) {
    // Only this task fails, so the run waits for a newer worker.
    throw new Error(`This run has format ${start.format}, and this worker knows ${FORMAT}. Upgrade Perdure on it.`);
  }
  const { cancelRequested } = CancellationScope.current();
  // A cancel becomes a stop, after which the run still has undos to do and a result to give.
  return CancellationScope.nonCancellable(async () => {
    const resume = start?.resume as Resume | undefined;
    const run = new Run(
      resume?.state ?? firstState(input, options ?? {}, start ?? { format: FORMAT }),
      resume?.journal,
    );
    const cancel = (): void => run.stop.trigger({ code: 'cancelled', message: 'The run was cancelled.' });
    cancelRequested.catch(() => run.scheduler.arrive(cancel));
    listen(run);
    void keepPublishing(run);
    void limitDraining(run);
    const failure = await Promise.race([work(run), continueWhenDrained(run)]).then(() => undefined, failureIn);
    run.ending = true;
    return finish(run, failure);
  });
}

function firstState(input: unknown, options: WireOptions, start: Start): State {
  return {
    startedAt: Date.now(),
    skew: 0,
    ops: 0,
    failExecution: options.failExecution === true || undefined,
    watched: start.watched,
    parent: start.parent,
    thread: start.thread,
    request: {
      input: start.input ?? { value: input },
      options,
      context: start.context,
      fork: start.fork,
      override: start.override,
      refusal: start.refusal,
    },
    kind: (workflowInfo().memo?.[MEMO.run] as RunMemo | undefined)?.kind === 'workflow' ? 'workflow' : undefined,
    settings: {},
    first: NONE,
    spend: { models: {} },
    toolCalls: 0,
    quick: [],
    unknown: start.unknown ?? [],
    children: {},
    pending: {},
    inbox: [],
  };
}

async function work(run: Run): Promise<void> {
  const { state } = run;
  // A cancel that is already there must come before the first call.
  await run.scheduler.whenIdle(() => run.scheduler.caughtUp);
  if (state.request) await begin(run, state.request);
  await run.inTime(state.settings.timeoutMs, () =>
    state.agent ? runAgent(run, state.agent) : runWorkflow(run, state.flow!),
  );
}

async function keepPublishing(run: Run): Promise<never> {
  for (;;) {
    await run.scheduler.whenIdle(() => run.bulletin.dirty);
    run.bulletin.publish();
  }
}

async function continueWhenDrained(run: Run): Promise<never> {
  for (;;) {
    await run.scheduler.whenIdle(() => run.draining && run.busy === 0);
    // If the journal cannot be sealed, the run goes on in this execution for as long as its history has room.
    await carryOn(run).catch((error: unknown) => failureIn(error) && run.meter.postpone());
  }
}

/** One slow call should not hold up the rest of the run, which it may even be waiting for, while history has room. */
async function limitDraining(run: Run): Promise<never> {
  const stalled = (): boolean => run.draining && run.activities > 0 && !run.meter.overdue;
  for (;;) {
    await run.scheduler.whenIdle(stalled);
    if (!(await run.before(run.scheduler.now() + DRAIN_PATIENCE_MS, () => !stalled()))) run.meter.postpone();
  }
}

async function carryOn(run: Run): Promise<void> {
  const { state } = run;
  if (!state.request) {
    for (const item of state.inbox) if (typeof item.payload !== 'number') item.payload = keep(run, item.payload);
  }
  const segments = await sealed(run);
  // Signals and decisions may have come in meanwhile, and woken tasks.
  await run.scheduler.whenIdle(() => run.busy === 0 && run.scheduler.caughtUp);
  if (!run.draining) return;
  const resume: Resume = { state, journal: run.journal.seed(segments) };
  if (weigh(state) + jsonBytes(resume.journal) > LIMITS.payloadBytes) return run.meter.postpone();

  run.bulletin.publish();
  const { [MEMO.notes]: _published, ...memo } = workflowInfo().memo ?? {};
  const start: Start = { format: FORMAT, resume };
  await makeContinueAsNewFunc({ memo: { ...memo, [MEMO.run]: run.bulletin.describe(Object.keys(state.children)) } })(
    null,
    null,
    start,
  );
}
