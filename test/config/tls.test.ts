import * as fs from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { Connection } from '@temporalio/client';
import { NativeConnection } from '@temporalio/worker';
import { resolveSettings } from '../../src/config/settings';
import { acquireServer, type EmbeddedServer } from '../../src/server';
import { startTlsProxy } from '../support/tls-proxy';

const root = fs.mkdtempSync(join(tmpdir(), 'perdure-tls-'));
let server: EmbeddedServer;
let proxy: Awaited<ReturnType<typeof startTlsProxy>>;
let env: Record<string, string>;

beforeAll(async () => {
  server = await acquireServer({ home: join(root, 'home') });
  proxy = await startTlsProxy(root, server.address, 'test-key');
  env = {
    TEMPORAL_ADDRESS: proxy.address,
    TEMPORAL_API_KEY: 'test-key',
    TEMPORAL_TLS_SERVER_NAME: 'temporal.test',
    TEMPORAL_TLS_SERVER_CA_CERT_PATH: proxy.certificate,
  };
}, 600_000);

afterAll(async () => {
  proxy?.close();
  await server?.release();
  fs.rmSync(root, { recursive: true });
});

test.each([
  ['client', Connection],
  ['worker', NativeConnection],
])('a %s connects with an API key and mutual TLS, from files saved with a BOM and CRLF', async (_, kind) => {
  const saved = join(root, 'saved.pem');
  fs.writeFileSync(saved, `\ufeff${fs.readFileSync(proxy.certificate, 'utf8').replaceAll('\n', '\r\n')}`);
  const pair = {
    TEMPORAL_TLS_CLIENT_CERT_PATH: saved,
    TEMPORAL_TLS_CLIENT_KEY_DATA: fs.readFileSync(proxy.key, 'utf8'),
  };
  const { address, apiKey, tls, namespace } = resolveSettings({}, { ...env, ...pair });
  const connection = await kind.connect({ address, apiKey, tls });
  const { namespaceInfo } = await connection.workflowService.describeNamespace({ namespace });
  await connection.close();
  expect(namespaceInfo?.name).toBe('default');
});

test('the same settings without the client certificate are turned away', async () => {
  const { address, apiKey, tls } = resolveSettings({}, env);
  const connection = Connection.lazy({ address, apiKey, tls, connectTimeout: 500, interceptors: [] });
  await expect(connection.ensureConnected()).rejects.toThrow(/connect/i);
  await connection.close();
});
