import { setTimeout as sleep } from 'node:timers/promises';
import type { App, Pending } from 'perdure';
import { isPerdureError } from '../../src/agent/errors';
import { effectAt, type Ledger } from './ledger';

/** The people who start runs, and who decide whatever a run waits for. */
export class Users {
  readonly errors = new Set<string>();
  #present = true;

  constructor(
    private readonly app: App,
    private readonly ledger: Ledger,
  ) {
    this.#attend().catch(this.#complain);
  }

  async run(id: string, name: string, large: boolean) {
    const handle = await this.#persist(() =>
      this.app.start(name, `${id} ${name}`, { id, context: { run: id, large } }),
    );
    if (name === 'everything') await this.#persist(() => handle.signal('go', 'went'));
    return this.#persist(() => handle.result());
  }

  leave() {
    this.#present = false;
  }

  readonly #complain = (error: unknown) => {
    if (this.#present) this.errors.add(`${String(error)} (${String((error as Error).cause)})`);
  };

  async #attend() {
    const seen = new Set<string>();
    for (; this.#present; await sleep(1000)) {
      for (const item of await this.#persist(() => this.app.pending())) {
        if (seen.has(item.id)) continue;
        seen.add(item.id);
        this.#persist(() => this.#decide(item)).catch((error) => {
          this.#complain(error);
          seen.delete(item.id);
        });
      }
    }
  }

  #decide(item: Pending & { rootId: string }) {
    const handle = this.app.get(item.rootId);
    if (item.kind === 'question') return handle.answer(item.id, 'fine');
    const done = item.kind === 'unknown_outcome' && effectAt(this.ledger, handle.id, item.node.split('/').at(-1)!);
    return done ? handle.answer(item.id, { site: done.site }) : handle.approve(item.id);
  }

  /** Tries again while the server or the workers are down. */
  async #persist<T>(request: () => Promise<T>): Promise<T> {
    for (; ; await sleep(500)) {
      try {
        return await request();
      } catch (error) {
        if (!this.#present || !isPerdureError(error) || !['unreachable', 'no_worker'].includes(error.code)) throw error;
      }
    }
  }
}
