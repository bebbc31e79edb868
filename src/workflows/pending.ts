import type { Stored } from '../agent/entries';
import type { Failure } from '../agent/errors';
import type { Action, Request } from '../agent/events';
import { own } from '../agent/json';
import { type Decision, decisionDigest, type DecisionReply } from '../agent/protocol';
import { type InvokeOptions, keep, obtain, PATIENCE } from './invoke';
import type { Run } from './run';
import type { Decided, Validation, Waiting } from './state';
import { failureIn, halt, Stop } from './stop';

// Approvals, questions and unknown outcomes: everything for which a run waits on a person.

const ACTIONS: Record<Request['kind'], Action[]> = {
  approval: ['approve', 'reject'],
  question: ['answer', 'reject'],
  unknown_outcome: ['approve', 'answer', 'reject'],
};

export interface Question {
  kind: Request['kind'];
  request: Stored<Request>;
  validation: Validation;
  waitMs?: number;
}

/** Lists something in `pending()`, and gives its id. `path` is unique in the run. */
export function post(run: Run, path: string, { kind, request, validation, waitMs }: Question): string {
  const since = run.scheduler.now();
  const item = { id: run.idFor(path), request, since, expiresAt: waitMs === undefined ? undefined : since + waitMs };
  run.state.pending[item.id] = { item, kind, validation };
  run.note({ type: 'pending', item });
  return item.id;
}

/** Waits, holding nothing, until what was posted is decided or expires. Throws if `stop` comes first. */
export async function decisionOn(run: Run, id: string, stop: Stop): Promise<Decided> {
  const waiting = run.state.pending[id]!;
  await run.before(waiting.item.expiresAt, () => waiting.decided !== undefined || stop.requested());
  delete run.state.pending[id];
  run.bulletin.dirty = true;
  if (!waiting.decided) run.note({ type: 'decision', id, action: stop.requested() ? 'withdraw' : 'expire' });
  stop.throwIfRequested();
  return waiting.decided ?? { action: 'expire' };
}

/** Takes a decision from a client. `absent` leaves it to the client to see in history what became of the item. */
export async function decide(run: Run, decision: Decision): Promise<DecisionReply> {
  const open = (): Waiting | undefined => {
    const waiting = own(run.state.pending, decision?.id);
    return waiting?.decided ? undefined : waiting;
  };
  const waiting = open();
  if (!waiting) return { status: 'absent' };
  const { id, action, value } = decision;
  if (!ACTIONS[waiting.kind].includes(action)) {
    const message = `Item ${id} is of kind ${waiting.kind}. It takes ${ACTIONS[waiting.kind].join(' or ')}.`;
    return { status: 'refused', failure: { code: 'invalid_input', message } };
  }

  const [reason, by] = [decision.reason, decision.by].map((text) =>
    typeof text === 'string' ? text.slice(0, 4000) : undefined,
  );
  const decided: Decided = { action, reason, digest: decisionDigest(decision) };
  if (action === 'answer' || (action === 'approve' && waiting.kind === 'approval' && value !== undefined)) {
    const validated = await validate(run, waiting.validation, { value: value! }).catch(failureIn);
    if ('code' in validated) return { status: 'refused', failure: validated };
    if (!open()) return { status: 'absent' };
    decided.value = keep(run, validated.value);
    if (validated.childInput) decided.childInput = keep(run, validated.childInput);
  }
  waiting.decided = decided;
  run.note({ type: 'decision', id, action, by, reason, digest: decided.digest });
  return { status: 'accepted' };
}

async function validate(
  run: Run,
  validation: Validation,
  value: Stored,
): Promise<{ value: Stored; childInput?: Stored } | Failure> {
  const options: InvokeOptions = {
    stop: Stop.NEVER,
    local: true,
    urgent: true,
    giveUp: ({ reason }, refusals) => (refusals < PATIENCE ? undefined : halt('unknown_definition', reason)),
  };
  const reply =
    'check' in validation
      ? await obtain(run, 'check', { ...validation.check, edited: value }, { ...options, plan: validation.plan })
      : await obtain(run, 'validate', { ...validation, value }, options);
  if (reply.status === 'refused') return { code: 'invalid_input', message: reply.message };
  return 'value' in reply ? reply : { value: reply.input ?? value, childInput: reply.childInput };
}
