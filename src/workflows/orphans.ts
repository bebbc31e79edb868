import type { Failure } from '../agent/errors';
import { MESSAGES } from '../agent/protocol';
import { COST } from './meter';
import type { Run } from './run';
import { tell } from './signal';
import { Stop } from './stop';

// Temporal tells an abandoned child nothing when a run above it is terminated or times out. So the child asks, before
// a call and no more than once a minute, which costs a short or an idle child nothing.

const TRUST_MS = 60_000;

export const ORPHANED: Failure = { code: 'cancelled', message: 'A run that this one worked for is over.' };

export function doubtsAncestors({ state, scheduler, stop, ending }: Run): boolean {
  const since = state.ancestorsSeenAt ?? state.startedAt;
  return state.parent !== undefined && !ending && !stop.requested() && scheduler.now() - since >= TRUST_MS;
}

/** Stops the run if one above it is gone. Tasks that come meanwhile share the question. */
export async function confirmAncestors(run: Run): Promise<void> {
  if (run.confirming) return run.scheduler.until(() => !run.confirming);
  run.confirming = true;
  const { ancestors } = run.state.parent!;
  const alive = await run.gate(Stop.NEVER, () => {
    run.meter.add(ancestors.length * COST.message);
    return run.command(Promise.all(ancestors.map((id) => tell(id, MESSAGES.probe))));
  });
  run.confirming = false;
  run.state.ancestorsSeenAt = run.scheduler.now();
  if (alive.includes(false)) run.stop.trigger(ORPHANED);
}
