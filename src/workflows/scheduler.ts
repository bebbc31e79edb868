import { CancellationScope, condition, sleep } from '@temporalio/workflow';

interface Waiter {
  ready: () => boolean;
  wake: () => void;
}

/**
 * Every wait in a run goes through here. That gives two things that plain promises do not: a moment at which all tasks
 * are known to be waiting, and an order of waking that is the same on replay however Temporal batches results.
 */
export class Scheduler {
  /** Local activities in flight. They finish in an order that replay need not repeat, so nothing wakes until all have. */
  locals = 0;
  readonly #waiters = new Set<Waiter>();
  readonly #idlers = new Set<Waiter>();

  /** `time.skew` is how far a test has moved the clock. */
  constructor(private readonly time: { skew: number }) {
    void this.#loop();
  }

  now(): number {
    return Date.now() + this.time.skew;
  }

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
            () => (fired = true),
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
    const firstReady = (waiters: Set<Waiter>): Waiter | undefined => {
      for (const waiter of waiters) if (waiter.ready()) return waiter;
      return undefined;
    };
    for (;;) {
      // Temporal tries a condition at once, before the tasks that were just woken have had their turn.
      let armed = false;
      const something = condition(
        () => armed && this.locals === 0 && Boolean(firstReady(this.#waiters) ?? firstReady(this.#idlers)),
      );
      armed = true;
      await something;
      const woken = [...this.#waiters].filter((waiter) => waiter.ready());
      const idler = woken.length === 0 && firstReady(this.#idlers);
      for (const waiter of idler ? [idler] : woken) {
        this.#waiters.delete(waiter);
        this.#idlers.delete(waiter);
        waiter.wake();
      }
    }
  }
}
