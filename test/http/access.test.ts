import { request as httpRequest } from 'node:http';
import { createHandler } from 'perdure/http';
import { routeTable } from '../../src/http/routes';
import { eventually } from '../support/harness';
import { echo, eventsOf, hidden, MASTER, refunds, refused, useSite } from './site';

const site = useSite({ operator: true, allowedOrigins: ['https://app.example'], maxBodyBytes: 300_000 });
const routes = routeTable({ operator: true, basePath: '/api' });
const bob = { token: 'user-bob' };
const master = { token: MASTER };
const local = (path: string, token: string, init: RequestInit = {}) =>
  new Request(`http://localhost${path}`, { headers: { authorization: `Bearer ${token}` }, ...init });

describe('every route', () => {
  const ann = { id: '', item: '', agent: 'support', thread: 'shared' };
  const pathOf = (path: string) =>
    path.replace(/:(\w+)/g, (_match, key: keyof typeof ann) => encodeURIComponent(ann[key]));
  const bodyOf = (name: string) => {
    const approval = { type: 'tool-refund', state: 'approval-responded', approval: { id: ann.item, approved: true } };
    return {
      startRun: { name: 'echo', input: { n: 1 } },
      steerRun: { message: 'Stop.' },
      signalRun: { event: 'arrived' },
      answer: { value: 1 },
      forkRun: { at: 1 },
      sendMessage: { input: 'Hello', wait: true },
      chat: { id: ann.thread, messages: [{ id: ann.id, role: 'assistant', parts: [approval] }] },
    }[name];
  };
  beforeAll(async () => {
    await site.post('/threads/support/shared/messages', { input: 'A secret', wait: true });
    ann.id = (await site.post('/threads/support/shared/messages', { input: 'refund' })).body.id;
    ann.item = (await site.pending(encodeURIComponent(ann.id))).id;
    await eventually(async () => (await site.get('/pending')).body.length > 0);
  });

  test.each(routes)(
    '$method $path refuses a missing or wrong token, and gives another owner nothing',
    async (route) => {
      const [method, path, body] = [route.method.toUpperCase(), pathOf(route.path), bodyOf(route.name)];
      for (const token of [null, 'wrong', `${MASTER}x`, MASTER.slice(0, -1)])
        expect(await site.call(method, path, { token, body })).toEqual(refused(401, 'unauthorized'));

      const response = await site.fetch(method, path, { ...bob, body });
      const text = await response.text();
      const namesRun = route.path.includes(':id') || route.name === 'chat';
      expect(response.status).toBe(namesRun ? 404 : route.name === 'resumeChat' ? 204 : 200);
      for (const hers of [ann.id, ann.item, 'A secret']) expect(text).not.toContain(hers);
      expect((await site.app.get(ann.id).pending()).map(({ id }) => id)).toEqual([ann.item]);
      expect(refunds).toEqual([]);
    },
  );

  test.each(routes.filter(({ body }) => body))('$path refuses malformed and oversized bodies', async (route) => {
    const send = (body: string) => site.post(pathOf(route.path), body, master);
    expect(await send('{"name":')).toEqual(refused(400, 'invalid_input', 'cannot be read as JSON'));
    expect(await send('[]')).toEqual(refused(400, 'invalid_input', 'expected object'));
    expect(await send('['.repeat(100_000) + ']'.repeat(100_000))).toEqual(refused(400, 'invalid_input'));
    expect(await send(JSON.stringify({ input: 'x'.repeat(300_000) }))).toEqual(refused(413, 'too_large', '300000'));
  });

  test("leaves the owner's thread open, though another has closed one of the same id", async () => {
    await site.post(pathOf('/runs/:id/pending/:item/reject'));
    const { body } = await site.post('/threads/support/shared/messages', { input: 'Still there?', wait: true });
    expect(body.result.output).toBe('You said: Still there?');
  });
});

test("another owner's run and a run that never was get the same answer", async () => {
  const id = await site.start('echo', { n: 1 });
  expect(await site.get(`/runs/${id}`, bob)).toEqual(await site.get('/runs/never', bob));
  expect((await site.get(`/runs/${id}`, master)).body.metadata).toEqual({ owner: 'ann' });
  expect(await site.get(`/runs/${await site.start('echo', { n: 1 }, master)}`)).toEqual(refused(404, 'not_found'));
});

test('an idempotency key gives each owner a run of their own, once', async () => {
  const headers = { 'idempotency-key': 'order-7' };
  const ids = await Promise.all([1, 2, 3].map(() => site.start('echo', { n: 1 }, { headers })));
  expect(new Set(ids).size).toBe(1);
  expect(await site.start('echo', { n: 2 }, { ...bob, headers })).not.toBe(ids[0]);
  expect(await site.post('/runs', { name: 'echo', input: { n: 2 } }, { headers })).toEqual(refused(409, 'conflict'));
  expect(await site.post('/runs', { name: 'review' }, { headers })).toEqual(refused(409, 'conflict'));
});

test('an unexposed definition cannot be started, and its runs are out of reach even for their owner', async () => {
  const run = await site.app.start(hidden, 'refund', { metadata: { owner: 'cy' } });
  await eventually(async () => (await site.app.pending({ metadata: { owner: 'cy' } })).length > 0);
  for (const sent of [{ token: 'user-cy' }, master]) {
    expect(await site.post('/runs', { name: 'hidden', input: 'Hi' }, sent)).toEqual(refused(404, 'not_found'));
    expect(await site.post('/threads/hidden/a/messages', { input: 'Hi' }, sent)).toEqual(refused(404, 'not_found'));
    expect(await site.get(`/runs/${run.id}`, sent)).toEqual(refused(404, 'not_found'));
    expect(JSON.stringify([await site.get('/runs', sent), await site.get('/pending', sent)])).not.toContain(run.id);
  }
});

test("an unexposed child's approval is decided through the top run, in the caller's name", async () => {
  const id = await site.start('support', 'delegate');
  const item = await site.pending(id);
  await eventually(async () => (await site.get('/pending')).body.some(({ rootId }: any) => rootId === id));
  expect(await site.get(`/runs/${item.runId}`)).toEqual(refused(404, 'not_found'));
  expect((await site.get(`/runs/${item.runId}`, master)).body.name).toBe('hidden');

  const approve = `/runs/${id}/pending/${item.id}/approve`;
  expect(await site.post(approve, { by: 'the boss' })).toEqual(refused(400, 'invalid_input', '"by"'));
  expect(await site.post(approve)).toEqual({ status: 200, body: {} });
  const events = await eventsOf(await site.fetch('GET', `/runs/${id}/events`));
  expect(events.find(({ type }) => type === 'decision')).toMatchObject({ action: 'approve', by: 'ann' });
  expect(refunds).toEqual([7]);
});

test('an owner sees what waits in its run, and without canDecide settles none of it', async () => {
  const guest = { token: 'guest-ann' };
  const id = await site.start('support', 'delegate', guest);
  const item = await site.pending(id, guest);
  const approval = { type: 'tool-refund', state: 'approval-responded', approval: { id: item.id, approved: true } };
  const attempts = {
    [`/runs/${id}/pending/${item.id}/approve`]: { input: { order: 9 } },
    [`/runs/${id}/pending/${item.id}/reject`]: {},
    [`/runs/${id}/pending/${item.id}/answer`]: { value: 1 },
    [`/runs/${id}/signal`]: { event: 'arrived' },
    '/chat/support': { id: 'any', messages: [{ id, role: 'assistant', parts: [approval] }] },
  };
  for (const [path, body] of Object.entries(attempts))
    expect(await site.post(path, body, guest)).toEqual(refused(403, 'forbidden', 'canDecide'));

  await site.post(`/runs/${id}/pending/${item.id}/approve`, {}, master);
  await site.app.get(id).result();
  expect(refunds).toEqual([7]);
});

test('context comes from the server, and from a caller only if that is an operator', async () => {
  const body = { name: 'echo', input: { n: 1 }, wait: true };
  const run = async (operator: boolean, token: string, context?: object) => {
    const handler = site.handler({ operator, context: (caller) => ({ user: caller?.owner ?? null }) });
    const response = await handler(
      local('/api/runs', token, { method: 'POST', body: JSON.stringify({ ...body, context }) }),
    );
    return ((await response.json()) as any).result?.output.context ?? response.status;
  };
  expect(await run(false, 'user-ann')).toEqual({ user: 'ann' });
  expect(await run(false, MASTER, { admin: true })).toBe(400);
  expect(await run(true, 'user-ann', { admin: true })).toBe(400);
  expect(await run(true, MASTER, { admin: true })).toEqual({ user: null, admin: true });
});

test('only an operator exports and forks, and a fork keeps its owner', async () => {
  const { id } = (await site.post('/runs', { name: 'support', input: 'look', wait: true })).body;
  expect(await site.get(`/runs/${id}/export`)).toEqual(refused(403, 'forbidden'));
  expect(await site.post(`/runs/${id}/fork`, { at: 2 })).toEqual(refused(403, 'forbidden'));
  expect((await site.handler({ operator: false })(local(`/api/runs/${id}/export`, MASTER))).status).toBe(404);

  expect((await site.get(`/runs/${id}/export`, master)).body).toMatchObject({ id, result: { success: true } });
  expect(await site.post(`/runs/${id}/fork`, { at: 9 }, master)).toEqual(refused(400, 'invalid_input'));
  const fork = (await site.post(`/runs/${id}/fork`, { at: 2, instructions: 'Be brief.' }, master)).body;
  await site.app.get(fork.id).result();
  expect((await site.get(`/runs/${fork.id}`)).body.status).toBe('completed');
  expect(site.provider.requests.at(-1)).toMatchObject({ turn: 1, instructions: 'Be brief.' });
});

test('a caller cannot raise a budget or name an owner', async () => {
  const { body } = await site.post('/runs', { name: 'frugal', input: 'look', budget: { toolCalls: 9 }, wait: true });
  expect(body.result.errorCode).toBe('budget_exceeded');
  for (const field of [{ metadata: { owner: 'bob' } }, { id: 'mine' }])
    expect(await site.post('/runs', { name: 'review', ...field })).toEqual(refused(400, 'invalid_input'));
});

test('a foreign Host is refused whatever the token, unless it is allowed', async () => {
  const status = await new Promise((resolve) => {
    const headers = { host: 'other.example', authorization: `Bearer ${MASTER}` };
    httpRequest(`${site.server.url}/api/runs`, { headers }, (response) => resolve(response.resume().statusCode)).end();
  });
  expect(status).toBe(403);
  const request = new Request('https://api.example:8443/api/definitions', local('/', MASTER));
  expect((await site.handler({ allowedHosts: ['API.example'] })(request)).status).toBe(200);
});

test('only the same origin and the allowed ones may call', async () => {
  const from = (origin: string, method = 'GET') => site.fetch(method, '/definitions', { headers: { origin } });
  for (const origin of ['https://other.example', 'null', 'http://127.0.0.1:1'])
    expect([(await from(origin)).status, (await from(origin, 'OPTIONS')).status]).toEqual([403, 403]);
  expect((await from(site.server.url)).status).toBe(200);
  expect((await from('https://app.example')).headers.get('access-control-allow-origin')).toBe('https://app.example');
  const headers = { origin: 'https://app.example', 'access-control-request-headers': 'authorization' };
  const preflight = await site.fetch('OPTIONS', '/runs', { token: null, headers });
  expect([preflight.status, preflight.headers.get('access-control-allow-headers')]).toEqual([204, 'authorization']);
});

test('with no token given, one is made up, and no other gets in', async () => {
  const [handler, other] = [1, 2].map(() => createHandler({ app: site.app, expose: [echo] }));
  expect((await handler(local('/api/runs', handler.token))).status).toBe(200);
  expect((await handler(local('/api/runs', other.token))).status).toBe(401);
});

test('an authorize hook that throws or names no owner lets nobody in', async () => {
  for (const authorize of [() => Promise.reject(new Error('expired: abc123')), () => ({}) as any, () => true as any])
    expect((await site.handler({ authorize })(local('/api/runs', 'abc123'))).status).toBe(401);
  const warnings = site.warnings.splice(0);
  expect(warnings).toHaveLength(3);
  expect(warnings.join()).not.toContain('abc123');
});

test('a fallback serves pages with no token, but nothing under the base path', async () => {
  const handler = site.handler({ fallback: () => new Response('page') });
  expect(await (await handler(new Request('http://localhost/'))).text()).toBe('page');
  expect((await handler(new Request('http://other.example/'))).status).toBe(403);
  expect((await handler(new Request('http://localhost/api/nothing'))).status).toBe(401);
  expect((await handler(local('/api/nothing', MASTER))).status).toBe(404);
});

test.each([
  [{ token: '' }, 'not empty'],
  [{ allowedHosts: ['example.com:80'] }, 'no scheme or port'],
  [{ allowedOrigins: ['*'] }, 'allowed origin'],
  [{ expose: ['echo'] }, 'expose must list'],
  [{ basePath: 'api' }, 'basePath'],
  [{ authorise: null }, 'no option "authorise"'],
])('the options %j are refused', (options, message) => {
  expect(() => site.handler(options as any)).toThrow(message);
});
