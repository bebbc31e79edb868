import { createHash } from 'node:crypto';
import { fileURLToPath } from 'node:url';
import type { Client } from '@temporalio/client';
import { isPerdureError, messageOf, PerdureError } from '../agent/errors';
import type { Backend } from './backend';
import { fileBackend } from './file-backend';
import { parseStoreUrl } from './location';
import { s3Backend } from './s3-backend';
import type { Store } from './store';

export type { Store } from './store';

const HASH = /^[\da-f]{64}$/;

const OWNER = '00-owner-';

/** The marker that tells `prune` that this namespace writes to a store. Its id sets apart namesakes on two servers. */
export async function ownerOf(client: Client): Promise<string> {
  const { namespace } = client.options;
  const { namespaceInfo } = await client.workflowService.describeNamespace({ namespace });
  return `${OWNER}${namespace.replace(/[^\w.-]/g, '_').slice(0, 100)}-${namespaceInfo?.id}`;
}

/**
 * Opens the store at `s3://bucket/prefix`, a `file://` URL or a path. Nothing is touched until it is used. `owner`
 * names the marker to leave before the first write.
 */
export async function openStore(location: string, owner?: () => Promise<string>): Promise<Store> {
  const url = parseStoreUrl(location);
  const backend = url.protocol === 's3:' ? await s3Backend(url) : fileBackend(fileURLToPath(url));
  return checkedStore(url.href, backend, owner);
}

function checkedStore(url: string, backend: Backend, owner?: () => Promise<string>): Store {
  let marking: Promise<void> | undefined;

  function fail(action: string, cause: unknown): never {
    if (isPerdureError(cause)) throw cause;
    throw new PerdureError('store', `Could not ${action} the store at ${url}: ${messageOf(cause)}`, { cause });
  }

  return {
    url,
    async put(bytes) {
      const hash = hashOf(bytes);
      marking ??= owner?.().then((name) => backend.write(name, Buffer.from(name)));
      await marking?.catch((error) => {
        marking = undefined;
        fail('write to', error);
      });
      await backend.write(hash, bytes).catch((error) => fail('write to', error));
      return hash;
    },
    async get(hash) {
      const bytes = await backend.read(checkName(hash)).catch((error) => fail('read from', error));
      if (!bytes) throw new PerdureError('store', `The value ${hash} is missing from the store at ${url}.`);
      if (hashOf(bytes) !== hash)
        throw new PerdureError('store', `The value ${hash} in the store at ${url} is damaged.`);
      return bytes;
    },
    async *list() {
      try {
        for await (const entry of backend.list()) if (HASH.test(entry.hash)) yield entry;
      } catch (error) {
        fail('list', error);
      }
    },
    writtenAt: (hash) => backend.writtenAt(checkName(hash)).catch((error) => fail('read from', error)),
    async owners() {
      const names: string[] = [];
      try {
        for await (const { hash: name } of backend.list()) if (name.startsWith(OWNER)) names.push(name);
      } catch (error) {
        fail('list', error);
      }
      return names;
    },
    async delete(hash) {
      await backend.delete(checkName(hash)).catch((error) => fail('delete from', error));
    },
    close: () => backend.close(),
  };
}

function hashOf(bytes: Uint8Array): string {
  return createHash('sha256').update(bytes).digest('hex');
}

// Names come from run histories, and must never lead outside the store.
function checkName(hash: string): string {
  if (HASH.test(hash)) return hash;
  throw new PerdureError('store', `${JSON.stringify(hash)} is not the name of a stored value.`);
}
