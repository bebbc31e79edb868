import { once } from 'node:events';
import * as fs from 'node:fs';
import { type AddressInfo, createServer, type Socket } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { agent, workflow } from 'perdure';
import { z } from 'zod';
import { backendOf } from '../../src/client/app';
import { freePort } from '../../src/server/ports';
import { eventually, pendingOf, useHarness } from '../support/harness';
import { startTlsProxy } from '../support/tls-proxy';
import { freshNamespace } from './namespace';

const harness = useHarness();
const greeter = agent({ name: 'greeter', model: 'openai:gpt-5.6-luna' });
const root = fs.mkdtempSync(join(tmpdir(), 'perdure-connecting-'));
afterAll(() => fs.rmSync(root, { recursive: true }));

type Options = Parameters<typeof harness.connect>[0];
const WAYS = [
  ['launch', (options: Options) => harness.serve([greeter], options)],
  ['connect', async (options: Options) => (await harness.connect(options)).run(greeter, 'Hi')],
] as const;

describe('behind an API key and mutual TLS', () => {
  let proxy: Awaited<ReturnType<typeof startTlsProxy>>;
  let variables: Record<string, string>;
  beforeAll(async () => {
    proxy = await startTlsProxy(root, process.env.TEST_TEMPORAL_ADDRESS!, 'right-key');
    variables = {
      TEMPORAL_ADDRESS: proxy.address,
      TEMPORAL_API_KEY: 'right-key',
      TEMPORAL_TLS_SERVER_NAME: 'temporal.test',
      TEMPORAL_TLS_SERVER_CA_CERT_PATH: proxy.certificate,
      TEMPORAL_TLS_CLIENT_CERT_PATH: proxy.certificate,
      TEMPORAL_TLS_CLIENT_KEY_PATH: proxy.key,
    };
    Object.assign(process.env, variables);
  });
  afterAll(() => {
    for (const name of Object.keys(variables)) delete process.env[name];
    proxy.close();
  });

  test('a worker and a client run an agent, by variables alone', async () => {
    harness.provider.respond(() => 'Hello');
    await harness.serve([greeter], { address: undefined });
    const client = await harness.connect({ address: undefined });

    expect(client.temporal.address).toBe(proxy.address);
    expect(await client.run(greeter, 'Hi')).toMatchObject({ output: 'Hello' });
  });

  test.each(WAYS)('%s with a wrong key names the setting and not the key', async (_, open) => {
    const error = await open({ address: undefined, apiKey: 'wrong-key' }).catch((thrown) => thrown);
    expect(`${error.code}: ${error.message}`).toMatch(/^unreachable: .*TEMPORAL_API_KEY/);
    expect(error.message).not.toContain('wrong-key');
  });

  test('launch without the client certificate is turned away', async () => {
    const tls = { serverNameOverride: 'temporal.test', serverRootCACertificate: fs.readFileSync(proxy.certificate) };
    await expect(harness.serve([greeter], { address: undefined, tls })).rejects.toMatchObject({ code: 'unreachable' });
  });
});

test('launch on an address where nothing listens is unreachable', async () => {
  const address = `127.0.0.1:${await freePort()}`;
  await expect(harness.serve([greeter], { address })).rejects.toMatchObject({
    code: 'unreachable',
    message: expect.stringContaining(address),
  });
}, 10_000);

test('launch gives up on a port that accepts and says nothing', async () => {
  const sockets: Socket[] = [];
  const silent = createServer((socket) => void sockets.push(socket));
  await once(silent.listen(0, '127.0.0.1'), 'listening');
  const address = `127.0.0.1:${(silent.address() as AddressInfo).port}`;
  try {
    await expect(harness.serve([greeter], { address })).rejects.toMatchObject({
      code: 'unreachable',
      message: expect.stringContaining('No answer came'),
    });
  } finally {
    silent.close();
    for (const socket of sockets) socket.destroy();
  }
});

test.each(WAYS)('%s with a wrong namespace names the setting', async (_, open) => {
  await expect(open({ namespace: 'absent' })).rejects.toMatchObject({
    code: 'invalid_config',
    message: expect.stringMatching(/no namespace "absent".*TEMPORAL_NAMESPACE/),
  });
});

test('a server without the search attribute still lists runs and what they wait for', async () => {
  const review = workflow({ name: 'review' }).human('ask', { prompt: 'Well?', answer: z.boolean() });
  const app = await harness.serve([review], { namespace: await freshNamespace() });
  expect(await backendOf(app).searchable()).toBe(false);
  const [done, waiting] = await Promise.all(['done', 'waiting'].map((id) => app.start(review, null, { id })));
  await done.answer((await pendingOf(done))[0].id, true);
  await done.result();
  await pendingOf(waiting);

  const listed = async (status: 'waiting' | 'completed' | 'failed') =>
    (await app.list({ status })).map(({ id }) => id).join();
  await eventually(async () => (await listed('completed')) === 'done' && (await listed('waiting')) === 'waiting');
  expect(await listed('failed')).toBe('');
  expect(await app.pending()).toMatchObject([{ runId: 'waiting', prompt: 'Well?' }]);
});
