const CALLS = [
  ...['model', 'judge model', 'judge function', 'read tool', 'idempotent tool', 'once tool'],
  ...['sub-agent model', 'sub-agent once tool'],
  ...['read step', 'idempotent step', 'once step', 'undo'],
];
const NODES = 'step agent tool workflow parallel branch map loop sleep waitFor human attempt output'.split(' ');

/**
 * Where workers are killed. For a call, `before` is before its code starts, `during` is after its effect or in the
 * middle of its stream, and `after` is with its result in hand but not yet reported.
 */
export const BOUNDARIES = [
  ...CALLS.flatMap((call) => ['before', 'during', 'after'].map((phase) => `${phase} ${call}`)),
  ...NODES.flatMap((node) => [`${node} node running`, `${node} node completed`]),
  'before seal',
  'after seal',
];

/** A worker holds a run at an armed boundary, so that one kill strikes many runs, each at an exact place. */
export type Held = { held: string } | { released: string };

export interface ChaosWorkerSettings {
  ledger: string;
  armed: string[];
  options: object;
}
