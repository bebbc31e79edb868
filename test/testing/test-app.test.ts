import { agent, workflow } from 'perdure';
import { scriptedModel, testApp } from 'perdure/testing';
import { z } from 'zod';
import { collect, eventually, pendingOf, textFrom, untilAborted } from '../support/harness';
import { startLoopbackProvider } from '../support/loopback-provider';
import { call, logged, model, ran, step, useTestApps } from './support';

const start = useTestApps();
const address = process.env.TEST_TEMPORAL_ADDRESS;
const support = agent({ name: 'support', model, tools: [logged('lookup'), logged('refund', { effect: 'once' })] });

test('a script gives faults, tool calls, usage and streamed text', async () => {
  const app = await start(
    [support],
    [
      { fault: 'passing', usage: { inputTokens: 1 } },
      call('lookup'),
      { text: 'All is well.', usage: { inputTokens: 100 } },
    ],
  );
  const stream = app.stream(support, 'Go');
  expect(textFrom(await collect(stream))).toBe('All is well.');
  const result = await stream.result();
  expect(result.tokensUsed.inputTokens).toBe(111);
  expect(result).toSucceed();
  expect(result).toHaveCalledTool('lookup', expect.objectContaining({ id: '7' }));
  expect(() => expect(result).toHaveCalledTool('lookup', { id: '8' })).toThrow('lookup {"id":"7"}');
  expect(result).not.toHaveCalledTool('refund');
  expect(() => expect(stream.result()).toSucceed()).toThrow('Did you await it?');
});

test.each([
  ['an unexpected call', [call('lookup')], /unexpected call: number 2.*lookup 7/],
  ['an unused step', ['One.', 'Two.'], /unused steps/],
  ['a failed assertion in a step', [() => (expect(1).toBe(2), 'One.')], /Expected/],
])('%s fails the test when the app closes', async (_what, script, message) => {
  const app = await testApp({ address, definitions: [support], model: scriptedModel(script) });
  await app.run(support, 'Go');
  await expect(app.close()).rejects.toThrow(message);
});

test('a misspelt name is refused', async () => {
  expect(() => scriptedModel([{ toolCall: [] } as never])).toThrow('no option "toolCall"');
  for (const option of ['tools', 'steps', 'models'])
    await expect(testApp({ address, definitions: [support], [option]: { lokup: () => 1 } })).rejects.toThrow('"lokup"');
});

test('a real provider is blocked unless it is allowed, and the environment sets nothing', async () => {
  const provider = await startLoopbackProvider(() => 'Real.');
  const ambient = {
    ...provider.env,
    TEMPORAL_NAMESPACE: 'absent',
    PERDURE_REDIS_URL: 'unusable',
    PERDURE_ENCRYPTION_KEYS: 'unusable',
  };
  Object.assign(process.env, ambient);
  try {
    const blocked = await (await start([support], [], { model: undefined })).run(support, 'Go');
    expect(() => expect(blocked).toSucceed()).toThrow(/provider_config: Real providers are blocked/);
    const allowed = await start([support], [], { model: undefined, allowProviders: ['openai'] });
    expect((await allowed.run(support, 'Go')).output).toBe('Real.');
  } finally {
    for (const name of Object.keys(ambient)) delete process.env[name];
    await provider.close();
  }
});

test('models, tools, steps and undos are replaced by name', async () => {
  const flow = workflow({ name: 'flow' })
    .step('load', step('load', 'real', { undo: () => ran.push('real undo') }))
    .tool('found', logged('lookup'), ({ load }) => ({ id: load }))
    .agent('first', support, ({ found }) => String(found))
    .agent('second', agent({ name: 'other', model }), () => 'Go');
  const [first, second] = [scriptedModel([call('lookup'), 'One.']), scriptedModel([{ fault: 'auth' }])];
  const app = await start([flow], [], {
    models: { support: first, [model]: second },
    tools: { lookup: ({ id }: { id: string }) => `fake ${id}` },
    steps: { load: () => 'load', 'load#undo': () => ran.push('fake undo') },
  });
  const result = await app.run(flow, null);
  expect(result).toHaveCalledTool('lookup');
  expect(JSON.stringify(first.requests[1].messages)).toMatch(/fake load.*fake 7/);
  expect([result.error?.code, ran]).toEqual(['provider_auth', ['fake undo']]);
});

test('sleeps take no time, and deadlines pass only when the clock is moved, in children too', async () => {
  const ask = workflow({ name: 'ask' }).human('review', { answer: z.string(), timeout: '3d', default: 'late' });
  const flow = workflow({ name: 'flow' })
    .sleep('nap', '30d')
    .workflow('asked', ask, () => null);
  const app = await start([flow]);
  const handle = await app.start(flow, null);
  await pendingOf(handle);
  await app.advance('2d');
  expect(await handle.pending()).toHaveLength(1);
  await app.advance('1d');
  expect((await handle.result()).output).toBe('late');
});

test('with skipSleeps off, a sleep lasts until the clock is moved', async () => {
  const flow = workflow({ name: 'flow' }).sleep('nap', '30d').step('wake', step('wake', 1));
  const app = await start([flow], [], { skipSleeps: false });
  const handle = await app.start(flow, null);
  // The clock waits only two seconds for a run to come to rest, and a sleep counts from when it is reached.
  await eventually(async () => (await handle.status()).nodes.some(({ id }) => id === 'nap'));
  await app.advance('29d');
  expect(ran).toEqual([]);
  await app.advance('1d');
  expect(await handle.result()).toSucceed();
});

test.each([
  ['before', 'lookup', ['lookup'], 'lookup 7'],
  ['after', 'lookup', ['lookup', 'lookup'], 'lookup 7'],
  ['before', 'refund', [], 'outcome is unknown'],
  ['after', 'refund', ['refund'], 'outcome is unknown'],
] as const)('a crash %s %s is handled by its effect', async (when, tool, runs, told) => {
  const app = await start([support], [call(tool), 'Done.']);
  const crashed = app.crash({ when, tool });
  const result = await app.run(support, 'Go');
  await crashed;
  expect([ran, result.toolCallResults[0].output]).toEqual([runs, expect.stringContaining(told)]);
});

test('a crash during one call aborts it, and loses the others in flight too', async () => {
  const hang = (name: string) => ({
    effect: 'idempotent' as const,
    run: (_scope: unknown, { attempt, signal }: any) => (
      ran.push(name),
      attempt === 1 ? untilAborted(signal) : attempt
    ),
  });
  const flow = workflow({ name: 'flow' }).parallel('both', {
    left: (lane) => lane.step('a', hang('a')),
    right: (lane) =>
      lane.step('wait', { effect: 'once', run: () => eventually(() => ran.includes('a')) }).step('b', hang('b')),
  });
  const app = await start([flow]);
  void app.crash({ when: 'during', step: 'b' });
  expect((await app.run(flow, null)).output).toEqual({ left: 2, right: 2 });
});

test('a crash after the second model call has it asked again, with its usage marked as lost', async () => {
  const app = await start([support], [call('lookup'), 'Lost.', 'Done.']);
  void app.crash({ when: 'after', model: true, call: 2 });
  expect(await app.run(support, 'Go')).toMatchObject({ output: 'Done.', usageComplete: false });
  expect(app.requests[2].messages).toEqual(app.requests[1].messages);
});

test('a crash point that is never reached fails the test', async () => {
  const app = await testApp({ address, definitions: [support] });
  expect(() => app.crash({ when: 'after' })).toThrow('one of tool, step and model');
  void app.crash({ when: 'after', tool: 'refund' });
  await expect(app.close()).rejects.toThrow('never reached');
});

test('a restart puts new definitions under a waiting run', async () => {
  const flow = (answer: string) =>
    workflow({ name: 'flow' })
      .waitFor('go')
      .output(() => answer);
  const app = await start([flow('old')]);
  const handle = await app.start('flow', null);
  await app.restart({ definitions: [flow('new')] });
  await handle.signal('go');
  expect((await handle.result()).output).toBe('new');
});
