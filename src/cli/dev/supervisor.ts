import { type ChildProcess, fork } from 'node:child_process';
import { EventEmitter, once } from 'node:events';
import path from 'node:path';
import { config } from 'dotenv';
import { messageOf } from '../../agent/errors';
import type { Destination, DevStatus, Go, Report } from './protocol';
import { Watcher } from './watcher';

const SETTLE_MS = 100;
const RESTART_MS = 1000;

export interface SupervisorOptions {
  module: string;
  token: string;
  /** Makes sure that a worker's Temporal is up. */
  prepare(destination: Destination): Promise<void>;
  onReady(names: string[]): void;
  onError(error: string, stillServing: boolean): void;
}

interface Version {
  child: ChildProcess;
  startedAt: number;
  /** It has been told to start its worker, so it may have calls in flight. */
  working?: true;
  url?: string;
}

/** Keeps a process serving the newest version of a module that loads. The old one stops only once the new one is up. */
export class Supervisor {
  #serving?: Version;
  #loading?: Version;
  #error?: string;
  #timer?: NodeJS.Timeout;
  readonly #children = new Set<ChildProcess>();
  readonly #changes = new EventEmitter().setMaxListeners(0);
  readonly #sources = new Watcher(() => this.#reloadIn(SETTLE_MS));
  /** After an error, the cure may be a file or a package that does not exist yet. */
  readonly #cures = new Watcher(() => this.#reloadIn(SETTLE_MS));
  readonly #environment = { ...process.env };

  constructor(private readonly options: SupervisorOptions) {
    // Each version reads `.env` afresh.
    for (const [name, value] of Object.entries(config({ processEnv: {}, quiet: true }).parsed ?? {})) {
      if (this.#environment[name] === value) delete this.#environment[name];
    }
    for (const file of [options.module, '.env']) this.#sources.add(path.resolve(file));
    process.on('exit', () => this.#children.forEach((child) => child.kill('SIGKILL')));
    this.#load();
  }

  get status(): DevStatus {
    const { module } = this.options;
    return { module, workerId: this.#serving?.child.pid, loading: this.#loading !== undefined, error: this.#error };
  }

  /** Where the API is. If nothing serves, it waits for a version that is loading. */
  async apiUrl(): Promise<string | undefined> {
    while (!this.#serving && this.#loading) await once(this.#changes, 'change');
    return this.#serving?.url;
  }

  /** Resolves once every version has finished its calls in flight. */
  async close(): Promise<void> {
    clearTimeout(this.#timer);
    this.#sources.clear();
    this.#cures.clear();
    for (const version of [this.#serving, this.#loading]) retire(version);
    this.#serving = this.#loading = undefined;
    await Promise.all([...this.#children].map((child) => once(child, 'exit')));
  }

  #reloadIn(delayMs: number): void {
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => this.#load(), delayMs);
  }

  #load(): void {
    retire(this.#loading);
    this.#cures.clear();
    const startedAt = Date.now();
    const child = fork(require.resolve('./child'), [this.options.module], { env: this.#environment });
    const version = (this.#loading = { child, startedAt });
    this.#children.add(child);
    child.on('message', (report: Report) => this.#hear(version, report));
    child.on('error', (error) => this.#lose(version, error.message));
    child.on('exit', (code, signal) => {
      this.#children.delete(child);
      this.#lose(version, `The worker's process ended with ${signal ?? `code ${code}`}.`);
    });
  }

  #hear(version: Version, report: Report): void {
    if (version !== this.#loading && version !== this.#serving) return;
    switch (report.type) {
      case 'file':
        return this.#sources.add(report.path, version.startedAt);
      case 'failed':
        return this.#lose(version, report.error);
      case 'loaded':
        return void this.#start(version, report.destination);
      case 'ready':
        retire(this.#serving);
        this.#serving = Object.assign(version, { url: report.url });
        this.#loading = this.#error = undefined;
        this.#changes.emit('change');
        this.options.onReady(report.names);
    }
  }

  async #start(version: Version, destination: Destination): Promise<void> {
    try {
      await this.options.prepare(destination);
      if (version !== this.#loading) return;
      version.working = true;
      version.child.send({ token: this.options.token } satisfies Go);
    } catch (error) {
      this.#lose(version, messageOf(error));
    }
  }

  #lose(version: Version, error: string): void {
    if (version === this.#serving) {
      this.#serving = undefined;
      if (!this.#loading) this.#reloadIn(RESTART_MS);
    } else if (version === this.#loading) {
      this.#loading = undefined;
      for (const file of this.#sources.files) this.#cures.add(path.dirname(file));
      this.#cures.add(path.resolve('package.json'));
    } else return;
    retire(version);
    this.#error = error;
    this.#changes.emit('change');
    this.options.onError(error, this.#serving !== undefined);
  }
}

function retire(version: Version | undefined): void {
  // One that is still loading may be stuck in the user's code.
  if (!version?.working) version?.child.kill('SIGKILL');
  else if (version.child.connected) version.child.disconnect();
}
