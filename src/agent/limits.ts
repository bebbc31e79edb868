const KB = 1024;
const MB = 1024 * KB;

/** `docs/guarantees.md` states the ones that users meet. Workflow code reads them, so a change can break replay. */
export const LIMITS = {
  /** One input, tool result or node value, as JSON. */
  valueBytes: 100 * MB,
  /** The same with no store, where it must fit one Temporal payload of 2 MiB. */
  payloadBytes: 1900 * KB,
  /** A larger value goes to the store. */
  inlineBytes: 32 * KB,
  /** The same for what a waiting run carries in its state and memo. */
  waitingInlineBytes: KB,
  /** A run's result, which any Temporal client can read. */
  resultBytes: 1_000_000,
  callsPerTurn: 1000,
  /** Levels of sub-agents and child workflows beneath a run. */
  depth: 10,
  /** Activities in flight in one run, and a map's `concurrency`. */
  concurrency: 500,
  /** Repairs of an answer that fails its schema or an output guardrail. */
  repairs: 2,
  /** Lost workers that one call outlives. Past that, the call itself is the likely killer. */
  crashes: 25,
} as const;

export const TIMING = {
  heartbeatMs: 2000,
  /** Leaves room for an event loop that is blocked for 8 seconds, and takes over a dead worker's call within 15. */
  heartbeatTimeoutMs: 12_000,
  /** How long an aborted call gets to stop before `recover` or `undo` may run. */
  graceMs: 2500,
  /** Local activities delay signals, so one that takes longer than this is given up for a regular activity. */
  localMs: 1000,
  /** A `read` that took less than this is tried as a local activity next time. */
  quickMs: 50,
  callTimeoutMs: 600_000,
  modelRetryMs: 600_000,
} as const;

/** The version of everything that a run stores: arguments, activity payloads, memos, results and segments. */
export const FORMAT = 1;

/** The tool with which a model pages through a value that it saw cut. */
export const READ_MORE = 'perdure_read';

export const NO_STORE = 'Set PERDURE_STORE (s3:// or file://) on every worker and client to lift this limit.';
