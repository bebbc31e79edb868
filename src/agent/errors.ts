/** Why a run failed, or why a call to Perdure threw. `docs/results.md` gives the cause and the fix of each. */
export type ErrorCode =
  | 'max_tool_iterations'
  | 'repeated_calls'
  | 'invalid_output'
  | 'invalid_input'
  | 'provider_config'
  | 'provider_auth'
  | 'provider_error'
  | 'refused'
  | 'truncated'
  | 'context_overflow'
  | 'budget_exceeded'
  | 'guardrail'
  | 'too_large'
  | 'too_deep'
  | 'unknown_definition'
  | 'timeout'
  | 'cancelled'
  | 'terminated'
  | 'step_failed'
  | 'outcome_unknown'
  | 'goal_unmet'
  | 'loop_limit'
  | 'rejected'
  | 'invalid_value'
  | 'internal'
  // Only ever thrown:
  | 'invalid_definition'
  | 'invalid_config'
  | 'invalid_recording'
  | 'not_found'
  | 'conflict'
  | 'unreachable'
  | 'no_worker'
  | 'store';

/** A failure as data, which is how it crosses activities, signals and history. */
export interface Failure {
  code: ErrorCode;
  message: string;
  /** In a workflow, the path of the node that failed. */
  node?: string;
}

/** The one error class. Tell cases apart by `code`. */
export class PerdureError extends Error {
  override readonly name = 'PerdureError';

  constructor(
    readonly code: ErrorCode,
    message: string,
    options?: ErrorOptions,
  ) {
    super(message, options);
  }
}

/** Like `instanceof PerdureError`, but also true across jest realms and copies of the package. */
export function isPerdureError(error: unknown): error is PerdureError {
  return (error as Partial<Error> | null | undefined)?.name === 'PerdureError';
}

/** The message of anything that can be thrown. */
export function messageOf(error: unknown): string {
  const message = (error as Partial<Error> | null | undefined)?.message;
  return typeof message === 'string' && message !== '' ? message : String(error);
}
