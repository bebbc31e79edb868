import { agent, tool, workflow } from 'perdure';
import { z } from 'zod';
import { backendOf } from '../../src/client/app';
import { collect, eventually, historyOf, latch, pendingOf, sleep, untilAborted, useHarness } from '../support/harness';

const harness = useHarness();
const flow = (options = {}) => workflow({ name: 'flow', ...options });
const read = <Value>(run: (scope: any, call: any) => Value) => ({ effect: 'read' as const, retry: 1, run });
const fail = (message: string) => read(() => Promise.reject(new Error(message)));
const run = async (definition, input: unknown = null, options = {}): Promise<any> =>
  (await harness.serve([definition], options)).run(definition, input);

describe.each([
  ['in one execution', {}],
  ['continuing as new at every chance', { historyEvents: 1 }],
])('%s', (_how, options) => {
  test('values pass through every kind of node', async () => {
    harness.provider.respond(({ prompt }) => JSON.stringify({ level: prompt.includes('42') ? 'high' : 'low' }));
    const risk = agent({ name: 'risk', model: 'openai:m', output: z.object({ level: z.enum(['low', 'high']) }) });
    const double = tool({
      name: 'double',
      description: '',
      input: z.object({ n: z.number() }),
      effect: 'idempotent',
      run: ({ n }) => n * 2,
    });
    const shout = workflow({ name: 'shout', input: z.string() }).output(({ input }) => input.toUpperCase());
    const all = workflow({ name: 'all', input: z.object({ n: z.number().default(21) }) })
      .tool('twice', double, ({ input }) => input)
      .agent('assessed', risk, ({ twice }) => `Assess ${twice}`)
      .parallel('both', {
        child: (branch) => branch.workflow('loud', shout, ({ assessed }) => assessed.level),
        rest: (branch) => branch.sleep('nap', 5).step('who', { effect: 'once', run: ({ context }) => context.user }),
      })
      .map(
        'grid',
        () => [1, 2],
        (row) =>
          row.map(
            'cells',
            () => [10, 20],
            (cell) => cell.output(({ x, item, index }) => x * item + index),
          ),
        { as: 'x' },
      )
      .loop(
        'sum',
        () => 0,
        (round) => round.output(({ state, round: n }) => state + n),
        { max: 10, until: ({ state }) => state >= 6 },
      )
      .branch('route', ({ assessed }) => assessed.level, {
        low: (low) => low,
        high: (high) => high.waitFor('signed', { payload: z.string() }),
      })
      .attempt(
        'safe',
        (body) => body.step('risky', fail('No luck')),
        (fallback) => fallback.output(({ error }) => `${error.node}: ${error.message}`),
      )
      .output(({ twice, both, grid, sum, route, safe }) => ({ twice, both, grid, sum, route, safe }));

    const handle = await (await harness.serve([all], options)).start(all, {}, { context: { user: 'u1' } });
    await handle.signal('signed', 7);
    await handle.signal('signed', 'early');
    const result = await handle.result();
    expect(result).toMatchObject({
      status: 'completed',
      error: null,
      undone: [],
      failedUndos: [],
      tokensUsed: harness.provider.billed,
    });
    expect(result.output).toEqual({
      twice: 42,
      both: { child: 'HIGH', rest: 'u1' },
      grid: [
        [10, 21],
        [20, 41],
      ],
      sum: 6,
      route: 'early',
      safe: 'safe/body/risky: No luck',
    });
    expect(result.nodes.find(({ path }) => path === 'assessed')).toMatchObject({
      type: 'agent',
      status: 'completed',
      result: { success: true, modelName: 'openai:m' },
    });
    const events = await collect(handle.events());
    const started = events.filter((event) => event.type === 'node' && event.depth === 0 && event.status === 'running');
    expect(started.map(({ path }: any) => String(path)).sort()).toEqual(result.nodes.map(({ path }) => path).sort());
    expect(events.filter(({ type }) => type === 'warning')).toMatchObject([
      { message: expect.stringContaining('was dropped') },
    ]);
  });

  test('on a failure, siblings stop first, then undos run in reverse, and a failed one is reported', async () => {
    const log: string[] = [];
    const slowStarted = latch();
    const undoable = (name: string, undo = () => void log.push(`undo ${name}`)) => ({
      effect: 'idempotent' as const,
      run: () => name,
      undo,
    });
    let stepKey = '';
    const saga = flow()
      .step('first', undoable('first'))
      .step(
        'second',
        undoable('second', () => {
          throw new Error('Too late');
        }),
      )
      .attempt(
        'kept',
        (body) => body.step('inner', undoable('inner')),
        (fallback) => fallback,
      )
      .attempt(
        'tried',
        (body) => body.step('early', undoable('early')).step('no', fail('No')),
        (fallback) => fallback,
      )
      .parallel('race', {
        slow: (branch) =>
          branch.step('hold', {
            effect: 'once',
            run: (_scope, { signal, idempotencyKey }) => {
              stepKey = idempotencyKey;
              slowStarted.open();
              return untilAborted(signal).finally(() => sleep(100).then(() => log.push('hold stopped')));
            },
            undo: (_scope, call) =>
              log.push(`undo hold ${call.outcome} ${call.stepKey === stepKey} ${call.idempotencyKey === stepKey}`),
          }),
        bad: (branch) =>
          branch.step('boom', {
            effect: 'once',
            run: () => slowStarted.opened.then(() => Promise.reject(new Error('Boom'))),
            undo: () => log.push('undo boom'),
          }),
      });
    const result = await run(saga, null, options);

    expect(log).toEqual(['undo early', 'hold stopped', 'undo hold unknown true false', 'undo inner', 'undo first']);
    expect(result).toMatchObject({
      status: 'failed',
      output: null,
      error: { code: 'step_failed', message: 'Boom', node: 'race/bad/boom' },
      undone: ['tried/body/early', 'race/slow/hold', 'kept/body/inner', 'first'],
      failedUndos: [{ node: 'second', message: 'Too late' }],
    });
    expect(result.nodes.slice(-3).map(({ path, status }) => `${path} ${status}`)).toEqual([
      'race/bad/boom failed',
      'race/slow/hold cancelled',
      'race failed',
    ]);
  });

  test('a cancel reaches a child, and both undo', async () => {
    const log: string[] = [];
    const step = (name: string) => ({
      effect: 'once' as const,
      run: () => name,
      undo: (_scope, { value }) => log.push(value),
    });
    const child = workflow({ name: 'child' }).step('b', step('b')).human('ok', { answer: z.boolean() });
    const parent = flow()
      .step('a', step('a'))
      .workflow('inner', child, () => null);
    const handle = await (await harness.serve([parent], options)).start(parent, null);
    await pendingOf(handle);
    await handle.cancel();
    expect(await handle.result()).toMatchObject({
      status: 'cancelled',
      undone: ['a'],
      error: { code: 'cancelled', node: 'inner' },
    });
    expect(log).toEqual(['b', 'a']);
    expect(await handle.pending()).toEqual([]);
  });
});

test('a map keeps order and its bound, and gives each item its own key', async () => {
  let active = 0;
  let peak = 0;
  const keys = new Set();
  const full = latch();
  const work = async ({ item }, { idempotencyKey }) => {
    keys.add(idempotencyKey);
    if ((peak = Math.max(peak, ++active)) === 5) full.open();
    await full.opened.then(() => sleep((item * 7) % 20));
    active--;
    return item * 2;
  };
  const items = [...Array(40).keys()];
  const result = await run(
    flow().map(
      'all',
      () => items,
      (each) => each.step('work', { effect: 'idempotent', run: work }),
      { concurrency: 5 },
    ),
  );
  expect(result.output).toEqual(items.map((item) => item * 2));
  expect([peak, keys.size]).toEqual([5, 40]);
});

test('a map stops at the first failure, or collects errors', async () => {
  const seen: number[] = [];
  const body = (each) =>
    each.step(
      'work',
      read(({ item }) => (seen.push(item), item === 2 ? Promise.reject(new Error('Two')) : item)),
    );
  const app = await harness.serve([
    workflow({ name: 'fast' }).map('all', () => [1, 2, 3], body, { concurrency: 1 }),
    workflow({ name: 'patient' }).map('all', () => [1, 2, 3], body, { errors: 'collect' }),
    workflow({ name: 'empty' }).map('all', () => [], body),
  ]);
  expect(await app.run('fast')).toMatchObject({ status: 'failed', error: { node: 'all[1]/work' } });
  expect(seen).toEqual([1, 2]);
  expect((await app.run('patient')).output).toEqual([
    { ok: true, value: 1 },
    { ok: false, error: { code: 'step_failed', message: 'Two', node: 'all[1]/work' } },
    { ok: true, value: 3 },
  ]);
  expect((await app.run('empty')).output).toEqual([]);
});

test('a large map and a long loop continue as new, with history linear in their size', async () => {
  const big = workflow({ name: 'big', input: z.number() })
    .map(
      'all',
      ({ input }) => [...Array(input).keys()],
      (each) =>
        each.step(
          'work',
          read(({ item }) => item + 1),
        ),
      { concurrency: 50 },
    )
    .loop(
      'sum',
      () => 0,
      (round) => round.output(({ state, round: n, all }) => state + all[n]),
      { max: 1e6, until: ({ round, input }) => round === input },
    );
  const app = await harness.serve([big], { historyEvents: 200 });
  const bytes: number[] = [];
  for (const size of [150, 600]) {
    const handle = await app.start(big, size);
    const result = await handle.result();
    expect(result.output).toBe((size * (size + 1)) / 2);
    expect(result.nodes).toHaveLength(2 * size + 2);
    const history = await historyOf(app, handle.id);
    expect(history.executions).toBeGreaterThan(1);
    bytes.push(history.bytes / size);
  }
  expect(bytes[1]).toBeLessThan(bytes[0] * 1.5);
});

test('a loop fails at its cap, unless it is told to go on', async () => {
  const counting = (name: string, onMax?) =>
    workflow({ name }).loop(
      'count',
      () => 0,
      (round) => round.output(({ state }) => state + 1),
      { max: 3, until: () => false, onMax },
    );
  const app = await harness.serve([counting('strict'), counting('lenient', 'continue')]);
  expect(await app.run('strict')).toMatchObject({ error: { code: 'loop_limit', node: 'count' } });
  expect((await app.run('lenient')).output).toBe(3);
});

test('a step that throws is tried three times, unless it is once', async () => {
  const attempts = { idempotent: 0, once: 0 };
  const failing = (effect: 'idempotent' | 'once') =>
    workflow({ name: effect }).step('work', {
      effect,
      run: () => (attempts[effect]++, Promise.reject(new Error('No'))),
    });
  const app = await harness.serve([failing('idempotent'), failing('once')]);
  await Promise.all([app.run('idempotent'), app.run('once')]);
  expect(attempts).toEqual({ idempotent: 3, once: 1 });
});

test('a once step with an unknown outcome waits for a person to retry it, supply its value or fail it', async () => {
  const undone: string[] = [];
  const risky = flow().step('pay', {
    effect: 'once',
    timeout: 50,
    run: (_scope, { signal, attempt }) => (attempt === 1 ? untilAborted(signal) : 'again'),
    undo: (_scope, { outcome }) => undone.push(outcome),
  });
  const app = await harness.serve([risky]);
  const after = async (decide) => {
    const handle = await app.start(risky, null);
    const [item] = await pendingOf(handle);
    expect(item).toMatchObject({ kind: 'unknown_outcome', node: 'pay' });
    await decide(handle, item.id);
    return handle.result();
  };
  expect((await after((handle, id) => handle.approve(id))).output).toBe('again');
  expect((await after((handle, id) => handle.answer(id, 'by hand'))).output).toBe('by hand');
  expect(await after((handle, id) => handle.reject(id))).toMatchObject({
    error: { code: 'outcome_unknown' },
    undone: ['pay'],
  });
  expect(undone).toEqual(['unknown']);
});

test('a human node validates its answer, shows in status, and takes its default at the deadline', async () => {
  const asking = flow()
    .step(
      'order',
      read(() => 7),
    )
    .human('late', { answer: z.number(), timeout: 50, default: 1 })
    .human('review', { prompt: ({ order }) => `Pay ${order}?`, answer: z.object({ ok: z.boolean() }) })
    .output(({ late, review }) => [late, review.ok]);
  const handle = await (await harness.serve([asking])).start(asking, null);
  const item = await eventually(async () => (await handle.pending()).find(({ node }) => node === 'review'));
  expect(item).toMatchObject({ kind: 'question', prompt: 'Pay 7?', schema: { required: ['ok'] } });
  expect(await handle.status()).toMatchObject({
    status: 'waiting',
    kind: 'workflow',
    nodes: [{ id: 'order', status: 'completed' }, { id: 'late' }, { id: 'review', status: 'running' }],
  });
  await expect(handle.answer(item.id, { ok: 'yes' })).rejects.toMatchObject({
    code: 'invalid_input',
    message: expect.stringContaining('ok: '),
  });
  await expect(handle.approve(item.id)).rejects.toThrow(/takes answer or reject/);
  await handle.answer(item.id, { ok: true });
  expect((await handle.result()).output).toEqual([1, true]);
});

test('deadlines fail a wait, a node and a workflow, and an attempt falls back', async () => {
  const app = await harness.serve([
    workflow({ name: 'wait' }).waitFor('paid', { timeout: 50 }),
    workflow({ name: 'node' }).parallel('all', { one: (branch) => branch.sleep('nap', '1h') }, { timeout: 50 }),
    workflow({ name: 'whole', timeout: 50 }).sleep('nap', () => ({ until: new Date(Date.now() + 1e7) })),
    workflow({ name: 'fallback' }).attempt(
      'try',
      (body) => body.sleep('nap', '1h'),
      (next) => next.output(({ error }) => error.code),
      { timeout: 50 },
    ),
  ]);
  for (const name of ['wait', 'node', 'whole'])
    expect(await app.run(name)).toMatchObject({ status: 'failed', error: { code: 'timeout' } });
  expect((await app.run('fallback')).output).toBe('timeout');
});

test('a tool node asks for approval, and runs with the edited arguments', async () => {
  const pay = tool({
    name: 'pay',
    description: '',
    input: z.object({ sum: z.number() }),
    effect: 'once',
    approval: ({ sum }) => sum > 10,
    run: ({ sum }) => sum,
  });
  const paying = flow()
    .tool('small', pay, () => ({ sum: 1 }))
    .tool('large', pay, () => ({ sum: 99 }));
  const handle = await (await harness.serve([paying])).start(paying, null);
  const [item] = await pendingOf(handle);
  expect(item).toMatchObject({ node: 'large', input: { sum: 99 } });
  await handle.approve(item.id, { input: { sum: 50 } });
  expect((await handle.result()).output).toBe(50);
});

test('an agent node fails if its run fails or its goal is unmet, and its usage still counts', async () => {
  harness.provider.respond(({ prompt }) => (prompt === 'refuse' ? { text: 'No', stop: 'refusal' } : 'Tried'));
  const worker = agent({
    name: 'worker',
    model: 'openai:m',
    goal: { objective: 'Win', maxContinuations: 0, judge: () => ({ met: false, reason: 'Lost' }) },
  });
  const using = workflow({ name: 'using', input: z.string() }).agent('work', worker, ({ input }) => input, {
    retry: { attempts: 2, delay: 1 },
  });
  const app = await harness.serve([using]);
  expect(await app.run(using, 'refuse')).toMatchObject({
    error: { code: 'refused', node: 'work' },
    tokensUsed: harness.provider.billed,
  });
  expect(harness.provider.requests).toHaveLength(2);
  expect(await app.run(using, 'try')).toMatchObject({
    error: { code: 'goal_unmet', message: expect.stringContaining('Lost') },
    nodes: [{ result: { goalMet: false } }],
  });
});

test.each([
  ['at is a Date', { at: new Date() }],
  ['by is a Map', { by: new Map() }],
  ['list.1 is undefined', { list: [1, undefined] }],
  ['n is NaN', { n: NaN }],
  ['money is a Money', { money: new (class Money {})() }],
])('a value whose field %s fails its node', async (problem, value) => {
  expect(
    await run(
      flow().step(
        'make',
        read(() => value as any),
      ),
    ),
  ).toMatchObject({ error: { code: 'invalid_value', node: 'make', message: expect.stringContaining(problem) } });
});

test('a closure that changes its scope changes nothing for the next, and large values pass whole', async () => {
  const text = 'é'.repeat(3_000_000);
  const result = await run(
    flow()
      .step(
        'list',
        read(() => [3, 1, 2]),
      )
      .step(
        'sorted',
        read(({ list }) => list.sort((a, b) => a - b)),
      )
      .step(
        'nothing',
        read(() => undefined),
      )
      .step(
        'text',
        read(() => text),
      )
      .output(({ list, sorted, nothing, text: large }) => ({
        list,
        sorted,
        nothing: nothing === undefined,
        large,
        lookalike: { $ref: 'abc', bytes: 1 },
      })),
  );
  expect(result.output).toEqual({
    list: [3, 1, 2],
    sorted: [1, 2, 3],
    nothing: true,
    large: text,
    lookalike: { $ref: 'abc', bytes: 1 },
  });
});

test('a plain client starts a workflow, signals it by the name of the event, and is told of bad input', async () => {
  const waiting = workflow({ name: 'waiting', input: z.object({ n: z.number() }) })
    .waitFor('paid')
    .output(({ input, paid }) => [input.n, paid]);
  const { client } = backendOf(await harness.serve([waiting]));
  const { taskQueue } = harness.queue;
  const handle = await client.workflow.start('waiting', { taskQueue, workflowId: taskQueue, args: [{ n: 1 }] });
  await handle.signal('paid', { value: 5 });
  expect(await handle.result()).toMatchObject({ status: 'completed', output: [1, { value: 5 }] });
  expect(await client.workflow.execute('waiting', { taskQueue, workflowId: taskQueue, args: [{}] })).toMatchObject({
    status: 'failed',
    error: { code: 'invalid_input' },
  });
});

test('a terminated child fails its node, also after the parent has continued as new', async () => {
  const child = workflow({ name: 'child' }).human('ok', { answer: z.boolean() });
  const parent = flow().workflow('inner', child, () => null);
  const app = await harness.serve([parent], { historyEvents: 8 });
  const handle = await app.start(parent, null);
  const [item] = await pendingOf(handle);
  await eventually(async () => (await historyOf(app, handle.id)).executions > 1);
  await backendOf(app).client.workflow.getHandle(item.runId).terminate();
  expect(await handle.result()).toMatchObject({ error: { code: 'terminated', node: 'inner' }, usageComplete: false });
});

test('an input whose fields all have defaults may be left out', async () => {
  const nightly = workflow({ name: 'nightly', input: z.object({ minimum: z.number().default(3) }) }).output(
    ({ input }) => input,
  );
  const app = await harness.serve([nightly]);
  expect((await app.run('nightly')).output).toEqual({ minimum: 3 });
  const schedule = { id: harness.queue.taskQueue, target: nightly, input: { minimum: 'x' }, every: '1d' as const };
  await expect(app.schedules.create(schedule)).rejects.toThrow(/minimum: /);
});

test('mistakes in a definition fail when it is made, and name the node', () => {
  const base: any = flow().step(
    'one',
    read(() => 1),
  );
  expect(() =>
    base.step(
      'one',
      read(() => 1),
    ),
  ).toThrow(/node "one".*duplicate/);
  expect(() =>
    base.map(
      'all',
      () => [],
      (each) =>
        each.step(
          'one',
          read(() => 1),
        ),
    ),
  ).toThrow(/node "one".*duplicate/);
  expect(() =>
    base.step(
      'input',
      read(() => 1),
    ),
  ).toThrow(/node "input".*reserved/);
  expect(() => base.branch('pick', () => 'a', {})).toThrow(/node "pick".*at least one case/);
  expect(() => base.branch('pick', () => 'a', { a: undefined })).toThrow(/node "pick".*"a" must be a function/);
  expect(() =>
    base.loop(
      'again',
      () => 0,
      (round) => round,
      {},
    ),
  ).toThrow(/node "again".*max must be/);
  expect(() => base.sleep('nap', 'a while')).toThrow(/node "nap".*duration/);
  expect(() => base.step('two', { run: () => 1 })).toThrow(/node "two".*effect must be/);
  expect(() =>
    base
      .output(() => 1)
      .step(
        'two',
        read(() => 1),
      ),
  ).toThrow(/node "two".*follow output/);
});

test('a run that is cancelled before any worker has seen it does nothing', async () => {
  const pay = jest.fn();
  const paying = flow().step('pay', { effect: 'once', run: pay });
  const handle = await (await harness.connect()).start(paying, null);
  await handle.cancel();
  await harness.serve([paying]);
  expect((await handle.result()).status).toBe('cancelled');
  expect(pay).not.toHaveBeenCalled();
});

test('signals that make no sense do not wedge a run, and a cron start is refused', async () => {
  const waiting = flow().waitFor('paid', { payload: z.object({ value: z.number(), unit: z.string() }) });
  const app = await harness.serve([waiting]);
  const { client } = backendOf(app);
  const handle = await app.start(waiting, null);
  const plain = client.workflow.getHandle(handle.id);
  for (const name of ['report', 'ask', 'grant', 'turn', 'decide', 'event', 'advance'])
    await plain.signal(`perdure.${name}`, null);
  const payloads = [{ metadata: { encoding: Buffer.from('binary/protobuf') }, data: Buffer.from([8, 1]) }];
  await client.workflowService.signalWorkflowExecution({
    namespace: 'default',
    workflowExecution: { workflowId: handle.id },
    signalName: 'paid',
    input: { payloads },
  });
  await plain.signal('perdure.event', 'paid', { value: 42, unit: 'kg' });
  expect((await handle.result()).output).toEqual({ value: 42, unit: 'kg' });

  const { taskQueue } = harness.queue;
  const cron = await client.workflow.start('flow', { taskQueue, workflowId: taskQueue, cronSchedule: '@every 1s' });
  const firing = client.workflow.getHandle(taskQueue, cron.firstExecutionRunId);
  expect(await eventually(async () => ((await firing.describe()).memo?.perdure as any)?.errorCode)).toBe(
    'invalid_input',
  );
  await client.workflow.getHandle(taskQueue).terminate();
});

test('a long list in the scope reads and writes like any other field', async () => {
  const list = [...Array(200).keys()];
  const changing = flow()
    .step(
      'changed',
      read(({ input }) => (input.a.reverse(), (input.b = [1]), { ...input })),
    )
    .output(({ input, changed }) => ({ input, changed }));
  expect((await run(changing, { a: list, b: list })).output).toEqual({
    input: { a: list, b: list },
    changed: { a: list.toReversed(), b: [1] },
  });
});
