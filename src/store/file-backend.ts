import { randomUUID } from 'node:crypto';
import { mkdir, open, readdir, readFile, rename, rm, stat, writeFile } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { type Backend, LAYOUT } from './backend';

const ABANDONED_AFTER_MS = 24 * 60 * 60 * 1000;

/** Blobs as files, at `v1/<first two digits>/<hash>`. */
export function fileBackend(folder: string): Backend {
  const root = join(folder, LAYOUT);
  const pathOf = (hash: string): string => join(root, hash.slice(0, 2), hash);

  return {
    async write(hash, bytes) {
      const path = pathOf(hash);
      const created = await mkdir(dirname(path), { recursive: true, mode: 0o700 });
      const temporary = `${path}.${randomUUID()}.tmp`;
      try {
        await writeFile(temporary, bytes, { mode: 0o600, flush: true });
        await rename(temporary, path);
      } catch (error) {
        await rm(temporary, { force: true });
        throw error;
      }
      // A new name survives a power cut only once its folder is synced, and the same goes for each new folder.
      const top = dirname(created ?? path);
      for (let child = path; child.length > top.length; child = dirname(child)) await syncFolder(dirname(child));
    },
    read: (hash) => readFile(pathOf(hash)).catch(ignoreMissing),
    async *list() {
      for (const shard of (await readdir(root).catch(ignoreMissing)) ?? []) {
        if (!/^[\da-f]{2}$/.test(shard)) continue;
        for (const name of await readdir(join(root, shard))) {
          const path = join(root, shard, name);
          const file = await stat(path).catch(ignoreMissing);
          if (!file) continue;
          if (!name.endsWith('.tmp')) yield { hash: name, bytes: file.size, writtenAt: file.mtime };
          // What a killed writer left is invisible to callers, so nothing else could remove it.
          else if (Date.now() - file.mtimeMs > ABANDONED_AFTER_MS) await rm(path, { force: true });
        }
      }
    },
    writtenAt: (hash) => stat(pathOf(hash)).then(({ mtime }) => mtime, ignoreMissing),
    delete: (hash) => rm(pathOf(hash), { force: true }),
    close() {},
  };
}

function ignoreMissing(error: NodeJS.ErrnoException): undefined {
  if (error.code === 'ENOENT') return undefined;
  throw error;
}

async function syncFolder(path: string): Promise<void> {
  if (process.platform === 'win32') return;
  const handle = await open(path, 'r');
  await handle.sync().finally(() => handle.close());
}
