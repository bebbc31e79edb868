import { setTimeout as sleep } from 'node:timers/promises';
import { createMcpPool } from '../../src/activities/mcp/pool';
import { mcp, type McpServer } from '../../src/agent/mcp';
import { everythingStdio, startEverythingHttp } from '../support/mcp-servers';

const { signal } = new AbortController();
const SLOW = 'trigger-long-running-operation';

async function overStdio() {
  const { options, ...controls } = everythingStdio();
  return { ...controls, server: mcp(options), restart: controls.kill, revive: async () => {} };
}
async function overHttp() {
  const { url, ...controls } = await startEverythingHttp();
  return { ...controls, server: mcp({ name: 'everything', url }), revive: controls.restart };
}

describe.each([
  ['stdio', overStdio],
  ['HTTP', overHttp],
])('the reference server over %s', (_, start) => {
  const pool = createMcpPool();
  let running: Awaited<ReturnType<typeof start>>;
  let server: McpServer;
  const call = (name: string, input: any = {}, until = signal) => pool.call(server, name, input, until);
  const echo = (message: string) => call('echo', { message });

  beforeAll(async () => {
    running = await start();
    server = running.server;
  });
  afterAll(async () => {
    await pool.close();
    await running.close();
  });

  test('lists the allowed tools with their schemas and effects', async () => {
    expect(await pool.list({ ...server, allow: ['echo', 'toggle-simulated-logging'] }, signal)).toMatchObject([
      { name: 'echo', effect: 'read', input: { type: 'object', required: ['message'] } },
      { name: 'toggle-simulated-logging', effect: 'once', input: { type: 'object', properties: {} } },
    ]);
  });

  test('gives text, structured results, images and links', async () => {
    expect(await echo('héllo')).toEqual({
      status: 'done',
      output: 'Echo: héllo',
      content: [{ type: 'text', text: 'Echo: héllo' }],
      isError: false,
    });
    expect(await call('get-structured-content', { location: 'Chicago' })).toMatchObject({
      output: { temperature: expect.any(Number) },
      isError: false,
    });
    expect(await call('get-tiny-image')).toMatchObject({
      output: expect.arrayContaining([expect.objectContaining({ type: 'image', mimeType: 'image/png' })]),
      content: expect.arrayContaining([
        { type: 'image', mediaType: 'image/png', data: expect.stringMatching(/^iVBOR/) },
      ]),
    });
    expect(await call('get-resource-links', { count: 1 })).toMatchObject({
      content: [{ type: 'text' }, { type: 'text', text: expect.stringContaining('demo://') }],
    });
  });

  test('says which argument is wrong', async () => {
    expect(await call('get-sum', { a: 1, b: 'two' })).toEqual({
      status: 'invalid',
      message: expect.stringContaining('b must be number'),
    });
  });

  test('an aborted call is lost, and its neighbour is unharmed', async () => {
    const controller = new AbortController();
    const outcomes = Promise.all([
      call(SLOW, { duration: 600, steps: 1 }, controller.signal),
      call(SLOW, { duration: 0.5, steps: 1 }),
    ]);
    await echo('sent after both');
    controller.abort();
    expect(await outcomes).toMatchObject([{ status: 'lost' }, { status: 'done', isError: false }]);
  });

  test('a call is lost when the server is killed under it, and the next one works', async () => {
    const outcome = call(SLOW, { duration: 600, steps: 1 });
    await call(SLOW, { duration: 0.2, steps: 1 });
    await running.kill();
    expect(await outcome).toMatchObject({ status: 'lost' });
    await running.revive();
    expect(await echo('again')).toMatchObject({ output: 'Echo: again' });
  });

  test('a call is lost when the server is replaced under it', async () => {
    const outcome = call(SLOW, { duration: 600, steps: 1 });
    await call(SLOW, { duration: 0.2, steps: 1 });
    await running.restart();
    expect(await outcome).toMatchObject({ status: 'lost' });
  });

  test('calls made together after an idle restart all succeed', async () => {
    await echo('before');
    await running.restart();
    const messages = ['a', 'b', 'c', 'd'];
    expect(await Promise.all(messages.map(echo))).toMatchObject(messages.map((text) => ({ output: `Echo: ${text}` })));
  });
});

test('a call to an HTTP server that has gone is not started', async () => {
  const pool = createMcpPool();
  const { server, kill } = await overHttp();
  await pool.list(server, signal).finally(kill);
  await sleep(50);
  const outcome = await pool.call(server, 'echo', { message: 'x' }, signal);
  await pool.close();
  expect(outcome).toEqual({ status: 'not_started', message: expect.stringContaining('ECONNREFUSED') });
});
