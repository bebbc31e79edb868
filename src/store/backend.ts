import type { Store } from './store';

/** The first folder of every store's layout. A later format gets a folder beside it. */
export const LAYOUT = 'v1';

/** Named blobs in one kind of storage. `openStore` adds the hashing, the checks and the errors. */
export interface Backend extends Pick<Store, 'list' | 'writtenAt' | 'delete' | 'close'> {
  write(hash: string, bytes: Uint8Array): Promise<void>;
  /** Undefined if there is no such blob. */
  read(hash: string): Promise<Uint8Array | undefined>;
}
