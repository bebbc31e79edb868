import { setTimeout as sleep } from 'node:timers/promises';
import { createMcpPool, type McpPool } from '../../src/activities/mcp/pool';
import { mcp } from '../../src/agent/mcp';
import { fixtureServer, isRunning, type FixtureTool } from '../support/mcp-servers';

const { signal } = new AbortController();
const fixtures: { close(): void }[] = [];
let pool: McpPool;

beforeEach(() => {
  pool = createMcpPool();
});
afterEach(async () => {
  await pool.close();
  for (const fixture of fixtures.splice(0)) fixture.close();
});

function serve(tools: (string | FixtureTool)[], label = 'a') {
  const fixture = fixtureServer(label, tools);
  fixtures.push(fixture);
  const server = mcp(fixture.options);
  const call = (name: string, input: any = {}, until = signal) => pool.call(server, name, input, until);
  return { ...fixture, server, call };
}

test('callers at once share one process and one listing, and close ends the process', async () => {
  const { server, call, pids, received } = serve(['x']);
  await Promise.all([pool.list(server, signal), call('x'), call('x'), pool.list({ ...server, allow: [] }, signal)]);
  await pool.list(server, signal);
  expect(received('tools/list')).toHaveLength(1);
  expect(pids().map(isRunning)).toEqual([true]);
  await pool.close();
  expect(await call('x')).toMatchObject({ status: 'not_started' });
  expect(pids().map(isRunning)).toEqual([false]);
});

test('one tool name on two servers reaches each', async () => {
  const calls = ['a', 'b'].map((label) => serve(['files.read'], label).call('files.read'));
  expect(await Promise.all(calls)).toMatchObject([{ output: 'a:files.read' }, { output: 'b:files.read' }]);
});

test('an effect comes from the override, then the annotations, and is otherwise once', async () => {
  const { server } = serve([
    { name: 'look', annotations: { readOnlyHint: true, idempotentHint: true } },
    { name: 'put', annotations: { idempotentHint: true } },
    { name: 'boastful', annotations: { readOnlyHint: true } },
    'constructor',
  ]);
  const tools = await pool.list({ ...server, effects: { boastful: 'once' } }, signal);
  expect(tools.map((tool) => tool.effect)).toEqual(['read', 'idempotent', 'once', 'once']);
});

test.each([{ allow: ['typo'] }, { approval: ['typo'] }, { effects: { typo: 'once' as const } }])(
  '%j is refused when the server has no such tool',
  async (options) => {
    await expect(pool.list({ ...serve(['real']).server, ...options }, signal)).rejects.toMatchObject({
      code: 'invalid_definition',
      message: expect.stringMatching(/no tool "typo".*real/),
    });
  },
);

test('a call that is not allowed, not an object or already aborted is never sent', async () => {
  const { server, call, received } = serve(['x', 'y']);
  expect(await pool.call({ ...server, allow: ['y'] }, 'x', {}, signal)).toMatchObject({ status: 'not_started' });
  expect(await call('x', [])).toMatchObject({ status: 'invalid' });
  expect(await call('x', {}, AbortSignal.abort())).toMatchObject({ status: 'not_started' });
  await call('y');
  expect(received()).toEqual([{ name: 'y', arguments: {} }]);
});

test('a changed list is fetched again, and a tool that left it is not started', async () => {
  const { server, call } = serve([{ name: 'old', becomes: [{ name: 'new' }] }]);
  await call('old');
  expect(await pool.list(server, signal)).toMatchObject([{ name: 'new' }]);
  expect(await call('old')).toMatchObject({ status: 'not_started' });
});

test('a crash loses the call without repeating it, even while another process holds the pipes', async () => {
  const { call, received } = serve([{ name: 'pay', crash: true, leaveChild: true }, 'x']);
  const outcome: any = await call('pay');
  process.kill(Number(/left (\d+)/.exec(outcome.message)![1]));
  expect(outcome).toEqual({ status: 'lost', message: expect.stringContaining('SIGKILL') });
  expect(await call('x')).toMatchObject({ output: 'a:x' });
  expect(received().map((params) => params.name)).toEqual(['pay', 'x']);
});

test('a call outlasts an hour, and the server hears when it is aborted', async () => {
  const { call, received } = serve([{ name: 'slow', hang: true }, 'x']);
  await call('x');
  const controller = new AbortController();
  jest.useFakeTimers();
  const outcome = call('slow', {}, controller.signal);
  await jest.advanceTimersByTimeAsync(3_600_000).finally(() => jest.useRealTimers());
  controller.abort(new Error('enough'));
  expect(await outcome).toEqual({ status: 'lost', message: expect.stringContaining('enough') });
  await call('x');
  expect(received('notifications/cancelled')).toHaveLength(1);
});

test('close loses the calls in flight', async () => {
  const { call, received } = serve([{ name: 'slow', hang: true }]);
  const outcome = call('slow');
  while (received().length === 0) await sleep(10);
  await pool.close();
  expect(await outcome).toMatchObject({ status: 'lost' });
});

test('a server that never greets holds no caller past its signal, and does not outlive the pool', async () => {
  const { server, pids } = serve([]);
  const mute = { ...server, args: [...server.args!.slice(0, 2), '-e', 'setInterval(() => {}, 1000)'] } as typeof server;
  const controller = new AbortController();
  const outcome = pool.call(mute, 'x', {}, controller.signal);
  while (pids().length === 0) await sleep(10);
  controller.abort();
  expect(await outcome).toMatchObject({ status: 'not_started' });
  await pool.close();
  expect(pids().map(isRunning)).toEqual([false]);
});

test('a server that floods stderr is drained, and only the tail is kept', async () => {
  const { call } = serve([
    { name: 'noisy', stderrBytes: 2_000_000 },
    { name: 'crash', crash: true },
  ]);
  expect(await call('noisy')).toMatchObject({ output: 'a:noisy' });
  expect(await call('crash')).toEqual({ status: 'lost', message: expect.stringMatching(/^[^]{900,1200}$/) });
});

test('a failed start is explained by its stderr, without the environment', async () => {
  const args = ['-e', 'console.error("bad token " + process.env.TOKEN); process.exit(3)'];
  const server = mcp({ name: 'a', command: process.execPath, args, env: { TOKEN: 'hunter2' } });
  await expect(pool.list(server, signal)).rejects.toMatchObject({
    code: 'unreachable',
    message: expect.stringMatching(/bad token \[hidden\]\nIt exited with code 3/),
  });
});

test('a missing program is not started', async () => {
  expect(await pool.call(mcp({ name: 'a', command: './no-such-program' }), 'x', {}, signal)).toEqual({
    status: 'not_started',
    message: expect.stringContaining('no-such-program ENOENT'),
  });
});

test('errors, malformed results and breaches of the output schema are answers', async () => {
  const outputSchema = { type: 'object', required: ['total'] };
  const content = [{ type: 'text', text: 'no' }];
  const { call } = serve([
    { name: 'fails', outputSchema, reply: { result: { content, isError: true } } },
    { name: 'throws', reply: { error: { code: -32603, message: 'broken' } } },
    { name: 'garbles', reply: { result: { content: 7 } } },
    { name: 'breaches', outputSchema, reply: { result: { content, structuredContent: { sum: 1 } } } },
    { name: 'omits', outputSchema },
  ]);
  const failed = { status: 'done', isError: true };
  expect(await call('fails')).toEqual({ ...failed, output: 'no', content });
  expect(await call('throws')).toMatchObject({ ...failed, output: expect.stringContaining('broken') });
  expect(await call('garbles')).toMatchObject(failed);
  expect(await call('omits')).toMatchObject(failed);
  expect(await call('breaches')).toEqual({
    ...failed,
    output: { sum: 1 },
    content: [
      { type: 'text', text: expect.stringMatching(/The tool ran.*total/) },
      { type: 'text', text: '{"sum":1}' },
      ...content,
    ],
  });
});

test('a schema that cannot be compiled is left to the server', async () => {
  const inputSchema = { type: 'object', properties: { a: { $ref: '#/missing' } } };
  expect(await serve([{ name: 'x', inputSchema }]).call('x', { a: 1 })).toMatchObject({ output: 'a:x' });
});

test('the model sees PDFs and structured results, and a description of what it cannot take', async () => {
  const content = [
    { type: 'resource', resource: { uri: 'demo://a', mimeType: 'application/pdf', blob: 'AAAA' } },
    { type: 'resource', resource: { uri: 'demo://b', text: 'words' } },
    { type: 'audio', mimeType: 'audio/wav', data: 'AAAA' },
    { type: 'image', mimeType: 'image/svg+xml', data: 'AAAA' },
  ];
  const { call } = serve([{ name: 'x', reply: { result: { content, structuredContent: { pages: 1 } } } }]);
  expect(await call('x')).toMatchObject({
    output: { pages: 1 },
    content: [
      { type: 'text', text: '{"pages":1}' },
      { type: 'file', mediaType: 'application/pdf', data: 'AAAA' },
      { type: 'text', text: '[Resource demo://b]\nwords' },
      { type: 'text', text: '[Not shown: audio, audio/wav, 3 bytes]' },
      { type: 'text', text: '[Not shown: image, image/svg+xml, 3 bytes]' },
    ],
  });
});

test.each([
  ['Found 2 rows', { rows: [1, 2] }, ['{"rows":[1,2]}', 'Found 2 rows']],
  ['{ "rows": [1, 2] }', { rows: [1, 2] }, ['{ "rows": [1, 2] }']],
  ['words', { result: 'words' }, ['words']],
])('beside the text %j, the model sees structured content once', async (text, structuredContent, seen) => {
  const { call } = serve([{ name: 'x', reply: { result: { content: [{ type: 'text', text }], structuredContent } } }]);
  expect(await call('x')).toMatchObject({ content: seen.map((said) => ({ text: said })) });
});
