import { setTimeout as sleep } from 'node:timers/promises';
import PQueue from 'p-queue';
import { within } from '../activities/context';
import type { Interruption, RequestOf } from '../agent/operations';
import type { Middleware } from './activities';
import type { Limit, Limits } from './settings';

/** A call's wait counts against its activity's hour, so after this it is offered to the workers again. */
const LONGEST_WAIT_MS = 30 * 60_000;
const NOT_STARTED: Interruption = { status: 'blocked', reason: "A model call is waiting under a worker's limits." };

/** Each call holds a permit of every gate: until it ends or, with `perMs`, until that long after it began. */
interface Gate {
  permits: PQueue;
  perMs?: number;
}

function gatesOf({ concurrency, rate }: Limit): Gate[] {
  const gates: Gate[] = [];
  if (concurrency) gates.push({ permits: new PQueue({ concurrency }) });
  if (rate) gates.push({ permits: new PQueue({ concurrency: rate.calls }), perMs: rate.perMs });
  return gates;
}

/** Holds model calls back, in order of arrival. `stopping` hands those that wait to other workers. */
export function limitModelCalls(limits: Limits, stopping: AbortSignal): Middleware {
  const shared = gatesOf(limits.all);
  // A provider's own gates come first, so that its backlog holds no permit that another provider could use.
  const byProvider = new Map(limits.providers.map(([name, limit]) => [name, [...gatesOf(limit), ...shared]]));

  return async (name, operation, next) => {
    if (name !== 'model') return next();
    const [provider = ''] = (operation.request as unknown as RequestOf<'model'>).model.split(':');
    const over = latch();
    const dismissed = latch();
    const began = latch();
    const admit = async (): Promise<true> => {
      for (const { permits, perMs } of byProvider.get(provider) ?? shared) {
        await new Promise<void>((granted) => {
          void permits.add(async () => {
            granted();
            if (!perMs) await over.opened;
            else if (await Promise.race([began.opened.then(() => true), over.opened.then(() => false)]))
              await sleep(perMs, undefined, { ref: false });
          });
        });
      }
      return true;
    };

    // An aborted call gives its permits back even if its provider never returns.
    operation.signal.addEventListener('abort', over.open);
    stopping.addEventListener('abort', dismissed.open);
    try {
      if (stopping.aborted || operation.signal.aborted) return NOT_STARTED;
      if (!(await within(LONGEST_WAIT_MS, Promise.race([admit(), over.opened, dismissed.opened])))) return NOT_STARTED;
      began.open();
      return await next();
    } finally {
      stopping.removeEventListener('abort', dismissed.open);
      over.open();
    }
  };
}

function latch(): { open: () => void; opened: Promise<undefined> } {
  let open!: () => void;
  const opened = new Promise<undefined>((resolve) => (open = () => resolve(undefined)));
  return { open, opened };
}
