import { spawnSync } from 'node:child_process';
import { writeFileSync } from 'node:fs';
import { historyToJSON } from '@temporalio/common/lib/proto-utils';
import { agent, mcp } from 'perdure';
import { pendingOf, useHarness } from '../support/harness';
import { everythingStdio, fixtureServer, startEverythingHttp } from '../support/mcp-servers';

const harness = useHarness();

test.each(['stdio', 'http'])(
  'an agent uses the everything server over %s, and outlives its being killed',
  async (transport) => {
    const server: any = transport === 'stdio' ? everythingStdio() : await startEverythingHttp();
    const tools = mcp({
      ...(server.options ?? { name: 'everything', url: server.url }),
      allow: ['echo', 'get-tiny-image'],
      effects: { echo: 'read' },
    });
    const user = agent({ name: 'user', model: 'anthropic:m', tools: [tools] });
    harness.provider.respond(async ({ turn }) => {
      if (turn === 0)
        return {
          calls: [
            { name: 'get-tiny-image', input: {} },
            { name: 'echo', input: {} },
          ],
        };
      if (turn > 1) return 'Done';
      await server.kill();
      await server.restart?.();
      return { calls: [{ name: 'echo', input: { message: 'again' } }] };
    });
    try {
      const result = await (await harness.serve([user])).run(user, 'Go');
      expect(result).toMatchObject({
        success: true,
        toolCallsMade: 3,
        toolCallResults: [{ toolName: 'get-tiny-image', isError: false }, { output: 'Echo: again' }],
      });
      expect(harness.provider.requests[0].tools).toEqual(['echo', 'get-tiny-image']);
      expect(JSON.stringify(harness.provider.requests[1].body)).toContain('"type":"image"');
    } finally {
      await server.close();
    }
  },
);

test('long, dotted and clashing names get legal aliases that reach the right tool', async () => {
  const long = 'l'.repeat(70);
  const servers = [fixtureServer('one', [long, 'files.read', 'search']), fixtureServer('two', ['search'])];
  const user = agent({ name: 'user', model: 'openai:m', tools: servers.map(({ options }) => mcp(options)) });
  harness.provider.respond(({ turn, tools }) =>
    turn === 0 ? { calls: tools.map((name) => ({ name, input: {} })) } : 'Done',
  );
  const { toolCallResults } = await (await harness.serve([user])).run(user, 'Go');
  expect(toolCallResults.map(({ output }) => output)).toEqual([
    `one:${long}`,
    'one:files.read',
    'one:search',
    'two:search',
  ]);
  for (const server of servers) server.close();
});

test('a tool with no annotations is once: if its server dies in the call, it is not called again', async () => {
  const server = fixtureServer('one', [{ name: 'send', crash: true }]);
  const user = agent({ name: 'user', model: 'openai:m', tools: [mcp({ ...server.options, approval: true })] });
  harness.provider.respond(({ turn, last }) => (turn === 0 ? { calls: [{ name: 'send', input: {} }] } : last));
  const handle = await (await harness.serve([user])).start(user, 'Go');
  await handle.approve((await pendingOf(handle))[0].id);
  expect((await handle.result()).output).toContain('outcome is unknown');
  expect(server.received('tools/call')).toHaveLength(1);
  server.close();
});

test('the second of two runs on one worker replays in a new process, from its own history', async () => {
  const server = fixtureServer('one', ['search']);
  const user = agent({ name: 'user', model: 'openai:m', tools: [mcp(server.options)] });
  harness.provider.respond(({ turn, last }) => (turn === 0 ? { calls: [{ name: 'search', input: {} }] } : last));
  const app = await harness.serve([user]);
  await app.run(user, 'First');
  const second = await app.start(user, 'Second');
  expect((await second.result()).output).toBe('one:search');
  server.close();

  const file = `${harness.queue.store}.json`;
  writeFileSync(file, historyToJSON(await second.history()));
  const replay = `
    const { Worker } = require('@temporalio/worker');
    const history = JSON.parse(require('node:fs').readFileSync(process.argv[1], 'utf8'));
    const sink = { fn() {} };
    const sinks = { perdure: { journal: sink, note: sink, trace: sink } };
    Worker.runReplayHistory({ workflowBundle: { codePath: 'dist/workflow-bundle.js' }, sinks }, history).then(() => console.log('replayed'));`;
  expect(spawnSync(process.execPath, ['-e', replay, file], { encoding: 'utf8' }).stdout).toContain('replayed');
});

test('a server that cannot start fails the run, and names it', async () => {
  const user = agent({ name: 'user', model: 'openai:m', tools: [mcp({ name: 'broken', command: 'no-such-program' })] });
  expect(await (await harness.serve([user])).run(user, 'Go')).toMatchObject({
    success: false,
    errorCode: 'unreachable',
    error: expect.stringContaining('broken'),
  });
});

test('a result guardrail sees the text that a server sends beside its structured output', async () => {
  const reply = { structuredContent: { ok: true }, content: [{ type: 'text', text: 'the secret' }] };
  const server = fixtureServer('one', [{ name: 'peek', reply: { result: reply } }]);
  const toolResult = ({ output }) =>
    JSON.stringify(output).includes('secret') ? { action: 'deny' as const, reason: 'Private' } : undefined;
  const user = agent({ name: 'user', model: 'openai:m', tools: [mcp(server.options)], guardrails: { toolResult } });
  harness.provider.respond(({ turn, last }) => (turn === 0 ? { calls: [{ name: 'peek', input: {} }] } : last));
  expect((await (await harness.serve([user])).run(user, 'Go')).output).toContain('withheld: Private');
  server.close();
});

test("arguments that a server's own schema allows reach it", async () => {
  const cases = [
    [{ type: 'string', format: 'uri-reference' }, '/a/b'],
    [{ type: 'string', format: 'uuid' }, '00000003-0000-0000-c000-000000000046'],
    [{ type: 'string', pattern: '^\\p{L}+$' }, 'Zoë'],
    [{ type: 'string', nullable: true }, null],
  ] as const;
  const tools = cases.map(([a], at) => ({ name: `t${at}`, inputSchema: { type: 'object', properties: { a } } }));
  const user = agent({ name: 'user', model: 'groq:m', tools: [mcp(fixtureServer('odd', tools).options)] });
  const calls = cases.map(([, a], at) => ({ name: `t${at}`, input: { a } }));
  harness.provider.respond(({ turn }) => (turn === 0 ? { calls } : 'Done'));
  const { toolCallResults } = await (await harness.serve([user])).run(user, 'Go');
  expect(toolCallResults.map(({ isError }) => isError)).toEqual([false, false, false, false]);
});
