import { createHash, randomBytes } from 'node:crypto';
import * as fs from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { PutObjectCommand } from '@aws-sdk/client-s3';
import { openStore, type Store } from '../../src/store';
import { startS3 } from '../support/s3';

const root = fs.mkdtempSync(join(tmpdir(), 'perdure-store-'));
let s3: Awaited<ReturnType<typeof startS3>>;

beforeAll(async () => {
  s3 = await startS3(root, 'blobs');
}, 600_000);

afterAll(async () => {
  await s3?.stop();
  fs.rmSync(root, { recursive: true });
});

async function listed(store: Store) {
  const entries = [];
  for await (const entry of store.list()) entries.push(entry);
  return entries;
}

let count = 0;

describe.each([
  {
    kind: 'file',
    locate: (name: string) => join(root, name),
    overwrite: (name: string, hash: string) =>
      fs.promises.writeFile(join(root, name, 'v1', hash.slice(0, 2), hash), 'other'),
  },
  {
    kind: 'S3',
    locate: (name: string) => `s3://blobs/${name}`,
    overwrite: (name: string, hash: string) =>
      s3.client.send(new PutObjectCommand({ Bucket: 'blobs', Key: `${name}/v1/${hash}`, Body: 'other' })),
  },
])('the $kind store', ({ locate, overwrite }) => {
  const bytes = Buffer.from('a value');
  let name: string;
  let store: Store;
  beforeEach(async () => {
    name = `my stores/é${count++}`;
    store = await openStore(locate(name));
  });
  afterEach(() => store.close());

  test.each([0, 1, 8_000_000])('returns %i bytes by their SHA-256, also when reopened by its URL', async (size) => {
    const value = randomBytes(size);
    const hash = await store.put(value);
    expect(hash).toBe(createHash('sha256').update(value).digest('hex'));
    const reopened = await openStore(store.url);
    expect(value.equals(await reopened.get(hash))).toBe(true);
    reopened.close();
  });

  test('never shows part of a value that several writers are putting', async () => {
    const value = randomBytes(500_000);
    const hash = await store.put(value);
    await Promise.all(Array.from({ length: 6 }, (_, index) => (index % 2 ? store.get(hash) : store.put(value))));
    expect(await listed(store)).toMatchObject([{ hash, bytes: value.length }]);
  });

  test('renews writtenAt when the same bytes are put again', async () => {
    await store.put(bytes);
    const [before] = await listed(store);
    await sleep(1100);
    await store.put(bytes);
    expect((await listed(store))[0].writtenAt.getTime()).toBeGreaterThan(before.writtenAt.getTime());
  });

  test('reports a damaged value, and a new put mends it', async () => {
    const hash = await store.put(bytes);
    await overwrite(name, hash);
    await expect(store.get(hash)).rejects.toMatchObject({ code: 'store', message: expect.stringContaining('damaged') });
    expect(bytes.equals(await store.get(await store.put(bytes)))).toBe(true);
  });

  test('deletes twice without complaint, then reports the value as missing', async () => {
    const hash = await store.put(bytes);
    await store.delete(hash);
    await store.delete(hash);
    await expect(store.get(hash)).rejects.toMatchObject({ code: 'store', message: expect.stringContaining('missing') });
    expect(await listed(store)).toEqual([]);
  });

  test('lists nothing of a store beside it or inside it', async () => {
    for (const suffix of ['-beside', '/v1/inside']) {
      const other = await openStore(locate(name + suffix));
      await other.put(bytes);
      other.close();
    }
    expect(await listed(store)).toEqual([]);
  });

  test('refuses a name that is not a hash', async () => {
    await expect(store.get('../notes')).rejects.toThrow('not the name of a stored value');
    await expect(store.delete('../notes')).rejects.toThrow('not the name of a stored value');
  });
});

test('a bucket that does not exist is named, not taken for an empty store', async () => {
  const store = await openStore('s3://absent');
  await expect(listed(store)).rejects.toThrow(/s3:\/\/absent.*bucket/);
  store.close();
});

test('an S3 store without the AWS SDK says what to install', async () => {
  jest.resetModules();
  jest.doMock('@aws-sdk/client-s3', () => {
    throw Object.assign(new Error('Cannot find module'), { code: 'MODULE_NOT_FOUND' });
  });
  await expect(openStore('s3://blobs')).rejects.toThrow('npm install @aws-sdk/client-s3');
});
