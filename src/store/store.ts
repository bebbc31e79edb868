/** Immutable blobs, each named by the SHA-256 of its bytes in lower-case hex. */
export interface Store {
  /** Where it is, for messages. Holds no credentials. */
  readonly url: string;
  /** Atomic and durable once it resolves. Putting the same bytes again renews their `writtenAt`. */
  put(bytes: Uint8Array): Promise<string>;
  /** Throws a `store` error if the blob is missing or does not match its name. */
  get(hash: string): Promise<Uint8Array>;
  list(): AsyncIterable<{ hash: string; bytes: number; writtenAt: Date }>;
  /** Undefined if there is no such blob. */
  writtenAt(hash: string): Promise<Date | undefined>;
  /** The names of the markers that writers have left, one for each namespace. */
  owners(): Promise<string[]>;
  delete(hash: string): Promise<void>;
  close(): void;
}
