import { SpanKind, SpanStatusCode, trace } from '@opentelemetry/api';
import {
  InMemorySpanExporter,
  NodeTracerProvider,
  type ReadableSpan,
  SimpleSpanProcessor,
  TraceIdRatioBasedSampler,
} from '@opentelemetry/sdk-trace-node';
import { agent, tool, workflow } from 'perdure';
import { z } from 'zod';
import { eventually, historyOf, pendingOf, useHarness } from '../support/harness';

const harness = useHarness();
const exporter = new InMemorySpanExporter();
const model = 'openai:gpt-5.6-luna';

function register(options: ConstructorParameters<typeof NodeTracerProvider>[0] = {}) {
  trace.disable();
  trace.setGlobalTracerProvider(
    new NodeTracerProvider({ spanProcessors: [new SimpleSpanProcessor(exporter)], ...options }),
  );
}
beforeAll(() => new NodeTracerProvider().register());
beforeEach(() => {
  exporter.reset();
  register();
});

/** Each span as its path from a span with no parent. */
function paths() {
  const spans = exporter.getFinishedSpans();
  const pathOf = ({ name, parentSpanContext: parent }: ReadableSpan): string => {
    if (!parent) return name;
    const above = spans.find((span) => span.spanContext().spanId === parent.spanId);
    return `${above ? pathOf(above) : 'MISSING'} > ${name}`;
  };
  return spans.map(pathOf).sort();
}
const traces = () => new Set(exporter.getFinishedSpans().map((span) => span.spanContext().traceId));
const named = (name: string) => exporter.getFinishedSpans().find((span) => span.name === name)!;

const lookup = tool({
  name: 'lookup',
  description: 'Looks up.',
  input: z.object({ word: z.string() }),
  effect: 'read',
  async run({ word }) {
    await new Promise(setImmediate);
    trace.getTracer('user').startSpan('SELECT').end();
    if (word === 'bad') throw new Error('SECRET error');
    return 'SECRET result';
  },
});
const clerk = agent({ name: 'clerk', model, instructions: 'SECRET instructions', tools: [lookup] });
const usage = { inputTokens: 100, outputTokens: 10 };
const lookUp = (word: string) =>
  harness.provider.respond(({ turn }) =>
    turn === 0
      ? { calls: [{ name: 'lookup', input: { word }, id: 'call_a' }], usage }
      : { text: 'SECRET reply', usage },
  );

test("a run's span is the parent of its calls, and a tool's own spans nest under the tool's", async () => {
  lookUp('SECRET word');
  await (await harness.serve([clerk])).run(clerk, 'SECRET prompt', { id: 'traced' });

  expect(paths()).toEqual([
    'invoke_agent clerk',
    'invoke_agent clerk > chat gpt-5.6-luna',
    'invoke_agent clerk > chat gpt-5.6-luna',
    'invoke_agent clerk > execute_tool lookup',
    'invoke_agent clerk > execute_tool lookup > SELECT',
  ]);
  expect(traces().size).toBe(1);
  expect(named('chat gpt-5.6-luna').kind).toBe(SpanKind.CLIENT);
  expect(named('chat gpt-5.6-luna').attributes).toMatchObject({
    'gen_ai.operation.name': 'chat',
    'gen_ai.provider.name': 'openai',
    'gen_ai.request.model': 'gpt-5.6-luna',
    'gen_ai.usage.input_tokens': 100,
    'gen_ai.usage.output_tokens': 10,
    'gen_ai.response.finish_reasons': ['end'],
  });
  expect(named('execute_tool lookup').attributes).toMatchObject({ 'gen_ai.tool.call.id': 'call_a' });
  expect(named('invoke_agent clerk').attributes).toMatchObject({
    'gen_ai.agent.name': 'clerk',
    'perdure.run.id': 'traced',
    'perdure.usage.input_tokens': 200,
  });
  expect(JSON.stringify(exporter.getFinishedSpans().map((span) => span.attributes))).not.toContain('SECRET');
});

test('content is in the spans when it is asked for', async () => {
  lookUp('SECRET word');
  await (await harness.serve([clerk], { traceContent: true })).run(clerk, 'SECRET prompt');

  const { attributes } = exporter.getFinishedSpans().findLast(({ name }) => name.startsWith('chat'))!;
  expect(JSON.parse(attributes['gen_ai.input.messages'] as string)).toEqual([
    { role: 'user', parts: [{ type: 'text', content: 'SECRET prompt' }] },
    {
      role: 'assistant',
      parts: [{ type: 'tool_call', id: 'call_a', name: 'lookup', arguments: { word: 'SECRET word' } }],
    },
    { role: 'tool', parts: [{ type: 'tool_call_response', id: 'call_a', response: 'SECRET result' }] },
  ]);
  expect(attributes['gen_ai.output.messages']).toContain('SECRET reply');
  expect(attributes['gen_ai.system_instructions']).toContain('SECRET instructions');
  expect(named('execute_tool lookup').attributes).toMatchObject({
    'gen_ai.tool.call.arguments': '{"word":"SECRET word"}',
    'gen_ai.tool.call.result': '"SECRET result"',
  });
});

test('failures mark their spans with a type and no message', async () => {
  harness.provider.respond(({ turn }) =>
    turn === 0 ? { calls: [{ name: 'lookup', input: { word: 'bad' } }] } : { fault: { status: 401 } },
  );
  await (await harness.serve([clerk])).run(clerk, 'Go');

  const failed = exporter.getFinishedSpans().filter(({ status }) => status.code === SpanStatusCode.ERROR);
  expect(failed.map(({ name, attributes, status }) => [name, attributes['error.type'], status.message])).toEqual([
    ['execute_tool lookup', 'threw', undefined],
    ['chat gpt-5.6-luna', 'provider_auth', undefined],
    ['invoke_agent clerk', 'provider_auth', undefined],
  ]);
});

test('children, continue-as-new and a change of worker make one trace, with nothing doubled by replay', async () => {
  harness.provider.respond(({ turn, tools }) => {
    if (turn > 0) return 'Done';
    return {
      calls: [
        tools[0] === 'clerk' ? { name: 'clerk', input: { input: 'Go' } } : { name: 'lookup', input: { word: 'a' } },
      ],
    };
  });
  const boss = agent({ name: 'boss', model, tools: [clerk] });
  const flow = workflow({ name: 'flow' })
    .loop(
      'rounds',
      () => 0,
      (round) => round.step('count', { effect: 'idempotent', run: ({ state }) => state + 1 }),
      { max: 12 },
    )
    .human('review', { answer: z.boolean() })
    .agent('ask', boss, () => 'Go');
  const first = await harness.serve([flow], { historyEvents: 50 });
  const { id } = await first.start(flow, null);
  const [pending] = await pendingOf(first.get(id));
  await first.close();
  const second = await harness.serve([flow]);
  await second.get(id).answer(pending.id, true);
  expect(await second.get(id).result()).toMatchObject({ status: 'completed' });
  await second.close();
  // A query makes a new worker replay the run to its end.
  const third = await harness.serve([flow]);
  await eventually(async () => (await third.get(id).status()).nodes.length > 0);

  expect((await historyOf(third, id)).executions).toBeGreaterThan(1);
  expect(traces().size).toBe(1);
  const inBoss = 'invoke_workflow flow > invoke_agent boss';
  const inClerk = `${inBoss} > invoke_agent clerk`;
  expect(paths()).toEqual([
    'invoke_workflow flow',
    inBoss,
    ...Array(2).fill(`${inBoss} > chat gpt-5.6-luna`),
    inClerk,
    ...Array(2).fill(`${inClerk} > chat gpt-5.6-luna`),
    `${inClerk} > execute_tool lookup`,
    `${inClerk} > execute_tool lookup > SELECT`,
    ...Array(12).fill('invoke_workflow flow > step rounds/count'),
  ]);
  const seconds = ([whole, nanoseconds]: [number, number]) => whole + nanoseconds / 1e9;
  expect(seconds(named('invoke_workflow flow').startTime)).toBeLessThanOrEqual(
    seconds(named('step rounds/count').startTime),
  );
});

test("each of a thread's messages is a trace, with the conversation's id", async () => {
  harness.provider.respond(() => 'Hello');
  const thread = (await harness.serve([clerk])).thread(clerk, 'traced');
  await thread.run('One');
  await thread.run('Two');

  expect(traces().size).toBe(2);
  expect(paths()).toEqual([
    ...Array(2).fill('invoke_agent clerk'),
    ...Array(2).fill('invoke_agent clerk > chat gpt-5.6-luna'),
  ]);
  expect(named('invoke_agent clerk').attributes['gen_ai.conversation.id']).toBe('thread:clerk:traced');
});

test('a ratio sampler keeps or drops whole runs', async () => {
  register({ sampler: new TraceIdRatioBasedSampler(0.5) });
  harness.provider.respond(() => 'Hello');
  const app = await harness.serve([clerk]);
  await Promise.all(Array.from({ length: 24 }, () => app.run(clerk, 'Go')));

  const { size } = traces();
  expect(size).toBeGreaterThan(0);
  expect(size).toBeLessThan(24);
  expect(paths()).toEqual([
    ...Array(size).fill('invoke_agent clerk'),
    ...Array(size).fill('invoke_agent clerk > chat gpt-5.6-luna'),
  ]);
});

test.each(['onStart', 'onEnd'])('a span processor that throws in %s costs one warning and no run', async (hook) => {
  const broken = Object.assign(new SimpleSpanProcessor(exporter), {
    [hook]: () => {
      throw new Error('Broken');
    },
  });
  register({ spanProcessors: [broken] });
  harness.provider.respond(() => 'Hello');

  expect(await (await harness.serve([clerk])).run(clerk, 'Go')).toMatchObject({ output: 'Hello' });
  expect(harness.provider.requests).toHaveLength(1);
  expect(harness.warnings).toEqual([expect.stringContaining('Broken')]);
});
