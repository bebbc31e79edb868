import { once } from 'node:events';
import { createServer, request, type RequestListener } from 'node:http';
import type { AddressInfo } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import { Agent, getGlobalDispatcher, setGlobalDispatcher } from 'undici';
import { caller, PROTOCOLS, useLoopback } from './harness';

const loopback = useLoopback();
let handle: RequestListener;
const gateway = createServer((incoming, outgoing) => handle(incoming, outgoing));
beforeAll(() => once(gateway.listen(0, '127.0.0.1'), 'listening'));
afterAll(() => gateway.close().closeAllConnections());

/** A caller whose requests all go to the gateway. */
function throughGateway(idleTimeoutMs: number) {
  const url = `http://127.0.0.1:${(gateway.address() as AddressInfo).port}`;
  const env = Object.entries(loopback.server.env).map(([name, value]) => [
    name,
    value.replace(loopback.server.url, url),
  ]);
  return caller({ env: { ...Object.fromEntries(env), PERDURE_STREAM_IDLE_TIMEOUT_MS: String(idleTimeoutMs) } });
}

/** Passes a request on to the loopback provider, after sending nothing but pings for a while. */
const pinging =
  (pings: number, headers = {}): RequestListener =>
  async (incoming, outgoing) => {
    outgoing.writeHead(200, { 'content-type': 'text/event-stream', ...headers });
    for (let count = 0; count < pings; count++) {
      outgoing.write(incoming.url!.endsWith('/messages') ? 'event: ping\ndata: {"type":"ping"}\n\n' : ': working\n\n');
      await sleep(100);
    }
    const options = { method: 'POST', headers: incoming.headers, agent: false };
    incoming.pipe(request(loopback.server.url + incoming.url, options, (answer) => answer.pipe(outgoing)));
  };

test('a model that thinks for longer than the idle timeout is waited for while its server pings', async () => {
  handle = pinging(25);
  const replies = await Promise.all(PROTOCOLS.map((provider) => throughGateway(1000).reply(provider)));
  expect(replies.map(({ stop }) => stop)).toEqual(['end', 'end', 'end']);
});

test("calls use the process's dispatcher, and outlast its limits on silence", async () => {
  // These limits stand in for the five minutes that Node's own dispatcher allows.
  const impatient = new Agent({ headersTimeout: 1, bodyTimeout: 1 });
  const connected = jest.fn();
  impatient.on('connect', connected);
  async function* slowly() {
    yield 'Hel';
    await sleep(1600);
    yield 'lo';
  }
  loopback.server.respond(() => ({ delayMs: 1600, text: slowly() }));
  const original = getGlobalDispatcher();
  setGlobalDispatcher(impatient);
  try {
    const replies = await Promise.all(PROTOCOLS.map((provider) => loopback.reply(provider)));
    for (const { parts } of replies) expect(parts.at(-1)).toMatchObject({ text: 'Hello' });
    expect(connected).toHaveBeenCalled();
  } finally {
    setGlobalDispatcher(original);
    await impatient.destroy();
  }
});

test.each(PROTOCOLS)(
  '%s reads a reply with a header outside ASCII, under a fractional idle timeout',
  async (provider) => {
    handle = pinging(0, { 'x-region': Buffer.from('東京').toString('latin1') });
    expect((await throughGateway(30_000.5).reply(provider)).stop).toBe('end');
  },
);

test.each(PROTOCOLS)('a redirect from %s is a config fault that names the variable', async (provider) => {
  handle = (_incoming, outgoing) => outgoing.writeHead(308, { location: '/moved' }).end();
  expect(await throughGateway(30_000).fault(provider)).toMatchObject({
    kind: 'config',
    message: expect.stringContaining(`${provider.toUpperCase()}_BASE_URL`),
  });
});
