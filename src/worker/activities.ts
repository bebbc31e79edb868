import { Context } from '@temporalio/activity';
import { type Host, Operation, within } from '../activities/context';
import { handle, interruptionOf, OPERATIONS, type Reply } from '../activities/handlers';
import { LIMITS, NO_STORE, TIMING } from '../agent/limits';
import {
  ACTIVITY_PREFIX,
  type AttemptRequest,
  type Envelope,
  type Interruption,
  type ModelTask,
  type OperationName,
} from '../agent/operations';
import type { InFlight } from './in-flight';
import type { Journals } from './journals';

/** Wraps every operation, once its journal is open. Tracing, rate limits and the test app plug in here. */
export type Middleware = (name: OperationName, operation: Operation, next: () => Promise<Reply>) => Promise<Reply>;

export interface Services {
  host: Host;
  journals: Journals;
  inFlight: InFlight;
  middleware: readonly Middleware[];
}

export type Activities = Record<string, (request: Envelope) => Promise<unknown>>;

const REGULAR: Interruption = { status: 'regular' };

/** One activity for each operation. They never fail: whatever happens is a reply that the workflow can reason about. */
export function createActivities(services: Services): Activities {
  const activity =
    (name: OperationName) =>
    async (request: Envelope): Promise<unknown> => {
      const context = Context.current();
      const reply = await (context.info.isLocal ? runLocal : runRegular)(name, request, context, services);
      return { ...reply, op: request.op };
    };
  return Object.fromEntries(OPERATIONS.map((name) => [ACTIVITY_PREFIX + name, activity(name)]));
}

function perform(name: OperationName, operation: Operation, middleware: readonly Middleware[]): Promise<Reply> {
  const [first, ...rest] = middleware;
  return first ? first(name, operation, () => perform(name, operation, rest)) : handle(name, operation);
}

function bytesOf(reply: Reply): number {
  return Buffer.byteLength(JSON.stringify(reply));
}

async function runLocal(
  name: OperationName,
  request: Envelope,
  { info }: Context,
  { host, journals, middleware }: Services,
): Promise<Reply> {
  const { workflowId, runId } = info.workflowExecution!;
  // A query would wait for the very workflow task that waits for this activity.
  const journal = journals.cached(runId, request.at);
  if (!journal) return REGULAR;
  const controller = new AbortController();
  const operation = Object.assign(new Operation(host, workflowId, request, controller.signal, true), { journal });
  const reply = await within(TIMING.localMs, perform(name, operation, middleware));
  if (!reply) controller.abort();
  return reply && bytesOf(reply) <= 2 * LIMITS.inlineBytes ? reply : REGULAR;
}

async function runRegular(
  name: OperationName,
  request: Envelope,
  context: Context,
  services: Services,
): Promise<Reply> {
  const { host, journals, inFlight, middleware } = services;
  const execution = context.info.workflowExecution!;
  const controller = new AbortController();
  const aborted = new Promise<undefined>((resolve) =>
    controller.signal.addEventListener('abort', () => resolve(undefined)),
  );
  const abort = (): void =>
    controller.abort(new DOMException('The run was cancelled, or its worker is shutting down.', 'AbortError'));
  context.cancelled.catch(abort);
  const operation = new Operation(host, execution.workflowId, request, controller.signal, false);
  const flight = inFlight.board(context, execution.runId, request.op, abort);
  operation.claim = flight.claim;
  const { purpose, withhold, watched, effect } = request as Partial<ModelTask & { purpose: 'turn' } & AttemptRequest>;
  if (purpose === 'turn' && !withhold) operation.onDelta = flight.stream(watched ?? false);

  const work = async (): Promise<Reply> => {
    operation.journal =
      journals.cached(execution.runId, request.at) ?? (await journals.fetch(execution, request.at, context.client));
    return perform(name, operation, middleware);
  };
  try {
    const working = work().catch((error: unknown) => interruptionOf(error, operation));
    // Handlers that run user code with a timeout of its own answer well before this.
    const limitMs = context.info.startToCloseTimeoutMs - 5000;
    let reply = await within(limitMs, Promise.race([working, aborted]));
    if (!reply) {
      const timedOut = !controller.signal.aborted;
      abort();
      // What finishes within the grace period still counts, with its result or its usage.
      if (operation.acted && effect !== 'read') reply = await within(TIMING.graceMs, working);
      reply ??= timedOut
        ? ({ status: 'lost', timedOut } as Reply)
        : interruptionOf(controller.signal.reason, operation);
    }
    if (bytesOf(reply) <= LIMITS.payloadBytes) return reply;
    const failure = { code: 'too_large' as const, message: `A value does not fit a Temporal payload. ${NO_STORE}` };
    return { status: 'failed', failure, acted: operation.acted || undefined } satisfies Interruption as Reply;
  } finally {
    flight.land();
  }
}
