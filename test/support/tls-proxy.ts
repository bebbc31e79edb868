import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import * as http2 from 'node:http2';
import type { AddressInfo } from 'node:net';
import { join } from 'node:path';

/** A proxy in front of a real server, which demands a client certificate and an API key. One self-signed pair serves both ends. */
export async function startTlsProxy(root: string, target: string, apiKey: string) {
  const [certificate, key] = [join(root, 'certificate.pem'), join(root, 'key.pem')];
  const request =
    'req -x509 -newkey rsa:2048 -nodes -days 2 -subj /CN=temporal.test -config /dev/null ' +
    '-addext subjectAltName=DNS:temporal.test -addext basicConstraints=CA:FALSE';
  execFileSync('openssl', [...request.split(' '), '-out', certificate, '-keyout', key], { stdio: 'pipe' });
  const upstream = http2.connect(`http://${target}`);
  const cert = readFileSync(certificate);
  const proxy = http2.createSecureServer({ cert, ca: cert, key: readFileSync(key), requestCert: true });
  const sessions: http2.Http2Session[] = [upstream];
  proxy.on('session', (session) => sessions.push(session));
  proxy.on('stream', (stream, headers) => {
    stream.on('error', () => undefined);
    if (headers.authorization !== `Bearer ${apiKey}`) {
      const refusal = {
        'content-type': 'application/grpc',
        'grpc-status': 16,
        'grpc-message': 'Request unauthorized.',
      };
      return stream.resume().on('end', () => stream.respond(refusal, { endStream: true }));
    }
    const forwarded = stream.pipe(upstream.request({ ...headers, ':scheme': 'http' }));
    stream.on('close', () => forwarded.close(http2.constants.NGHTTP2_CANCEL));
    let trailers = {};
    forwarded.on('error', () => stream.destroy());
    forwarded.on('trailers', (received) => (trailers = received));
    forwarded.on('response', (received, flags) => {
      if (stream.closed) return;
      if (flags & http2.constants.NGHTTP2_FLAG_END_STREAM) return stream.respond(received, { endStream: true });
      stream.respond(received, { waitForTrailers: true });
      forwarded.pipe(stream).on('wantTrailers', () => stream.sendTrailers(trailers));
    });
  });
  await once(proxy.listen(0, '127.0.0.1'), 'listening');
  return {
    address: `127.0.0.1:${(proxy.address() as AddressInfo).port}`,
    certificate,
    key,
    close() {
      proxy.close();
      for (const session of sessions) session.destroy();
    },
  };
}
