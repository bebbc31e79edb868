import { once } from 'node:events';
import { createServer, type IncomingMessage, type ServerResponse } from 'node:http';
import type { AddressInfo } from 'node:net';
import { text } from 'node:stream/consumers';
import { createMcpPool, type McpPool } from '../../src/activities/mcp/pool';
import { mcp } from '../../src/agent/mcp';

const { signal } = new AbortController();
const EVENTS = { 'content-type': 'text/event-stream' };
let pool: McpPool;
let url: string;
let seen: string[];
let sessions: number;
let onCall: (response: ServerResponse, request: IncomingMessage, succeed: () => void) => unknown;

const listener = createServer(async (request, response) => {
  if (request.method === 'DELETE') seen.push('goodbye');
  if (request.method !== 'POST') return response.writeHead(405).end();
  const { id, method, params } = JSON.parse(await text(request));
  seen.push(method);
  const answer = (result: object) =>
    response.setHeader('content-type', 'application/json').end(JSON.stringify({ jsonrpc: '2.0', id, result }));
  if (method === 'tools/call') return onCall(response, request, () => answer({ content: [] }));
  if (method === 'tools/list') return answer({ tools: [{ name: 'pay', inputSchema: { type: 'object' } }] });
  if (method !== 'initialize') return response.writeHead(202).end();
  response.setHeader('mcp-session-id', String(++sessions));
  const serverInfo = { name: 'a', version: '1' };
  return answer({ protocolVersion: params.protocolVersion, capabilities: { tools: {} }, serverInfo });
});

const pay = (options = {}, until = signal) => pool.call(mcp({ name: 'a', url, ...options }), 'pay', {}, until);
const count = (method: string) => seen.filter((entry) => entry === method).length;

beforeAll(async () => {
  await once(listener.listen(0, '127.0.0.1'), 'listening');
  url = `http://127.0.0.1:${(listener.address() as AddressInfo).port}/mcp`;
});
afterAll(() => once(listener.close(), 'close'));
beforeEach(() => {
  [pool, seen, sessions] = [createMcpPool(), [], 0];
});
afterEach(() => pool.close());

test.each<[string, typeof onCall]>([
  ['a reset before any answer', (response) => response.destroy()],
  ['a gateway timeout', (response) => response.writeHead(504).end()],
  ['a stream that ends unanswered', (response) => response.writeHead(200, EVENTS).end(': nothing\n\n')],
  ['a stream that cannot be resumed', (response) => response.writeHead(200, EVENTS).end('id: 1\ndata:\n\n')],
  ['an acceptance with no answer', (response) => response.writeHead(202).end()],
])('%s loses the call, which is not sent again', async (_, behaviour) => {
  onCall = behaviour;
  expect(await pay()).toMatchObject({ status: 'lost' });
  expect(count('tools/call')).toBe(1);
});

test('calls turned away with a forgotten session run once each in one new session', async () => {
  let ran = 0;
  onCall = (response, request, succeed) => {
    if (request.headers['mcp-session-id'] === '1') return response.writeHead(404).end();
    ran++;
    return succeed();
  };
  const outcomes = await Promise.all([pay(), pay(), pay()]);
  expect(outcomes.map((outcome) => outcome.status)).toEqual(['done', 'done', 'done']);
  expect({ ran, sessions }).toEqual({ ran: 3, sessions: 2 });
});

test('a server that forgets every session is tried twice', async () => {
  onCall = (response) => response.writeHead(404).end();
  expect(await pay()).toEqual({ status: 'not_started', message: expect.stringContaining('HTTP 404') });
  expect(sessions).toBe(2);
});

test('calls share a session and a listing, and close ends the session', async () => {
  onCall = (_response, _request, succeed) => succeed();
  await pay();
  await pay();
  await pool.close();
  expect(seen).toEqual([
    'initialize',
    'notifications/initialized',
    'tools/list',
    'tools/call',
    'tools/call',
    'goodbye',
  ]);
});

test('an aborted call lets go of its stream', async () => {
  const controller = new AbortController();
  const released = new Promise((resolve) => {
    onCall = (response) => {
      response.writeHead(200, EVENTS).on('close', resolve).flushHeaders();
      controller.abort();
    };
  });
  expect(await pay({}, controller.signal)).toMatchObject({ status: 'lost' });
  await released;
});

test('credentials reach the server, and stay out of a message that echoes them', async () => {
  let echoed = '';
  onCall = (response, { headers, url: path }) => {
    const login = Buffer.from(headers.authorization!.slice(6), 'base64').toString();
    echoed = [login, headers.authorization, path, String(headers['x-key']).slice(7)].join(' ');
    response.writeHead(401).end(echoed);
  };
  const outcome = await pay({
    url: `${url.replace('//', '//robot:p%40ssword@')}?key=query-secret`,
    headers: { 'x-key': 'Bearer header-secret' },
  });
  expect(echoed).toMatch(/^robot:p@ssword Basic \S+ \/mcp\?key=query-secret header-secret$/);
  expect(outcome).toEqual({
    status: 'not_started',
    message: expect.stringContaining('[hidden]:[hidden] Basic [hidden] /mcp?key=[hidden] [hidden] (HTTP 401)'),
  });
});
