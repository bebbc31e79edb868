import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import * as fs from 'node:fs';
import * as http2 from 'node:http2';
import type { AddressInfo } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { Connection } from '@temporalio/client';
import { NativeConnection } from '@temporalio/worker';
import { resolveSettings } from '../../src/config/settings';
import { acquireServer, type EmbeddedServer } from '../../src/server';

const root = fs.mkdtempSync(join(tmpdir(), 'perdure-tls-'));
const [certificate, key] = [join(root, 'certificate.pem'), join(root, 'key.pem')];
let server: EmbeddedServer;
let upstream: http2.ClientHttp2Session;
let proxy: http2.Http2SecureServer;
let env: Record<string, string>;
const authorizations = new Set<string | undefined>();

// A proxy that demands a client certificate, in front of the real server. One self-signed pair serves both ends.
beforeAll(async () => {
  const request =
    'req -x509 -newkey rsa:2048 -nodes -days 2 -subj /CN=temporal.test -config /dev/null ' +
    '-addext subjectAltName=DNS:temporal.test -addext basicConstraints=CA:FALSE';
  execFileSync('openssl', [...request.split(' '), '-out', certificate, '-keyout', key], { stdio: 'pipe' });
  server = await acquireServer({ home: join(root, 'home') });
  upstream = http2.connect(`http://${server.address}`);
  const cert = fs.readFileSync(certificate);
  proxy = http2.createSecureServer({ cert, ca: cert, key: fs.readFileSync(key), requestCert: true });
  proxy.on('stream', (stream, headers) => {
    authorizations.add(headers.authorization);
    const forwarded = stream.pipe(upstream.request({ ...headers, ':scheme': 'http' }));
    let trailers = {};
    forwarded.on('trailers', (received) => (trailers = received));
    forwarded.on('response', (received) => {
      stream.respond(received, { waitForTrailers: true });
      forwarded.pipe(stream).on('wantTrailers', () => stream.sendTrailers(trailers));
    });
  });
  await once(proxy.listen(0, '127.0.0.1'), 'listening');
  env = {
    TEMPORAL_ADDRESS: `127.0.0.1:${(proxy.address() as AddressInfo).port}`,
    TEMPORAL_API_KEY: 'test-key',
    TEMPORAL_TLS_SERVER_NAME: 'temporal.test',
    TEMPORAL_TLS_SERVER_CA_CERT_PATH: certificate,
  };
}, 600_000);

afterAll(async () => {
  proxy?.close();
  upstream?.destroy();
  await server?.release();
  fs.rmSync(root, { recursive: true });
});

test.each([
  ['client', Connection],
  ['worker', NativeConnection],
])('a %s connects with an API key and mutual TLS, from files saved with a BOM and CRLF', async (_, kind) => {
  const saved = join(root, 'saved.pem');
  fs.writeFileSync(saved, `\ufeff${fs.readFileSync(certificate, 'utf8').replaceAll('\n', '\r\n')}`);
  const pair = { TEMPORAL_TLS_CLIENT_CERT_PATH: saved, TEMPORAL_TLS_CLIENT_KEY_DATA: fs.readFileSync(key, 'utf8') };
  const { address, apiKey, tls, namespace } = resolveSettings({}, { ...env, ...pair });
  authorizations.clear();
  const connection = await kind.connect({ address, apiKey, tls });
  const { namespaceInfo } = await connection.workflowService.describeNamespace({ namespace });
  await connection.close();
  expect(namespaceInfo?.name).toBe('default');
  expect([...authorizations]).toEqual(['Bearer test-key']);
});

test('the same settings without the client certificate are turned away', async () => {
  const { address, apiKey, tls } = resolveSettings({}, env);
  const connection = Connection.lazy({ address, apiKey, tls, connectTimeout: 500, interceptors: [] });
  await expect(connection.ensureConnected()).rejects.toThrow(/connect/i);
  await connection.close();
});
