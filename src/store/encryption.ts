import { createCipheriv, createDecipheriv, createHash, randomBytes } from 'node:crypto';
import type { Payload, PayloadCodec } from '@temporalio/common';
import { PerdureError } from '../agent/errors';

/** Authenticated encryption under a set of keys. */
export interface Cipher {
  /** Encrypts with the first key. The same bytes give a different envelope each time. */
  seal(bytes: Uint8Array): Uint8Array;
  /** Decrypts with whichever key sealed the envelope. Throws if that key is absent or the bytes were altered. */
  open(bytes: Uint8Array): Uint8Array;
}

// An envelope is: magic (4 bytes), version (1), key id (8), nonce (12), ciphertext, tag (16).
// No UTF-8 text begins with 0xff, so a plain JSON value is never taken for one.
const MAGIC = Buffer.from([0xff, 0x50, 0x44, 0x45]);
const VERSION = 1;
const KEY_ID_START = 5;
const NONCE_START = 13;
const HEADER_LENGTH = 25;
const TAG_LENGTH = 16;
const ALGORITHM = 'aes-256-gcm';
const ENCODING = 'binary/perdure-encrypted';

/** Decodes keys. An error gives a bad key's position, never its text. */
export function parseKeys(keys: string[], source = 'PERDURE_ENCRYPTION_KEYS'): Buffer[] {
  return keys.map((key, index) => {
    const text = key.trim();
    if (/^[\da-f]{64}$/i.test(text)) return Buffer.from(text, 'hex');
    if (/^[\w+/-]{43}=?$/.test(text)) return Buffer.from(text, 'base64');
    throw new PerdureError(
      'invalid_config',
      `Key ${index + 1} of ${source} is not 32 bytes in base64 or hex. Make one with: openssl rand -base64 32`,
    );
  });
}

/** Whether the bytes are an envelope made by `Cipher.seal`. */
export function isSealed(bytes: Uint8Array): boolean {
  return MAGIC.equals(bytes.subarray(0, MAGIC.length));
}

/** AES-256-GCM. The first key encrypts and all decrypt, so a key is rotated by putting the new one in front. */
export function createCipher(keys: string[]): Cipher {
  const keysById = new Map(parseKeys(keys).map((key) => [idOf(key), key]));
  const [current] = keysById;
  if (!current) throw new PerdureError('invalid_config', 'Encryption needs a key in PERDURE_ENCRYPTION_KEYS.');
  const [currentId, currentKey] = current;
  const prefix = Buffer.concat([MAGIC, Buffer.of(VERSION), Buffer.from(currentId, 'hex')]);

  return {
    seal(bytes) {
      const nonce = randomBytes(HEADER_LENGTH - NONCE_START);
      const header = Buffer.concat([prefix, nonce]);
      const cipher = createCipheriv(ALGORITHM, currentKey, nonce).setAAD(header);
      return Buffer.concat([header, cipher.update(bytes), cipher.final(), cipher.getAuthTag()]);
    },
    open(bytes) {
      if (!isSealed(bytes) || bytes.length < HEADER_LENGTH + TAG_LENGTH)
        throw new PerdureError('store', 'The value is not a whole encrypted envelope.');
      const version = bytes[MAGIC.length];
      if (version !== VERSION)
        throw new PerdureError('store', `The value is encrypted in format ${version}, which needs a newer Perdure.`);
      const id = Buffer.from(bytes.subarray(KEY_ID_START, NONCE_START)).toString('hex');
      const key = keysById.get(id);
      if (!key)
        throw new PerdureError(
          'invalid_config',
          `The value was encrypted with key ${id}, which is not in PERDURE_ENCRYPTION_KEYS (it has ${[...keysById.keys()].join(', ')}).`,
        );
      const decipher = createDecipheriv(ALGORITHM, key, bytes.subarray(NONCE_START, HEADER_LENGTH))
        .setAAD(bytes.subarray(0, HEADER_LENGTH))
        .setAuthTag(bytes.subarray(-TAG_LENGTH));
      try {
        return Buffer.concat([decipher.update(bytes.subarray(HEADER_LENGTH, -TAG_LENGTH)), decipher.final()]);
      } catch (cause) {
        throw new PerdureError('store', 'The encrypted value was altered or damaged.', { cause });
      }
    },
  };
}

/** Encrypts Temporal's payloads, metadata included. Plain ones still read, so encryption can be turned on at any time. */
export function payloadCodec(cipher: Cipher | undefined): PayloadCodec {
  return {
    async encode(payloads) {
      if (!cipher) return payloads;
      const format = await payloadFormat();
      return payloads.map((payload) => ({
        metadata: { encoding: Buffer.from(ENCODING) },
        data: cipher.seal(format.encode(payload).finish()),
      }));
    },
    async decode(payloads) {
      if (!payloads.some(isEncrypted)) return payloads;
      if (!cipher)
        throw new PerdureError('invalid_config', 'This run is encrypted. Set PERDURE_ENCRYPTION_KEYS to read it.');
      const format = await payloadFormat();
      return payloads.map((payload) =>
        isEncrypted(payload) ? format.decode(cipher.open(payload.data ?? new Uint8Array())) : payload,
      );
    },
  };
}

function idOf(key: Buffer): string {
  return createHash('sha256').update('perdure key id').update(key).digest().toString('hex', 0, 8);
}

function isEncrypted(payload: Payload): boolean {
  return Buffer.from(payload.metadata?.encoding ?? []).toString() === ENCODING;
}

async function payloadFormat(): Promise<typeof import('@temporalio/proto').temporal.api.common.v1.Payload> {
  return (await import('@temporalio/proto')).temporal.api.common.v1.Payload;
}
