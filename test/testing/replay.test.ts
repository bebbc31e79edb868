import { randomBytes } from 'node:crypto';
import { writeFileSync } from 'node:fs';
import path from 'node:path';
import fc from 'fast-check';
import { agent, type Definition, mcp, type Recording, workflow } from 'perdure';
import { replay, type ScriptStep, scriptedModel, testApp } from 'perdure/testing';
import { readRecording, recordingText } from '../../src/recording/format';
import { z } from 'zod';
import { version } from '../../package.json';
import { scenarios } from '../histories/scenarios';
import { pendingOf } from '../support/harness';
import { call, logged, model, ran, step, useTestApps } from './support';

const start = useTestApps();
const saved = (name: string) => path.join(__dirname, '../histories', version, `${name}.json`);

async function record(definition: Definition, script: ScriptStep[], given: unknown = 'Go', options = {}) {
  const address = process.env.TEST_TEMPORAL_ADDRESS;
  const app = await testApp({ address, definitions: [definition], model: scriptedModel(script), ...options });
  try {
    const handle = await app.start(definition.name, given);
    const result = await handle.result();
    return { result, recording: await handle.export() };
  } finally {
    await app.close();
    ran.splice(0);
  }
}

const differences = async (recording: Recording | string, definition: Definition, run?: string[]) =>
  (await replay(recording, { definitions: [definition], run })).differences;

describe('an agent', () => {
  const support = (more = {}) =>
    agent({
      name: 'support',
      model,
      instructions: 'Be kind.\nBe brief.',
      tools: [logged('lookup'), logged('refund')],
      ...more,
    });
  let recorded: Awaited<ReturnType<typeof record>>;
  beforeAll(async () => {
    recorded = await record(support(), [call('lookup'), call('refund'), 'Done.']);
  });

  test('that is unchanged replays clean, gives the recorded result and runs no tool', async () => {
    const report = await replay(recorded.recording, { definitions: [support()] });
    expect(report).toEqual({ ok: true, differences: [], result: recorded.result, unchecked: [] });
    expect(ran).toEqual([]);
    await expect(recorded.recording).toReplay({ definitions: [support()] });
  });

  test('with a changed instruction differs at turn 1, with the changed line in the diff', async () => {
    const definitions = [support({ instructions: 'Be kind.\nBe thorough.' })];
    expect(await replay(recorded.recording, { definitions })).toMatchObject({
      ok: false,
      result: null,
      differences: [{ kind: 'instructions', turn: 1, diff: '  Be kind.\n- Be brief.\n+ Be thorough.' }],
    });
    await expect(expect(recorded.recording).toReplay({ definitions })).rejects.toThrow(
      /"support", turn 1.*\+ Be thorough/s,
    );
  });

  test('with a changed tool schema differs where the tool is offered and where its arguments no longer pass', async () => {
    const tools = [logged('lookup'), logged('refund', { input: z.object({ id: z.number() }) })];
    expect(await differences(recorded.recording, support({ tools }))).toMatchObject([
      { kind: 'tools', turn: 1, diff: expect.stringMatching(/- +"type": "string"\n\+ +"type": "number"/) },
      { kind: 'arguments', turn: 2, message: expect.stringContaining('"refund"') },
    ]);
  });

  test('with a refinement that no JSON Schema shows differs at the call', async () => {
    const tools = [
      logged('lookup', { input: z.object({ id: z.string().refine((id) => id !== '7') }) }),
      logged('refund'),
    ];
    expect(await differences(recorded.recording, support({ tools }))).toMatchObject([{ kind: 'arguments', turn: 1 }]);
  });

  test('with a tool removed differs where it was offered and where it was called', async () => {
    expect(await differences(recorded.recording, support({ tools: [logged('lookup')] }))).toMatchObject([
      { kind: 'tools', turn: 1, message: 'In "support", turn 1: the tool "refund" is gone.' },
      { kind: 'tools', turn: 2, message: expect.stringContaining('"refund"') },
    ]);
  });

  test.each([
    ['model', { model: 'groq:other' }],
    ['settings', { temperature: 0.5 }],
    ['settings', { budget: { tokens: 5 } }],
    ['output', { output: z.object({ ok: z.boolean() }) }],
    ['tools', { tools: [logged('refund'), logged('lookup')] }],
    ['tools', { tools: [logged('lookup'), logged('refund', { approval: true })] }],
    ['input', { guardrails: { input: () => ({ action: 'deny', reason: 'No.' }) } }],
    ['input', { guardrails: { input: () => ({ action: 'rewrite', value: 'Stop' }) } }],
    ['definition', { name: 'other' }],
  ])('differs in its %s with %j', async (kind, more) => {
    expect(await differences(recorded.recording, support(more))).toMatchObject([{ kind, turn: 1 }]);
  });

  test('runs a chosen tool for real on its recorded input, and compares what it returns', async () => {
    expect(await differences(recorded.recording, support(), ['refund'])).toEqual([]);
    expect(ran).toEqual(['refund']);
    const tools = [logged('lookup'), logged('refund', { run: () => 'nothing' })];
    expect(await differences(recorded.recording, support({ tools }), ['refund'])).toMatchObject([
      { kind: 'output', turn: 2, diff: '- refund 7\n+ nothing' },
    ]);
    await expect(differences(recorded.recording, support(), ['refnud'])).rejects.toThrow(/"refnud".*lookup, refund/);
  });

  test('is compared with its newest version once the recorded one is no longer served', async () => {
    expect(await differences(recorded.recording, support({ version: 2 }))).toEqual([]);
  });
});

describe('instructions from a function', () => {
  const writer = (instructions: () => string | Promise<string>) => agent({ name: 'writer', model, instructions });

  test('are compared if the function gives them at once', async () => {
    const { recording } = await record(
      writer(() => 'One.'),
      ['Done.'],
    );
    expect(
      await differences(
        recording,
        writer(() => 'Two.'),
      ),
    ).toMatchObject([{ kind: 'instructions' }]);
  });

  test('are not retrieved again unless the agent is chosen, and the report says so', async () => {
    const { recording } = await record(
      writer(() => Promise.resolve('One.')),
      ['Done.'],
    );
    const changed = writer(() => (ran.push('retrieval'), Promise.resolve('Two.')));
    expect(await replay(recording, { definitions: [changed] })).toMatchObject({
      ok: true,
      unchecked: ['The async instructions function of "writer"'],
    });
    expect(ran).toEqual([]);
    expect(await differences(recording, changed, ['writer'])).toMatchObject([{ diff: '- One.\n+ Two.' }]);
  });
});

test('async guardrails are left alone unless the agent is chosen', async () => {
  const guarded = (value: string) => {
    const check = async () => (ran.push('check'), { action: 'rewrite' as const, value });
    return agent({ name: 'guarded', model, guardrails: { input: check, output: check } });
  };
  const { recording } = await record(guarded('One'), ['Done.']);
  const report = await replay(recording, { definitions: [guarded('Two')] });
  expect([report.ok, report.unchecked.length, ran]).toEqual([true, 2, []]);
  expect(await differences(recording, guarded('Two'), ['guarded'])).toMatchObject([
    { kind: 'input' },
    { kind: 'output' },
  ]);
});

test('MCP tools come from the recording, and a narrower allow list differs', async () => {
  const withServer = (more = {}) =>
    agent({ name: 'mcp', model, tools: [mcp({ name: 'files', command: 'absent', ...more })] });
  expect(await differences(saved('mcp'), withServer())).toEqual([]);
  expect(await differences(saved('mcp'), withServer({ allow: [] }))).toMatchObject([{ kind: 'tools', turn: 1 }]);
});

test("a difference after a handoff, or in a thread's message, names the agent that has the conversation", async () => {
  const helper = agent({ name: 'helper', model, instructions: 'Hinder.' });
  expect(await differences(saved('handoff'), agent({ name: 'triage', model, handoffs: [helper] }))).toMatchObject([
    { definition: 'helper', turn: 2 },
  ]);
  expect(await differences(saved('thread'), agent({ name: 'chat', model: 'groq:b' }))).toHaveLength(2);
  expect((await replay(saved('open'), scenarios.open)).result).toBeNull();
});

describe('a workflow', () => {
  const claim = ({ limit = 100, verb = 'Assess', instructions = 'Look.', total = 30, last = 'pay' } = {}) =>
    workflow({ name: 'claim' })
      .step('order', step('order', { total }))
      .agent('risk', agent({ name: 'fraud', model, instructions }), ({ order }) => `${verb} ${order.total}`)
      .branch('verdict', ({ order }) => (order.total > limit ? 'high' : 'low'), {
        low: (flow) => flow.step(last, step('pay', true)),
        high: (flow) => flow.output(() => false),
      });
  let recording: Recording;
  beforeAll(async () => {
    ({ recording } = await record(claim(), ['Low.']));
  });

  test('that is unchanged replays clean and runs no step', async () => {
    expect(await differences(recording, claim())).toEqual([]);
    expect(ran).toEqual([]);
  });

  test.each([
    ['branch condition', { limit: 10 }, [{ kind: 'route', node: 'verdict', diff: '- low\n+ high' }]],
    ['agent-node prompt', { verb: 'Rate' }, [{ kind: 'input', node: 'risk', diff: '- Assess 30\n+ Rate 30' }]],
    [
      "agent's instruction",
      { instructions: 'Leap.' },
      [{ kind: 'instructions', node: 'risk', definition: 'fraud', turn: 1 }],
    ],
    [
      'node name',
      { last: 'settle' },
      [
        { kind: 'nodes', node: 'verdict/low/pay' },
        { kind: 'nodes', node: 'verdict/low/settle' },
      ],
    ],
  ])('with a changed %s differs at that node', async (_what, change, expected) => {
    expect(await differences(recording, claim(change))).toMatchObject(expected);
  });

  test('runs only the chosen step for real', async () => {
    expect(await differences(recording, claim({ total: 31 }), ['order'])).toMatchObject([
      { kind: 'output', node: 'order' },
    ]);
    expect(ran).toEqual(['order']);
  });
});

test('an encrypted run with stored values and continuations is exported in the clear, and replays', async () => {
  const long = agent({
    name: 'long',
    model,
    tools: [logged('read', { run: ({ id }: any) => `marker${id}`.repeat(6000) })],
  });
  const script = [call('read'), call('read', { id: '8' }), call('read', { id: '9' }), 'Done.'];
  const options = { encryptionKeys: [randomBytes(32).toString('hex')], historyEvents: 15 };
  const { recording, result } = await record(long, script, 'x'.repeat(40_000), options);
  expect(recording.executions.length).toBeGreaterThan(1);
  expect(JSON.stringify(recording.values)).toContain('marker9');
  expect(await replay(recordingText(recording), { definitions: [long], run: ['read'] })).toMatchObject({
    ok: true,
    result,
  });
});

test('a redacted recording holds none of the text, and replays even if the hook would mangle hashes', async () => {
  const secret = 'ada@example.com';
  const mail = logged('mail', {
    approval: true,
    run: () => ({ phone: 'five five five', body: `${secret} `.repeat(3000) }),
  });
  const clerk = agent({ name: 'clerk', model, instructions: `Sign as ${secret}.`, tools: [mail] });
  const office = workflow({ name: 'office' }).agent('sent', clerk, ({ input }) => `Write to ${input as string}`);
  const app = await start([office], [call('mail', { id: secret, phone: 'five five five' }), `Sent to ${secret}.`]);
  const handle = await app.start(office, secret, { id: `for-${secret}`, metadata: { [secret]: true } });
  await handle.approve((await pendingOf(handle))[0].id, { by: secret });
  await handle.result();

  const redact = (text: string, key?: string) =>
    key === 'phone' ? '[phone]' : text.replaceAll(secret, '[email]').replace(/[\da-f]{12,}/g, '[token]');
  const recording = await handle.export({ redact });
  expect(recordingText(recording)).not.toMatch(/ada@|five five/);
  expect(await replay(recording, { definitions: [office], redact })).toMatchObject({
    differences: [],
    result: { output: 'Sent to [email].' },
  });
  await expect(handle.export({ redact: (() => undefined) as never })).rejects.toThrow('must return text');
});

test('a run that no worker has touched is exported, and replays', async () => {
  const idle = agent({ name: 'idle', model });
  const app = await start([idle]);
  const client = await (await import('perdure')).connect({ address: app.temporal.address, taskQueue: 'nobody' });
  const recording = await (await client.start(idle, 'Go')).export().finally(() => client.close());
  expect(await replay(recording, { definitions: [idle] })).toMatchObject({ ok: true, result: null });
  await expect(app.get('absent').export()).rejects.toMatchObject({ code: 'not_found' });
});

describe('a recording file', () => {
  let text: string;
  beforeAll(async () => {
    text = recordingText(await readRecording(saved('effects')));
  });
  const read = (content: string) => {
    const file = path.join(process.env.TEST_HOME!, 'recording.json');
    writeFileSync(file, content);
    return readRecording(file);
  };

  test('with a byte order mark, CRLF or other indentation reads like a clean one', async () => {
    const clean = JSON.parse(text);
    expect(await read(`\ufeff${text.replaceAll('\n', '\r\n')}`)).toEqual(clean);
    expect(await readRecording(`\ufeff${JSON.stringify(clean, null, 4)}`)).toEqual(clean);
  });

  test('that is cut off anywhere gets a clear error', async () => {
    const cut = fc.asyncProperty(fc.nat(text.length - 2), (length) =>
      expect(read(text.slice(0, length))).rejects.toMatchObject({
        code: 'invalid_recording',
        message: expect.stringContaining('cut off'),
      }),
    );
    await fc.assert(cut, { seed: 7, numRuns: 40 });
  });

  test.each([
    ['edited', () => text.replace('Done.', 'Gone.'), /edited or damaged/],
    ['of a newer format', () => text.replace('"format":1', '"format":2'), /format 2.*Upgrade Perdure/],
    ['some other JSON', () => '{"events":[]}', /not made by Perdure/],
  ])('that is %s gets a clear error', async (_what, content, message) => {
    await expect(read(content())).rejects.toThrow(message);
  });
});

test('what is redacted by its field is gone from prompts and fenced answers too, and names and escapes survive', async () => {
  const mail = logged('mail', { run: () => ({ name: 'Ann Lee' }) });
  const clerk = agent({ name: 'clerk', model, tools: [mail], output: z.object({ phone: z.string() }) });
  const office = workflow({ name: 'office' })
    .step('order', step('order', { phone: '555-0199' }))
    .agent('sent', clerk, ({ order }) => `Assess ${JSON.stringify(order)}`);
  const script = [call('mail', { id: 'Regards,\nann@corp.com' }), '```json\n{"phone":"555-0142"}\n```'];
  const handle = await (await start([office], script)).start(office, null);
  await handle.result();

  const redact = (text: string, key?: string) =>
    key === 'phone' || key === 'name' ? `[${key}]` : text.replace(/[\w.+-]+@[\w-]+\.[\w.]+/g, 'someone@example.com');
  const recording = await handle.export({ redact });
  expect(recordingText(recording)).not.toMatch(/555-01|Ann Lee|corp\.com/);
  expect(await replay(recording, { definitions: [office], redact })).toMatchObject({ differences: [] });
});

test("a tool node's arguments are compared although its approval is async", async () => {
  const approval = jest.fn(() => false);
  const pay = logged('pay', { approval: async () => approval() });
  const paying = (id: string) => workflow({ name: 'paying' }).tool('paid', pay, () => ({ id }));
  const handle = await (await start([paying('7')])).start('paying', null);
  await handle.result();
  const recording = await handle.export();
  expect((await replay(recording, { definitions: [paying('7')] })).differences).toEqual([]);
  expect((await replay(recording, { definitions: [paying('8')] })).differences).toMatchObject([{ node: 'paid' }]);
  expect(approval).toHaveBeenCalledTimes(1);
});
