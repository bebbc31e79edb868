import { once } from 'node:events';
import express from 'express';
import { connect } from 'perdure';
import { listen, toNodeHandler } from 'perdure/http';
import { backendOf } from '../../src/client/app';
import { routeTable } from '../../src/http/routes';
import * as schemas from '../../src/http/schemas';
import { eventually, latch, sleep, textFrom } from '../support/harness';
import { eventsOf, framesOf, MARKUP, MASTER, refunds, refused, useSite } from './site';

const site = useSite();
const headers = { authorization: 'Bearer user-ann' };

afterEach(() => jest.restoreAllMocks());

test('definitions come with their input schemas and nodes', async () => {
  const { body } = await site.get('/definitions');
  expect(body.map(({ name }: any) => name)).toEqual(['support', 'frugal', 'echo', 'review', 'parcel']);
  expect(body[0]).toMatchObject({ kind: 'agent', description: 'Helps.' });
  expect(body[2]).toMatchObject({ input: { required: ['n'] }, nodes: [{ type: 'output' }] });
});

test('a run waits for an approval, takes edited arguments, and then has its result', async () => {
  const id = await site.start('support', 'refund');
  const item = await site.pending(id);
  const waiting = (await site.get(`/runs/${id}`)).body;
  expect(schemas.runStatus.parse(waiting)).toMatchObject({ status: 'waiting', pending: [{ toolName: 'refund' }] });
  expect(waiting).not.toHaveProperty('result');

  const decide = (action: string, body?: object) => site.post(`/runs/${id}/pending/${item.id}/${action}`, body);
  expect(await decide('approve', { input: { order: 'x' } })).toEqual(refused(400, 'invalid_input', 'order'));
  expect((await decide('approve', { input: { order: 8 } })).status).toBe(200);
  expect(await decide('reject')).toEqual(refused(409, 'conflict', 'already approved by ann'));
  await site.app.get(id).result();
  const ended = schemas.runStatus.parse((await site.get(`/runs/${id}`)).body);
  expect(ended).toMatchObject({ status: 'completed', result: { output: 'Done: {"refunded":8}' } });
  expect(refunds).toEqual([8]);
});

test('answers, signals, steering messages and cancels reach their runs', async () => {
  const [asked, waiting, steered, dropped] = await Promise.all([
    site.start('review'),
    site.start('parcel'),
    site.start('support', 'refund'),
    site.start('parcel'),
  ]);
  await site.post(`/runs/${asked}/pending/${(await site.pending(asked)).id}/answer`, { value: { ok: true } });
  await site.post(`/runs/${waiting}/signal`, { event: 'arrived', payload: 3 });
  const item = await site.pending(steered);
  await site.post(`/runs/${steered}/send`, { message: 'Never mind' });
  await site.post(`/runs/${steered}/pending/${item.id}/reject`, { reason: 'No.' });
  await site.post(`/runs/${dropped}/cancel`);
  expect(await Promise.all([asked, waiting, steered, dropped].map((id) => site.app.get(id).result()))).toMatchObject([
    { output: { ok: true } },
    { output: 3 },
    { output: 'You said: Never mind' },
    { status: 'cancelled' },
  ]);
});

test.each([
  [{ name: 'echo', input: { n: 'one' } }, 'n: .*expected number'],
  [{ name: 'support', input: ' ' }, 'input is empty'],
  [{ name: 'support', input: 'Hi', timeout: 'soon' }, 'timeout must be'],
  [{ name: 'support', input: 'Hi', budget: { tokens: -1 } }, 'budget.tokens'],
  [{ input: 'Hi' }, 'name'],
])('the request %j is refused, and says why', async (body, message) => {
  expect(await site.post('/runs', body)).toEqual(refused(400, 'invalid_input', message));
});

test('a body with a byte order mark reads like any other', async () => {
  const { body } = await site.post('/runs', '\ufeff{"name":"echo",\r\n"input":{"n":4},"wait":true}\r\n');
  expect(schemas.started.parse(body).result!.output).toMatchObject({ n: 4 });
});

test('a body that is not UTF-8 is refused', async () => {
  const body = Buffer.from('{"name":"review","input":"José"}', 'latin1');
  const response = await fetch(`${site.server.url}/api/runs`, { method: 'POST', headers, body });
  expect({ status: response.status, body: await response.json() }).toEqual(refused(400, 'invalid_input', 'utf-8'));
});

test('a body of unstated length is refused when it is over the limit', async () => {
  const body = ReadableStream.from(Array.from({ length: 80 }, () => Buffer.alloc(65_536, ' ')));
  const response = await fetch(`${site.server.url}/api/runs`, { method: 'POST', headers, body, duplex: 'half' });
  expect({ status: response.status, body: await response.json() }).toEqual(refused(413, 'too_large'));
});

test('pages list each run once, and the last has no next', async () => {
  const sent = { token: 'user-pager' };
  const ids = await Promise.all([1, 2, 3, 4].map((n) => site.start('echo', { n }, sent)));
  await eventually(async () => (await site.get('/runs?status=completed', sent)).body.runs.length === 4);
  const first = (await site.get('/runs?name=echo&limit=2', sent)).body;
  const second = (await site.get(`/runs?name=echo&limit=2&after=${first.next}`, sent)).body;
  expect([...first.runs, ...second.runs].map(({ id }): string => id).sort()).toEqual(ids.sort());
  expect(second.next).toBeNull();
  for (const query of ['limit=0', 'limit=many', 'status=done', 'after=nonsense'])
    expect(await site.get(`/runs?${query}`)).toEqual(refused(400, 'invalid_input', query.split('=')[0]));
});

test('a stream that is cut in mid-sentence resumes with no gap and no repeat', async () => {
  const gate = latch();
  async function* text() {
    yield 'One, ';
    await gate.opened;
    yield 'two.';
  }
  site.provider.respond(() => ({ text: text() }));
  const path = `/runs/${await site.start('support', 'Count')}/events`;
  const seen = [];
  for await (const { id, event } of framesOf(await site.fetch('GET', path))) {
    expect(id).toBe(event.cursor);
    seen.push(event);
    if (event.type === 'text') break;
  }
  gate.open();
  const { cursor } = seen.at(-1);
  for (const rest of [
    await eventsOf(await site.fetch('GET', path, { headers: { 'last-event-id': cursor } })),
    await eventsOf(await site.fetch('GET', `${path}?after=${cursor}`)),
  ]) {
    expect([textFrom(seen), textFrom(rest), rest.at(-1).type]).toEqual(['One, ', 'two.', 'end']);
  }
  expect(await site.get(`${path}?after=nonsense`)).toEqual(refused(400, 'invalid_input', 'cursor'));
});

test('markup, escapes and line ends in a tool result stay text', async () => {
  const response = await site.fetch('GET', `/runs/${await site.start('support', 'look')}/events`);
  expect(response.headers.get('x-content-type-options')).toBe('nosniff');
  expect(await response.clone().text()).not.toContain('\u001b');
  expect((await eventsOf(response)).find(({ type }) => type === 'tool_result').output).toBe(MARKUP);
});

test('a client that leaves a stream or a wait leaves no poll of Temporal behind', async () => {
  const id = await site.start('review');
  await site.pending(id);
  const app = await connect(site.queue);
  const server = await listen(site.handler({ app }), { port: 0 });
  const service = backendOf(app).client.workflowService as any;
  const poll = service.getWorkflowExecutionHistory.bind(service);
  let open = 0;
  jest.spyOn(service, 'getWorkflowExecutionHistory').mockImplementation((request) => {
    open++;
    return poll(request).finally(() => open--);
  });
  const leave = new AbortController();
  const sent = { headers, signal: leave.signal };
  await fetch(`${server.url}/api/runs/${id}/events`, { ...sent, method: 'HEAD' });
  const stream = await fetch(`${server.url}/api/runs/${id}/events`, sent);
  const body = '{"name":"parcel","wait":true}';
  const waited = fetch(`${server.url}/api/runs`, { ...sent, method: 'POST', body }).catch(() => 'left');
  await eventually(async () => open === 2 && (await sleep(200), open === 2));
  leave.abort();
  expect([stream.status, await waited]).toEqual([200, 'left']);
  await eventually(() => open === 0, 5000);
  await server.close();
  await app.close();
});

test('events are read no faster than the client takes them, and a quiet stream is kept alive', async () => {
  const id = await site.start('review');
  await site.pending(id);
  let produced = 0;
  const handle = site.app.get(id);
  jest.spyOn(site.app, 'get').mockReturnValue({
    ...handle,
    async *events(options) {
      for await (const event of handle.events(options)) yield (produced++, event);
    },
  });
  const timers = jest.spyOn(global, 'setInterval');
  const response = await site.handler()(new Request(`http://localhost/api/runs/${id}/events`, { headers }));
  await eventually(() => produced > 0);
  await sleep(200);
  expect(produced).toBe(1);

  const reader = response.body!.getReader();
  const read = async () => Buffer.from((await reader.read()).value!).toString();
  while (!(await read()).includes('"approval"'));
  timers.mock.calls.find(([, delay]) => delay === 15_000)![0]();
  expect(await read()).toBe(': keep-alive\n\n');
  await reader.cancel();
});

test('a thread remembers, answers a repeated key once, and takes nothing after it is closed', async () => {
  const path = `/threads/support/${encodeURIComponent("a/b 'ü'")}`;
  const send = (input: string, key: string) =>
    site.post(`${path}/messages`, { input, wait: true }, { headers: { 'idempotency-key': key } });
  expect(await send('One', 'a')).toEqual(await send('One', 'a'));
  await send('Two', 'b');
  expect(await send('Three', 'b')).toEqual(refused(409, 'conflict', 'Idempotency-Key'));
  const texts = (await site.get(`${path}/messages`)).body.map(({ text }: any) => text);
  expect(texts).toEqual(['One', 'You said: One', 'Two', 'You said: Two']);
  await site.post(`${path}/close`);
  expect(await send('Four', 'c')).toEqual(refused(409, 'conflict', 'closed'));
  expect(await site.get('/threads/echo/a/messages')).toEqual(refused(400, 'invalid_input', 'is a workflow'));
});

test('the OpenAPI document has every route, with the schemas that check requests', async () => {
  const { body } = await site.get('/openapi.json');
  const operations = Object.values(body.paths).flatMap((path: any) => Object.values(path)) as any[];
  const names = routeTable({ operator: false, basePath: '' }).map(({ name }) => name);
  expect(operations.map(({ operationId }): string => operationId).sort()).toEqual(names.sort());
  expect(body.paths['/runs'].post.requestBody.content['application/json'].schema.required).toEqual(['name']);
  expect(body.components.schemas['echo.input'].required).toEqual(['n']);
});

test("a server's fault is logged, and the caller learns nothing of it", async () => {
  const handler = site.handler({ context: () => Promise.reject(new Error('db password rejected')) });
  const response = await handler(
    new Request('http://localhost/api/runs', { method: 'POST', headers, body: '{"name":"review"}' }),
  );
  expect([response.status, await response.text()]).toEqual([500, expect.not.stringContaining('password')]);
  expect(site.warnings.splice(0)).toEqual([expect.stringContaining('db password rejected')]);
});

test('a port that is taken is named in the error', async () => {
  await expect(listen(site.handler(), { port: site.server.port })).rejects.toThrow(`port ${site.server.port}`);
});

test.each([
  ['at the root', '/', false],
  ['under a path, behind express.json()', '/agents', true],
])('the handler mounts in Express %s', async (_title, mount, parses) => {
  const web = express();
  if (parses) web.use(express.json());
  web.use(mount, toNodeHandler(site.handler({ basePath: '/agents/v1' })));
  web.get('/agents/about', (_request: unknown, response: any) => response.send('About'));
  const server = web.listen(0, '127.0.0.1');
  await once(server, 'listening');
  const url = `http://127.0.0.1:${server.address().port}/agents`;
  const sent = { headers: { authorization: `Bearer ${MASTER}`, 'content-type': 'application/json' } };
  try {
    const body = JSON.stringify({ name: 'support', input: 'Grüße' });
    const { id } = (await (await fetch(`${url}/v1/runs`, { ...sent, method: 'POST', body })).json()) as any;
    expect(textFrom(await eventsOf(await fetch(`${url}/v1/runs/${id}/events`, sent)))).toBe('You said: Grüße');
    expect((await fetch(`${url}/v1/runs/${id}/cancel`, { ...sent, method: 'POST' })).status).toBe(200);
    expect((await fetch(`${url}/v1/runs`)).status).toBe(401);
    expect(await (await fetch(`${url}/about`)).text()).toBe('About');
  } finally {
    server.close().closeAllConnections();
  }
});
