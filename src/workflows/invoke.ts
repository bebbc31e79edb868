import {
  ActivityFailure,
  ApplicationFailure,
  CancellationScope,
  isCancellation,
  scheduleActivity,
  scheduleLocalActivity,
  TemporalFailure,
  TimeoutFailure,
  workflowInfo,
} from '@temporalio/workflow';
import type { Entry, Stored } from '../agent/entries';
import { jsonBytes } from '../agent/json';
import { LIMITS, TIMING } from '../agent/limits';
import type { Envelope, Failed, Interruption, Lost, OperationName, ReplyOf, RequestOf } from '../agent/operations';
import { ACTIVITY_PREFIX } from '../agent/operations';
import { workerSinks } from './journal';
import { COST, weigh } from './meter';
import { confirmAncestors, doubtsAncestors } from './orphans';
import type { Run } from './run';
import { Halt, halt, Stop } from './stop';

export interface InvokeOptions {
  stop: Stop;
  /** Try a local activity first. Only for operations that may run twice. */
  local?: boolean;
  /** Called if the local activity proved too slow or too large. */
  onSlow?: () => void;
  /** Start even while the run drains. */
  urgent?: true;
  /** The plan entry that the operation concerns. Default: the run's own. */
  plan?: number;
  timeoutMs?: number;
  /** For Temporal's UI. */
  summary?: string;
  /** Decides whether to give up on an operation that no worker has been able to start. Default: never. */
  giveUp?: (blocked: Blocked, refusals: number) => Halt | undefined;
}

type Blocked = Extract<Interruption, { status: 'blocked' }>;
type Numbered<Reply> = Reply & { op: number };

/** During a rolling deploy the next worker may do, so at first an operation is offered in bursts, a second apart. */
const BURST = 8;
/** Refusals by which about four seconds have passed. */
export const PATIENCE = 5 * BURST - 1;
const SHOW_BLOCKED_AFTER = 2 * BURST - 1;

function refusalDelayMs(refusals: number): number {
  if (refusals <= PATIENCE) return refusals % BURST === 0 ? 1000 : 0;
  return Math.min(1000 + (refusals - PATIENCE) * 100, 60_000);
}

/**
 * One attempt at an operation. A worker that cannot start it uses up no attempt: it is offered again until one can.
 * Throws a `Halt` if `stop` comes before it has started.
 */
export async function invoke<Name extends OperationName>(
  run: Run,
  name: Name,
  request: RequestOf<Name>,
  options: InvokeOptions,
): Promise<Numbered<ReplyOf<Name> | Lost | Failed>> {
  const { bulletin, meter, scheduler, state } = run;
  let local = options.local ?? false;
  try {
    for (let refusals = 0; ;) {
      if (!options.urgent && doubtsAncestors(run)) await confirmAncestors(run);
      const start = (): Promise<unknown> => dispatch(run, name, request, options, local, refusals === 0);
      const room = (): boolean => run.activities < meter.capacity(state.settings.store ?? false);
      const reply = (await (options.urgent ? start() : run.gate(options.stop, start, room))) as Interruption;
      if (reply.status === 'regular') options.onSlow?.();
      else if (reply.status !== 'blocked') {
        if (refusals > 0) state.refusals = run.carriedRefusals = 0;
        return reply as Numbered<Lost>;
      } else if (!local) {
        if (refusals === 0 && !options.giveUp) refusals = run.carriedRefusals;
        const surrender = options.giveUp?.(reply, refusals);
        if (surrender) throw surrender;
        if (refusals >= SHOW_BLOCKED_AFTER && bulletin.blocked.get(request) !== reply.reason) {
          bulletin.blocked.set(request, reply.reason);
          run.note({ type: 'blocked', reason: reply.reason });
        }
        const delay = refusalDelayMs(++refusals);
        state.refusals = Math.max(state.refusals ?? 0, refusals);
        if (delay > 0) await run.before(scheduler.now() + delay, options.stop.requested);
      }
      local = false;
    }
  } finally {
    if (bulletin.blocked.delete(request)) bulletin.dirty = true;
  }
}

/** For an operation that may run twice: outlives lost workers. */
export async function outlast<Name extends OperationName>(
  run: Run,
  name: Name,
  request: RequestOf<Name>,
  options: InvokeOptions,
): Promise<Numbered<ReplyOf<Name> | Failed>> {
  const subject = options.summary ?? name;
  for (let crashes = 0; crashes < LIMITS.crashes; crashes++) {
    const reply: Numbered<{ status: string }> = await invoke(run, name, request, options);
    if (reply.status !== 'lost') return reply as Numbered<Failed>;
    if ((reply as Numbered<Lost>).timedOut) throw halt('timeout', `"${subject}" gave no answer in time.`);
    options.stop.throwIfRequested();
  }
  throw halt('internal', `"${subject}" lost its worker ${LIMITS.crashes} times, and may be what kills it.`);
}

/** The same, and throws the operation's failure. */
export async function obtain<Name extends OperationName>(
  run: Run,
  name: Name,
  request: RequestOf<Name>,
  options: InvokeOptions,
): Promise<Numbered<Exclude<ReplyOf<Name>, Failed>>> {
  const reply: Numbered<{ status: string }> = await outlast(run, name, request, options);
  if (reply.status === 'failed') throw new Halt((reply as Numbered<Failed>).failure);
  return reply as Numbered<Exclude<ReplyOf<Name>, Failed>>;
}

/** An entry of the journal, sealed or not. */
export async function recall<Kind extends Entry['kind']>(run: Run, index: number): Promise<Entry & { kind: Kind }> {
  const entry =
    run.journal.at(index) ?? (await obtain(run, 'recall', { index }, { stop: Stop.NEVER, local: true })).entry;
  return entry as Entry & { kind: Kind };
}

/** Keeps a value in the journal, so that the state needs only its index. */
export function keep(run: Run, value: Stored<unknown>): number {
  return run.journal.append({ kind: 'value', value: value as Stored });
}

export async function kept(run: Run, index: number): Promise<Stored> {
  return (await recall<'value'>(run, index)).value as Stored;
}

async function dispatch(
  run: Run,
  name: OperationName,
  body: object,
  options: InvokeOptions,
  tryLocal: boolean,
  eager: boolean,
): Promise<unknown> {
  const op = ++run.state.ops;
  const request: Envelope = { ...body, op, at: run.journal.share(), plan: options.plan ?? run.state.first };
  const local = tryLocal && run.meter.reserveLocal(run.scheduler.locals);
  const reply = await (local ? runLocal(run, name, request) : runRegular(run, name, request, options, eager));
  if (workflowInfo().unsafe.isReplaying) workerSinks().trace(name, request, reply);
  return { ...reply, op };
}

async function runLocal(run: Run, name: OperationName, request: Envelope): Promise<object> {
  run.scheduler.locals++;
  const activity = scheduleLocalActivity<object>(ACTIVITY_PREFIX + name, [request], {
    startToCloseTimeout: 60_000,
    retry: { maximumAttempts: 1 },
  }).finally(() => run.scheduler.locals--);
  const reply = await run.track(activity).catch((error: unknown) => {
    if (error instanceof TemporalFailure) return { status: 'regular' };
    throw error;
  });
  run.meter.addLocal(jsonBytes(reply));
  return reply;
}

async function runRegular(
  run: Run,
  name: OperationName,
  request: Envelope,
  { stop, summary, timeoutMs = TIMING.callTimeoutMs }: InvokeOptions,
  eager: boolean,
): Promise<object> {
  const notes = run.bulletin.take();
  const scope = new CancellationScope({ cancellable: true });
  const activity = scope.run(() =>
    scheduleActivity<object>(ACTIVITY_PREFIX + name, [notes ? { ...request, notes } : request], {
      activityId: String(request.op),
      // The worker enforces the timeout itself. This one is for a worker that cannot.
      startToCloseTimeout: timeoutMs + 60_000,
      heartbeatTimeout: TIMING.heartbeatTimeoutMs,
      retry: { maximumAttempts: 1 },
      cancellationType: 'WAIT_CANCELLATION_COMPLETED',
      allowEagerDispatch: eager,
      summary: summary?.slice(0, 120),
    }),
  );
  run.activities++;
  run.meter.add(COST.activity, weigh(request));
  const task = workflowInfo().historyLength;
  let over = false;
  void run.scheduler
    .until(() => over || stop.requested())
    .then(async () => {
      // A command that is cancelled in the task that made it never reaches history, and nor would its notes.
      if (!over && notes && run.scheduler.lastArrivalTask <= task) await run.before(0, () => over);
      if (over) return;
      workerSinks().abort(request.op);
      scope.cancel();
    });

  try {
    const reply = await run.command(activity);
    run.meter.add(0, jsonBytes(reply));
    return reply;
  } catch (error) {
    // Perdure's activities answer even when aborted, so a cancellation means that this one never started.
    if (isCancellation(error) && stop.reason) throw new Halt(stop.reason);
    if (!(error instanceof ActivityFailure)) throw error;
    if (error.cause?.message.startsWith('Failed to parse activity args')) {
      return { status: 'blocked', reason: `A worker on this queue cannot read the run. ${error.cause.message}` };
    }
    if (error.cause instanceof TimeoutFailure && error.cause.timeoutType === 'HEARTBEAT') {
      // The payloads themselves, since details that fail to convert read as undefined.
      if (!error.cause.failure!.timeoutFailureInfo!.lastHeartbeatDetails?.payloads?.length)
        return { status: 'lost', unclaimed: true };
    }
    const foreign = error.cause instanceof ApplicationFailure && error.cause.type === 'NotFoundError';
    return foreign
      ? { status: 'blocked', reason: 'A worker on this queue does not serve Perdure.' }
      : { status: 'lost' };
  } finally {
    over = true;
    run.activities--;
    run.meter.newTask();
  }
}
