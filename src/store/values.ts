import { LRUCache } from 'lru-cache';
import { isRef, type Ref, type Stored } from '../agent/entries';
import { PerdureError } from '../agent/errors';
import { LIMITS, NO_STORE } from '../agent/limits';
import { type Cipher, isSealed } from './encryption';
import type { Store } from './store';

/** JSON values that stay inline when they are small, and go to the store when they are not. */
export class Values {
  /** What `load` gives is shared through this cache, so it must be copied before user code gets it. */
  readonly #cache?: LRUCache<string, Promise<unknown>>;

  constructor(
    readonly store?: Store,
    private readonly cipher?: Cipher,
    cacheBytes = 0,
  ) {
    if (cacheBytes > 0) this.#cache = new LRUCache({ maxSize: cacheBytes });
  }

  /** `what` names the value if it is too large. */
  async pack<T>(value: T, what: string, inlineBytes: number = LIMITS.inlineBytes): Promise<Stored<T>> {
    const json = JSON.stringify(value) ?? '';
    const bytes = Buffer.byteLength(json);
    const limit = this.store ? LIMITS.valueBytes : LIMITS.payloadBytes - 2 * LIMITS.inlineBytes;
    if (bytes > limit) {
      const remedy = this.store ? 'Keep it elsewhere, and pass on its address.' : NO_STORE;
      throw new PerdureError('too_large', `${what} is ${bytes} bytes, over the limit of ${limit}. ${remedy}`);
    }
    return bytes <= inlineBytes || !this.store ? { value } : this.put(value, json);
  }

  async put(value: unknown, json: string = JSON.stringify(value)): Promise<Ref> {
    const plain = Buffer.from(json);
    const hash = await this.#store.put(this.cipher?.seal(plain) ?? plain);
    this.#cache?.set(hash, Promise.resolve(value), { size: plain.length });
    return { $ref: hash, bytes: plain.length };
  }

  readonly load = async <T>(stored: Stored<T>): Promise<T> => {
    if (!isRef(stored)) return stored.value;
    const { $ref: hash, bytes } = stored;
    let value = this.#cache?.get(hash);
    if (!value) {
      value = this.read(hash).then(JSON.parse);
      this.#cache?.set(hash, value, { size: Math.max(1, Math.ceil(bytes) || 1) });
      value.catch(() => this.#cache?.delete(hash));
    }
    return value as Promise<T>;
  };

  /** The JSON text of a stored value. */
  async read(hash: string): Promise<string> {
    const bytes = await this.#store.get(hash);
    if (isSealed(bytes) && !this.cipher) {
      throw new PerdureError('store', `The stored value ${hash} is encrypted. Set PERDURE_ENCRYPTION_KEYS.`);
    }
    return new TextDecoder().decode(isSealed(bytes) ? this.cipher!.open(bytes) : bytes);
  }

  get #store(): Store {
    if (this.store) return this.store;
    throw new PerdureError(
      'store',
      'This run keeps values in a store, and none is set here. Set PERDURE_STORE to the same one.',
    );
  }
}
