import type { ErrorCode, Failure } from '../agent/errors';

/** Unwinds a run's tasks with a failure. Any other error is a bug, and fails only the workflow task. */
export class Halt extends Error {
  constructor(readonly failure: Failure) {
    super(failure.message);
  }
}

export function halt(code: ErrorCode, message: string): Halt {
  return new Halt({ code, message });
}

/** The failure in a `Halt`. Throws anything else again. */
export function failureIn(error: unknown): Failure {
  if (error instanceof Halt) return error.failure;
  throw error;
}

/** Tells a task and all beneath it to wind down. Unlike a cancellation scope it is data, so it outlives continue-as-new. */
export class Stop {
  static readonly NEVER = new Stop({});

  constructor(
    private readonly holder: { stopped?: Failure },
    private readonly parent?: Stop,
  ) {}

  get reason(): Failure | undefined {
    return this.holder.stopped ?? this.parent?.reason;
  }

  readonly requested = (): boolean => this.reason !== undefined;

  /** The first reason stands. */
  trigger(reason: Failure): void {
    this.holder.stopped ??= this.parent?.reason ?? reason;
  }

  throwIfRequested(): void {
    if (this.reason) throw new Halt(this.reason);
  }
}
