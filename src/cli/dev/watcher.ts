import { type Stats, statSync, unwatchFile, watchFile } from 'node:fs';

const POLL_MS = 200;

/** Polls files, which unlike change events survives editors that save by renaming, and mounted folders. */
export class Watcher {
  readonly files = new Set<string>();
  readonly #listener: (now: Stats, before: Stats) => void;

  constructor(private readonly onChange: () => void) {
    this.#listener = (now, before) => {
      if (now.mtimeMs !== before.mtimeMs || now.ino !== before.ino || now.size !== before.size) onChange();
    };
  }

  /** The file need not exist yet. If it has changed since `readAfter`, that counts too. */
  add(file: string, readAfter = Infinity): void {
    if (this.files.has(file)) return;
    this.files.add(file);
    watchFile(file, { interval: POLL_MS }, this.#listener);
    if ((statSync(file, { throwIfNoEntry: false })?.mtimeMs ?? 0) > readAfter) this.onChange();
  }

  clear(): void {
    for (const file of this.files) unwatchFile(file, this.#listener);
    this.files.clear();
  }
}
