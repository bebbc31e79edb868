import {
  CancellationScope,
  defineQuery,
  defineSignal,
  defineUpdate,
  setDefaultSignalHandler,
  setHandler,
} from '@temporalio/workflow';
import type { JournalPage, Ref, Stored } from '../agent/entries';
import type { Failure } from '../agent/errors';
import { isPlainObject, jsonBytes, own } from '../agent/json';
import type { Conversation, Decision, DecisionReply, Progress, Report } from '../agent/protocol';
import { MESSAGES } from '../agent/protocol';
import { type Ask, totalSpend } from './budget';
import { workerSinks } from './journal';
import { COST } from './meter';
import { decide } from './pending';
import type { Run } from './run';

/** Takes a run's signals, updates and queries. A signal only changes the state; the run's tasks act on it. */
export function listen(run: Run): void {
  const { state } = run;
  const counted =
    <Args extends unknown[]>(handler: (...args: Args) => void) =>
    (...args: Args): void =>
      run.scheduler.arrive(() => {
        run.meter.add(COST.message, jsonBytes(args));
        handler(...args);
      });
  const on = <Args extends unknown[]>(name: string, handler: (...args: Args) => void): void =>
    setHandler(defineSignal<unknown[]>(name), counted(handler) as (...args: unknown[]) => void);

  const decideInTurn = (decision: Decision): Promise<DecisionReply> =>
    CancellationScope.nonCancellable(async () => {
      let due = false;
      run.scheduler.arrive(() => (due = true));
      await run.scheduler.until(() => due);
      run.meter.add(COST.message, jsonBytes(decision));
      return run.track(decide(run, decision));
    });
  setHandler(defineUpdate<DecisionReply, [Decision]>(MESSAGES.decide), decideInTurn);
  setHandler(defineSignal<[Decision]>(MESSAGES.decide), async (decision) => {
    const reply = await decideInTurn(decision);
    if (reply.status === 'refused') run.note({ type: 'warning', message: reply.failure.message });
  });

  on(MESSAGES.send, (message: unknown) => state.inbox.push({ payload: storedOf(message) }));
  on(MESSAGES.event, (event: string, payload: unknown) =>
    state.inbox.push({ event: String(event), payload: storedOf(payload) }),
  );
  on(MESSAGES.advance, (ms: number) => {
    if ((state.request || state.settings.skip) && ms > 0) state.skew += ms;
  });
  on(MESSAGES.probe, () => undefined);
  on(MESSAGES.grant, (id: number, refusal: Failure | null) => run.grants.set(id, refusal));
  on(MESSAGES.ask, (ask?: Ask) => {
    const child = ask && own(state.children, ask.child);
    if (child) Object.assign(child, { spend: ask.spend, asks: [...child.asks, { id: ask.id, kind: ask.kind }] });
  });
  on(MESSAGES.report, (report?: Report) => {
    const { id = '', result, unknown, doubt } = report ?? {};
    // The result reaches history a second time, when the child closes.
    run.meter.add(COST.message, jsonBytes(result));
    const child = own(state.children, id);
    if (child) Object.assign(child, { result, doubt });
    if (Array.isArray(unknown)) state.unknown = [...new Set([...state.unknown, ...unknown])];
  });
  on(MESSAGES.turn, (conversation: Conversation) => {
    if (state.thread && state.request) state.thread.conversation ??= conversation;
  });
  // Last, since it takes every signal that has come in before its own handler was set.
  setDefaultSignalHandler(
    counted((event: string, payload: unknown) => {
      if (state.kind !== 'agent') state.inbox.push({ event, payload: { value: payload } });
    }),
  );

  setHandler(defineQuery<JournalPage, [number]>(MESSAGES.journal), (from) => run.journal.page(from));
  setHandler(defineQuery<Progress>(MESSAGES.progress), () => ({
    definition: state.definition,
    plan: state.agent?.plan ?? state.flow?.plan,
    spend: totalSpend(run),
    pending: Object.values(state.pending).map(({ item }) => item),
    turn: state.agent?.turn,
    nodes: state.flow && Object.values(state.flow.progress),
  }));
  setHandler(defineQuery(MESSAGES.watch), () => {
    // Changing state in a query is safe only because the flag goes nowhere but into inputs, which replay does not compare.
    state.watched = true;
    workerSinks().watch();
  });
}

/** Perdure's client wraps a payload. Any other client may send it bare. */
function storedOf(payload: unknown): Stored<unknown> {
  const keys = isPlainObject(payload) ? Object.keys(payload).sort().join() : '';
  const wrapped = keys === 'value' || (keys === '$ref,bytes' && /^[\da-f]{64}$/.test((payload as Ref).$ref));
  return wrapped ? (payload as Stored<unknown>) : { value: payload };
}
