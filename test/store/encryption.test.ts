import { defaultPayloadConverter } from '@temporalio/common';
import fc from 'fast-check';
import { createCipher, isSealed, payloadCodec } from '../../src/store/encryption';

const oldKey = Buffer.alloc(32, 0xfb);
const newKey = Buffer.alloc(32, 2).toString('base64');
const cipher = createCipher([oldKey.toString('hex')]);
const secret = Buffer.from('a secret');

test('any bytes come back, and no envelope opens once a bit is flipped or its end is cut', () => {
  fc.assert(
    fc.property(fc.uint8Array(), fc.nat(), (bytes, seed) => {
      const sealed = cipher.seal(bytes);
      expect(isSealed(sealed)).toBe(true);
      expect([...cipher.open(sealed)]).toEqual([...bytes]);
      expect(() => cipher.open(sealed.subarray(0, seed % sealed.length))).toThrow(/envelope|altered/);
      sealed[seed % sealed.length] ^= 1 << (seed % 8);
      expect(() => cipher.open(sealed)).toThrow(/encrypted/);
    }),
    { seed: 1 },
  );
});

test('plain text is not taken for an envelope, and no two envelopes are alike', () => {
  expect([secret, Buffer.of()].map(isSealed)).toEqual([false, false]);
  expect(cipher.seal(secret)).not.toEqual(cipher.seal(secret));
});

test('after a rotation old values open, and new ones need the new key', () => {
  const rotated = createCipher([newKey, oldKey.toString('base64')]);
  expect(rotated.open(cipher.seal(secret))).toEqual(secret);
  expect(() => cipher.open(rotated.seal(secret))).toThrow(/key [\da-f]{16}, which is not in PERDURE_ENCRYPTION_KEYS/);
});

test('the codec hides a payload and reads a mix of encrypted and plain ones', async () => {
  const plain = defaultPayloadConverter.toPayload({ text: 'marker' });
  const [sealed] = await payloadCodec(cipher).encode([plain]);
  expect(Buffer.from(sealed.data!).includes('marker')).toBe(false);
  const decoded = await payloadCodec(cipher).decode([sealed, plain]);
  expect(decoded.map((each) => defaultPayloadConverter.fromPayload(each))).toEqual(Array(2).fill({ text: 'marker' }));
});

test('without a cipher the codec leaves payloads alone, and names the setting for an encrypted one', async () => {
  const plain = [defaultPayloadConverter.toPayload(1)];
  const codec = payloadCodec(undefined);
  expect(await codec.decode(await codec.encode(plain))).toBe(plain);
  await expect(codec.decode(await payloadCodec(cipher).encode(plain))).rejects.toThrow('PERDURE_ENCRYPTION_KEYS');
});
