import { devNull } from 'node:os';
import path from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { agent, type Definition, mcp, type RunHandle, tool, workflow } from 'perdure';
import type { ScriptStep, TestApp, TestAppOptions } from 'perdure/testing';
import { z } from 'zod';
import { dropTask } from '../support/tasks';

// One run of each feature. `npm run record` saves them, and test/testing/histories.test.ts replays what it saved.

export interface Scenario {
  definitions: Definition[];
  script?: ScriptStep[];
  options?: Partial<TestAppOptions>;
  /** Gives the id to export. */
  play(app: TestApp): Promise<string>;
  /** What the recording must contain, so that it goes on showing its feature. */
  shows: string[];
}

const model = 'openai:gpt-5';
const input = z.object({ id: z.string() });
const call = (name: string, given: object = { id: '7' }) => ({ toolCalls: [{ name, input: { ...given } }] });
const simple = (name: string, effect: 'read' | 'idempotent' | 'once', more = {}) =>
  tool({ name, description: `Does ${name}.`, input, effect, run: ({ id }) => `${name} ${id}`, ...more });
const lookup = simple('lookup', 'read');
const pay = simple('pay', 'once', { approval: true, approvalTimeout: '1d' });
const read = <T>(value: T) => ({ effect: 'read' as const, run: () => value as never });
const fail = (): never => {
  throw new Error('No.');
};

async function waiting(handle: RunHandle<unknown>) {
  for (; ; await sleep(20)) {
    const [item] = await handle.pending();
    if (item) return item.id;
  }
}

async function ended(handle: RunHandle<unknown> | Promise<RunHandle<unknown>>) {
  await (await handle).result();
  return (await handle).id;
}

/** Starts the first definition, lets `drive` act on it, and waits for its end. */
function scenario(
  definition: Definition,
  script: ScriptStep[],
  shows: string[],
  { drive, before, ...options }: Partial<TestAppOptions> & {
    before?: (app: TestApp) => void;
    drive?: (handle: RunHandle<unknown>, app: TestApp) => Promise<string | void>;
  } = {},
): Scenario {
  const play = async (app: TestApp) => {
    before?.(app);
    const handle = await app.start(definition.name, 'Go', { id: definition.name });
    return (await drive?.(handle, app)) ?? ended(handle);
  };
  return { definitions: [definition], script, options, play, shows };
}

const flaky = simple('flaky', 'idempotent', {
  retry: 2,
  run: (_input: unknown, { attempt }: { attempt: number }) => (attempt === 1 ? fail() : 'fine'),
});
const recoverable = simple('send', 'once', { recover: () => ({ outcome: 'done', value: 'was sent' }) });
const helper = agent({ name: 'helper', model, instructions: 'Help.' });
const chat = agent({ name: 'chat', model });
const inner = workflow({ name: 'inner' }).output(() => 'inside');
const server = mcp({
  name: 'files',
  command: process.execPath,
  args: [
    path.join(__dirname, '../fixtures/mcp/server.cjs'),
    JSON.stringify({ label: 'files', tools: [{ name: 'list', annotations: { readOnlyHint: true } }] }),
  ],
  env: { LOG_FILE: devNull },
});

export const scenarios: Record<string, Scenario> = {
  effects: scenario(
    agent({ name: 'effects', model, tools: [lookup, simple('save', 'idempotent'), simple('send', 'once')] }),
    [
      { toolCalls: ['lookup', 'save', 'send', 'absent'].map((name) => ({ name, input: { id: '7' } })) },
      call('lookup', { id: 8 }),
      call('lookup', { id: '8' }),
      'Done.',
    ],
    ['send 7', 'arguments are invalid', 'There is no tool named'],
  ),
  retries: scenario(
    agent({ name: 'retries', model, tools: [flaky] }),
    [{ fault: 'passing', usage: { inputTokens: 3 } }, call('flaky'), 'Done.'],
    ['"status":"fault"', '"status":"threw"'],
  ),
  crashes: scenario(
    agent({ name: 'crashes', model, tools: [recoverable, simple('post', 'once')] }),
    [call('send'), call('post'), 'Done.'],
    ['was sent', 'outcome is unknown'],
    { before: (app) => ['send', 'post'].forEach((name) => void app.crash({ when: 'after', tool: name })) },
  ),
  repair: scenario(
    agent({ name: 'repair', model, output: z.object({ total: z.number() }) }),
    [{ output: { total: 'many' } }, { output: { total: 3 } }],
    ['"status":"invalid"', '"structured":{"total":3}'],
  ),
  cascade: scenario(
    agent({ name: 'cascade', model: ['groq:a', 'groq:b', model], accept: ({ text }) => text !== 'Dunno.' }),
    [{ fault: 'auth' }, 'Dunno.', 'Done.'],
    ['"type":"fallback"', '"status":"rejected"'],
  ),
  goal: scenario(
    agent({ name: 'goal', model, goal: { objective: 'Finish.' } }),
    ['Half.', { output: { met: false, reason: 'Half.' } }, 'All.', { output: { met: true, reason: 'All.' } }],
    ['"goalMet":true'],
  ),
  judge: scenario(
    agent({ name: 'judge', model, goal: { objective: 'Finish.', judge: () => ({ met: true, reason: 'Yes.' }) } }),
    ['All.'],
    ['perdure.judge'],
  ),
  guardrails: scenario(
    agent({
      name: 'guardrails',
      model,
      tools: [lookup, simple('wipe', 'once')],
      permissions: [{ deny: 'wipe' }],
      guardrails: {
        input: (text) => ({ action: 'rewrite', value: `${text}, politely` }),
        toolCall: () => ({ action: 'rewrite', value: { id: '9' } }),
        toolResult: () => ({ action: 'rewrite', value: 'screened' }),
        output: (text) => (text === 'Secret.' ? { action: 'deny', reason: 'Secret.' } : undefined),
      },
    }),
    [call('wipe'), call('lookup'), 'Secret.', 'Done.'],
    ['politely', 'screened', '"status":"denied"', 'may not use'],
  ),
  budget: scenario(
    agent({ name: 'budget', model, tools: [helper], budget: { tokens: 30 } }),
    [call('helper', { input: 'Help me' }), 'Helped.'],
    ['perdure.grant', 'budget_exceeded'],
  ),
  'sub-agent': scenario(
    agent({ name: 'lead', model, tools: [helper], guardrails: { toolResult: () => undefined } }),
    [call('helper', { input: 'Help me' }), 'Helped.', 'Done.'],
    ['perdure.report', 'perdure.screen'],
  ),
  handoff: scenario(
    agent({ name: 'triage', model, handoffs: [helper] }),
    [call('transfer_to_helper', {}), 'Helped.'],
    ['"type":"handoff"'],
  ),
  mcp: scenario(agent({ name: 'mcp', model, tools: [server] }), [call('list', {}), 'Done.'], ['files:list']),
  compaction: scenario(
    agent({ name: 'compaction', model, tools: [simple('read', 'read', { run: () => 'word '.repeat(250) })], contextWindow: 1000 }),
    [call('read'), call('read', { id: '8' }), { fault: 'overflow' }, 'A summary.', 'Done.'],
    ['"kind":"summary"'],
  ),
  approvals: scenario(
    agent({ name: 'approvals', model, tools: [pay] }),
    [call('pay'), call('pay', { id: '8' }), call('pay', { id: '9' }), 'Done.'],
    ['pay edited', 'rejected by a person', 'nobody approved'],
    {
      async drive(handle, app) {
        await handle.approve(await waiting(handle), { input: { id: 'edited' } });
        await handle.reject(await waiting(handle), 'No.');
        await waiting(handle);
        await app.advance('2d');
      },
    },
  ),
  steering: scenario(agent({ name: 'steering', model, tools: [pay] }), [call('pay'), 'Done.'], ['perdure.steer'], {
    async drive(handle) {
      const id = await waiting(handle);
      await handle.send('Be brief.');
      await handle.approve(id);
    },
  }),
  open: scenario(agent({ name: 'open', model, tools: [pay] }), [call('pay')], ['"result":null'], {
    drive: (handle) => waiting(handle).then(() => handle.id),
  }),
  thread: {
    definitions: [chat],
    script: ['One.', 'Two.'],
    shows: ['perdure.thread', 'perdure.seal', 'Two.'],
    async play(app) {
      const thread = app.thread(chat, 'talk');
      await Promise.all([thread.run('First'), thread.run('Second')]);
      await thread.close();
      return 'thread:chat:talk';
    },
  },
  nodes: scenario(
    workflow({ name: 'nodes' })
      .step('items', { effect: 'read', run: () => [1, 2] })
      .agent('advice', helper, ({ items }) => `Advise on ${items.length}`)
      .tool('paid', pay, () => ({ id: '7' }))
      .workflow('nested', inner, () => null)
      .parallel('both', { left: (flow) => flow.step('a', read(1)), right: (flow) => flow.sleep('b', '1h') })
      .map('doubles', ({ items }) => items, (flow) => flow.output(({ item }) => (item === 2 ? fail() : item * 2)), { errors: 'collect' })
      .branch('size', ({ items }) => (items.length > 1 ? 'many' : 'one'), { many: (flow) => flow.output(() => 'many'), one: (flow) => flow })
      .loop('count', () => 0, (flow) => flow.output(({ state }) => state + 1), { max: 5, until: ({ state }) => state >= 2 })
      .attempt('try', (flow) => flow.step('risky', { effect: 'once', run: fail }), (flow) => flow.output(() => 'safe'))
      .waitFor('shipped', { payload: z.string() })
      .human('review', { answer: z.boolean() })
      .output(({ count, review }) => ({ count, review })),
    ['Advice.'],
    ['"output":{"count":2,"review":true}'],
    {
      async drive(handle) {
        await handle.approve(await waiting(handle));
        await handle.signal('shipped', 'today');
        await handle.answer(await waiting(handle), true);
      },
    },
  ),
  'unknown-outcome': scenario(
    workflow({ name: 'unknown-outcome' }).step('charge', { effect: 'once', run: () => 'charged' }),
    [],
    ['unknown_outcome', 'by a person'],
    {
      before: (app) => void app.crash({ when: 'during', step: 'charge' }),
      drive: async (handle) => handle.answer(await waiting(handle), 'by a person'),
    },
  ),
  dropped: scenario(
    workflow({ name: 'dropped' }).step('charge', { effect: 'once', run: () => 'charged' }),
    [],
    ['"claim":true', 'before it began'],
    {
      worker: { maxConcurrentActivityTaskPolls: 10, enableNonLocalActivities: false },
      async drive(handle, app) {
        await dropTask(app);
        await dropTask(app);
        return handle.id;
      },
    },
  ),
  'late-child': scenario(
    workflow({ name: 'late-child' }).agent('asks', agent({ name: 'asker', model, tools: [pay] }), () => 'Pay'),
    [call('pay'), 'Paid.'],
    ['perdure.probe', 'pay 7'],
    {
      async drive(handle, app) {
        const id = await waiting(handle);
        await app.advance('1h');
        await handle.approve(id);
      },
    },
  ),
  undo: scenario(
    workflow({ name: 'undo' })
      .step('first', { ...read(1), undo: () => undefined })
      .step('second', { ...read(2), undo: fail })
      .step('third', { effect: 'once', run: fail }),
    [],
    ['"undone":["first"]', 'undo_failed'],
  ),
  cancel: scenario(
    workflow({ name: 'cancel' })
      .step('first', { ...read(1), undo: () => undefined })
      .agent('asks', agent({ name: 'asker', model, tools: [pay] }), () => 'Pay'),
    [call('pay')],
    ['"status":"cancelled"', '"undone":["first"]'],
    { drive: (handle) => waiting(handle).then(() => handle.cancel()) },
  ),
  timeout: scenario(workflow({ name: 'timeout', timeout: '1d' }).waitFor('never'), [], ['"code":"timeout"'], {
    drive: (_handle, app) => app.advance('2d'),
  }),
  'continue-as-new': scenario(
    agent({ name: 'long', model, tools: [simple('save', 'idempotent'), helper] }),
    [call('save'), call('helper', { input: 'Help me' }), 'Helped.', call('save', { id: '8' }), 'Done.'],
    ['CONTINUED_AS_NEW', 'perdure.finish'],
    { historyEvents: 20 },
  ),
  store: scenario(
    workflow({ name: 'store' })
      .step('large', { effect: 'read', run: () => 'x'.repeat(33_000) })
      .output(({ large }) => large.length),
    [],
    ['"$ref"', '"output":33000'],
  ),
  'fork-agent': scenario(
    agent({ name: 'forked', model, tools: [lookup] }),
    [call('lookup'), { fault: 'rejected' }, 'Done.'],
    ['"fork":{"kind":"agent"', 'Done.'],
    { drive: (handle) => handle.result().then(() => ended(handle.fork({ id: 'fork-agent', model: 'groq:b' }))) },
  ),
  'fork-workflow': scenario(
    workflow({ name: 'resumed' })
      .step('first', read(1))
      .agent('second', agent({ name: 'worker', model, tools: [lookup] }), () => 'Work'),
    [call('lookup'), { fault: 'rejected' }, 'Done.'],
    ['"reused":true', '"output":"Done."'],
    { drive: (handle) => handle.result().then(() => ended(handle.fork({ id: 'fork-workflow' }))) },
  ),
};
