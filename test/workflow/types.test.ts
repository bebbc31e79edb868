import { spawnSync } from 'node:child_process';
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import path from 'node:path';

// Each sample is compiled against the built package, as a user's program would be.

const PRELUDE = `
import { agent, type App, tool, workflow } from 'perdure';
import { z } from 'zod';
type Same<A, B> = (<T>() => T extends A ? 1 : 2) extends <T>() => T extends B ? 1 : 2 ? true : false;
declare function is<Expected>(): <Actual>(value: Actual, ...proof: Same<Actual, Expected> extends true ? [] : [never]) => Actual;
declare const app: App;
interface Order { id: string; items: { sku: string }[]; note?: string }
declare const order: Order;
const risk = agent({ name: 'risk', model: 'a:b', output: z.object({ level: z.enum(['low', 'high']) }) });
const add = tool({ name: 'add', description: '', input: z.object({ n: z.number() }), effect: 'read', run: async ({ n }) => n + 1 });
const child = workflow({ name: 'child', input: z.object({ id: z.string() }) }).output(({ input }) => input.id.length);
const base = workflow({ name: 'w', input: z.object({ orderId: z.string() }) })
  .step('order', { effect: 'read', run: async () => order })
  .agent('risk', risk, ({ order }) => order.id);
`;

const COMPILES = {
  scope: `
    const claim = base
      .map('checks', ({ order }) => order.items, (flow) => flow.step('check', { effect: 'read', run: ({ item }) => is<string>()(item.sku).length }), { concurrency: 20 })
      .map('grid', () => [1], (row) => row.map('cells', () => ['a'], (cell) => cell.output(({ x, item }) => is<number>()(x) + is<string>()(item))), { as: 'x' })
      .map('nested', () => [1], (row) => row.map('cells', () => ['a'], (cell) => cell.output(({ item }) => is<string>()(item))))
      .map('found', () => [1], (flow) => flow.output(({ item }) => ['a'].at(item)))
      .map('tries', () => [1], (flow) => flow.output(({ item }) => item), { errors: 'collect' })
      .branch('verdict', ({ risk }) => risk.level, {
        low: (flow) => flow.output(() => ({ ok: true })),
        high: (flow) => flow.human('review', { answer: z.object({ ok: z.boolean() }), timeout: '3d' }),
      })
      .branch('big', ({ checks }) => checks.length > 1, { true: (flow) => flow.output(() => 1), false: (flow) => flow })
      .parallel('both', { a: (flow) => flow.tool('sum', add, () => ({ n: 1 })), b: (flow) => flow.workflow('size', child, ({ order }) => order) })
      .loop('count', () => ({ n: 0 }), (flow) => flow.output(({ state, round }) => ({ n: state.n + round })), { max: 3, until: ({ state }) => state.n > 1 })
      .waitFor('paid', { payload: z.number(), timeout: '1h', default: null })
      .attempt('safe', (flow) => flow.output(() => 1), (flow) => flow.output(({ error }) => error.message))
      .step('payment', {
        effect: 'idempotent',
        run: ({ verdict }, { idempotencyKey }) => (verdict.ok ? Promise.resolve(idempotencyKey) : null),
        undo: (_scope, { value }) => is<string | null | undefined>()(value),
      })
      .step('log', { effect: 'once', run: async () => {} })
      .output((scope) => {
        is<number[]>()(scope.checks);
        is<(string | null)[]>()(scope.found);
        is<string[][]>()(scope.grid);
        is<number | null>()(scope.big);
        is<{ a: number; b: number }>()(scope.both);
        is<number | null>()(scope.paid);
        is<string | number>()(scope.safe);
        for (const each of scope.tries) each.ok ? is<number>()(each.value) : is<string>()(each.error.message);
        return { paid: scope.payment !== null, n: scope.count.n };
      });
    const result = await app.run(claim, { orderId: '7' });
    if (result.status === 'completed') is<{ paid: boolean; n: number }>()(result.output);
    else is<string | null>()(result.error.node);`,
  agents: `
    const plain = agent({ name: 'plain', model: ['a:b', 'c:d'], tools: [add, risk, child], instructions: async (input, context) => input + context.user });
    const typed = await app.run(risk, 'Hi');
    if (typed.success) is<'low' | 'high'>()(typed.output.level);
    else is<string>()(typed.error);
    const text = await app.run(plain, 'Hi');
    if (text.success) is<string>()(text.output);
    const perRun = await app.stream(plain, 'Hi', { output: z.array(z.number()) }).result();
    if (perRun.success) is<number[]>()(perRun.output);
    const lenient = await app.run(agent({ name: 'l', model: 'a:b', output: z.number(), onInvalidOutput: 'text' }), 'Hi');
    if (lenient.success) is<string | number>()(lenient.output);
    agent({ name: 'j', model: 'a:b', output: z.object({ n: z.number() }), accept: ({ output }) => output.n > 1, goal: { objective: '', judge: ({ output }) => ({ met: output.n > 1, reason: '' }) } });
    for await (const event of app.thread(risk, 'a').stream('Hi')) if (event.type === 'text') is<string>()(event.text);`,
  hundredNodes: `
    const long = workflow({ name: 'long' }).step('n0', { effect: 'read', run: () => ({ v: 0 }) })
    ${Array.from({ length: 99 }, (_, n) => `.step('n${n + 1}', { effect: 'read', run: async ({ n${n}, ...rest }) => ({ v: n${n}.v + String(rest.input).length }) })`).join('\n')}
    .output(({ n99 }) => n99.v);
    const result = await app.run(long, null);
    if (result.status === 'completed') is<number>()(result.output);`,
};

const FAILS = {
  wrongField: [`base.output(({ order }) => order.total);`, /'total' does not exist/],
  laterNode: [`base.output(({ payment }) => payment);`, /'payment' does not exist/],
  missingCase: [`base.branch('b', ({ risk }) => risk.level, { low: (flow) => flow });`, /'high' is missing/],
  openCases: [`base.branch('b', ({ order }) => order.id, { a: (flow) => flow });`, /union of literals/],
  wrongChildInput: [`base.workflow('c', child, () => ({ id: 7 }));`, /'number' is not assignable to type 'string'/],
  wrongToolInput: [`base.tool('t', add, () => ({ n: 'one' }));`, /'string' is not assignable to type 'number'/],
  wrongRunInput: [`await app.run(base, { orderId: 7 });`, /'number' is not assignable to type 'string'/],
  wrongLoopState: [
    `base.loop('l', () => 0, (flow) => flow.output(() => 'a'), { max: 1 });`,
    /'string' is not assignable to type 'number'/,
  ],
  loopWithoutCap: [`base.loop('l', () => 0, (flow) => flow.output(() => 1), {});`, /'max' is missing/],
  stepGivesDate: [`base.step('s', { effect: 'read', run: async () => ({ at: new Date() }) });`, /stored as JSON/],
  outputGivesMap: [`base.output(({ order }) => new Map([[order.id, 1]]));`, /stored as JSON/],
  outputGivesInstance: [`class Money { add() {} }\nbase.output(() => [new Money()]);`, /stored as JSON/],
  toolGivesBigint: [
    `base.tool('t', tool({ name: 'b', description: '', input: z.object({}), effect: 'read', run: () => 1n }), () => ({}));`,
    /stored as JSON/,
  ],
  agentGivesDate: [`agent({ name: 'a', model: 'a:b', output: z.object({ at: z.coerce.date() }) });`, /stored as JSON/],
  toolWithoutEffect: [
    `tool({ name: 't', description: '', input: z.object({}), run: () => 1 });`,
    /'effect' is missing/,
  ],
  uncheckedOutput: [`(await app.run(risk, 'Hi')).output.level;`, /possibly 'null'/],
  wrongProof: [`is<string>()(1);`, /Expected 2 arguments/],
} as const;

const errors = new Map<string, string>();
beforeAll(() => {
  mkdirSync('.scratch', { recursive: true });
  const folder = mkdtempSync('.scratch/types-');
  const samples = [...Object.entries(COMPILES), ...Object.entries(FAILS).map(([name, [code]]) => [name, code])];
  for (const [name, code] of samples) writeFileSync(path.join(folder, `${name}.mts`), PRELUDE + code);
  const compilerOptions = {
    strict: true,
    noEmit: true,
    module: 'nodenext',
    target: 'es2022',
    skipLibCheck: true,
    types: ['node'],
    noErrorTruncation: true,
  };
  writeFileSync(path.join(folder, 'tsconfig.json'), JSON.stringify({ compilerOptions }));
  const { stdout } = spawnSync(path.resolve('node_modules/.bin/tsc'), ['-p', '.', '--pretty', 'false'], {
    cwd: folder,
    encoding: 'utf8',
  });
  rmSync(folder, { recursive: true });
  for (const report of stdout.split(/^(?=\S)/m)) {
    const name = report.split('.mts')[0];
    errors.set(name, (errors.get(name) ?? '') + report);
  }
});

test.each(Object.keys(COMPILES))('the sample "%s" compiles, with its types inferred', (name) => {
  expect(errors.get(name)).toBeUndefined();
});

test.each(Object.entries(FAILS))('the sample "%s" does not compile', (name, [, reason]) => {
  expect(errors.get(name)).toMatch(reason);
});
