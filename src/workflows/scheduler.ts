import { CancellationScope, condition, sleep, workflowInfo } from '@temporalio/workflow';

interface Waiter {
  ready: () => boolean;
  wake: () => void;
}

/**
 * Every wait in a run goes through here. That gives two things that plain promises do not: a moment at which all tasks
 * are known to be waiting, and an order of events that is the same on replay.
 *
 * Replay does not always repeat the order of local activities' results, among themselves or against what comes from
 * outside. So nothing wakes while one is in flight, and what comes from outside waits until the run is at rest.
 */
export class Scheduler {
  /** Local activities in flight. */
  locals = 0;
  /** Marks the workflow task whose arrivals were let in last. */
  lastArrivalTask = 0;
  readonly #waiters = new Set<Waiter>();
  readonly #idlers = new Set<Waiter>();
  readonly #arrivals: { task: number; apply: () => void }[] = [];

  /** `time.skew` is how far a test has moved the clock. */
  constructor(private readonly time: { skew: number }) {
    void this.#loop();
  }

  now(): number {
    return Date.now() + this.time.skew;
  }

  /** Nothing from outside has yet to take effect. */
  get caughtUp(): boolean {
    return this.#arrivals.length === 0;
  }

  /** For a signal, an update, a cancel, a timer, or the answer to a command. */
  readonly arrive = (apply: () => void): void => {
    this.#arrivals.push({ task: workflowInfo().historyLength, apply });
  };

  until(ready: () => boolean): Promise<void> {
    return new Promise((wake) => this.#waiters.add({ ready, wake }));
  }

  /** Like `until`, but only once no other task can go on. */
  whenIdle(ready: () => boolean): Promise<void> {
    return new Promise((wake) => this.#idlers.add({ ready, wake }));
  }

  /** False if the time `at` came first. */
  async before(at: number | undefined, ready: () => boolean): Promise<boolean> {
    while (!ready()) {
      const { skew } = this.time;
      const timer = new CancellationScope({ cancellable: true });
      let fired = false;
      if (at !== undefined) {
        timer
          .run(() => sleep(Math.max(1, at - this.now())))
          .then(
            () => this.arrive(() => (fired = true)),
            () => undefined,
          );
      }
      await this.until(() => fired || ready() || skew !== this.time.skew);
      if (fired) return ready();
      timer.cancel();
    }
    return true;
  }

  async #loop(): Promise<never> {
    const some = (waiters: Set<Waiter>): Waiter | undefined => {
      for (const waiter of waiters) if (waiter.ready()) return waiter;
      return undefined;
    };
    for (;;) {
      // Temporal tries a condition at once, before the tasks that were just woken have had their turn.
      let armed = false;
      const something = condition(
        () => armed && this.locals === 0 && (!this.caughtUp || Boolean(some(this.#waiters) ?? some(this.#idlers))),
      );
      armed = true;
      await something;
      const idler = some(this.#waiters) ? undefined : (some(this.#idlers) ?? this.#letIn());
      for (const waiter of idler ? [idler] : [...this.#waiters].filter(({ ready }) => ready())) {
        this.#waiters.delete(waiter);
        this.#idlers.delete(waiter);
        waiter.wake();
      }
    }
  }

  /** Applies what came in one workflow task. */
  #letIn(): undefined {
    this.lastArrivalTask = this.#arrivals[0]?.task ?? this.lastArrivalTask;
    const later = this.#arrivals.findIndex(({ task }) => task !== this.lastArrivalTask);
    for (const { apply } of this.#arrivals.splice(0, later < 0 ? Infinity : later)) apply();
  }
}
