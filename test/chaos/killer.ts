import path from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { spawnWorker, type WorkerProcess } from '../support/processes';
import { BOUNDARIES, type ChaosWorkerSettings, type Held } from './boundaries';

/** Runs planned by the first continue as new all the time. The second passes activities through the queue. */
// The second polls as it would a remote server, so the `once` calls of the runs that it plans are claimed.
const OPTIONS = [
  { historyEvents: 40 },
  { worker: { maxEagerActivityReservationsPerWorkflowTask: 0, maxConcurrentActivityTaskPolls: 10 } },
];

interface Slot {
  worker: WorkerProcess;
  spawnedAt: number;
  readyAt: Promise<number>;
  /** The boundaries at which it holds a run. */
  holds: Set<string>;
}

/** Two workers, each replaced as soon as it is killed. */
export class Killer {
  kills = 0;
  readonly hits = new Map(BOUNDARIES.map((boundary) => [boundary, 0]));
  /** Every worker there has been. */
  readonly workers: WorkerProcess[] = [];
  readonly #slots: Slot[] = [];
  #wanted = 1;
  #turn = 0;

  constructor(
    private readonly env: Record<string, string>,
    private readonly ledger: string,
  ) {
    for (const index of OPTIONS.keys()) this.#spawn(index);
  }

  get missed() {
    return BOUNDARIES.filter((boundary) => this.hits.get(boundary) === 0);
  }

  /** The boundaries that are short of hits, and at which no run is held. */
  get armed() {
    const free = (boundary: string) => this.#slots.every(({ holds }) => !holds.has(boundary));
    return BOUNDARIES.filter((boundary) => this.hits.get(boundary)! < this.#wanted && free(boundary));
  }

  /** Arms each boundary until it has been hit this often. */
  want(hits: number) {
    this.#wanted = hits;
    this.#arm();
  }

  async ready() {
    await Promise.all(this.#slots.map(({ worker }) => worker.ready));
  }

  /**
   * Kills the workers in turn (or with `aim`, the one that holds the most runs), no sooner after the last kill than `stretch` times a worker's start-up. That measure
   * grows with the machine's load, so that work gets done between kills on any machine.
   */
  async kill(stretch: number, aim = false) {
    const sizes = this.#slots.map(({ holds }) => holds.size);
    const index = aim ? sizes.indexOf(Math.max(...sizes)) : this.#turn++ % this.#slots.length;
    const { worker, spawnedAt, readyAt, holds } = this.#slots[index]!;
    const lastKill = Math.max(...this.#slots.map((slot) => slot.spawnedAt));
    await sleep(Math.max(0, lastKill + ((await readyAt) - spawnedAt) * stretch - Date.now()));
    if ((await worker.kill()) === 'SIGKILL') {
      this.kills++;
      for (const boundary of holds) this.hits.set(boundary, this.hits.get(boundary)! + 1);
    }
    holds.clear();
    this.#spawn(index);
    this.#arm();
  }

  get holding() {
    return this.#slots.some(({ holds }) => holds.size > 0);
  }

  #spawn(index: number) {
    const settings: ChaosWorkerSettings = { ledger: this.ledger, armed: this.armed, options: OPTIONS[index]! };
    const worker = spawnWorker(path.join(__dirname, 'worker.ts'), this.env, settings);
    const holds = new Set<string>();
    worker.child.on('message', (message: Held | 'ready') => {
      if (message !== 'ready' && 'held' in message) holds.add(message.held);
      else if (message !== 'ready') holds.delete(message.released);
      this.#arm();
    });
    this.#slots[index] = { worker, spawnedAt: Date.now(), readyAt: worker.ready.then(() => Date.now()), holds };
    this.workers.push(worker);
  }

  #arm() {
    // A worker that has just been killed cannot be told, and need not be.
    for (const { worker } of this.#slots) worker.child.send(this.armed, () => undefined);
  }
}
