import { type ChildProcess, spawn } from 'node:child_process';
import { createInterface } from 'node:readline';
import fc from 'fast-check';
import { agent, type RunEvent, tool, workflow } from 'perdure';
import { z } from 'zod';
import { freePort, isListening } from '../../src/server/ports';
import { collect, envOf, eventually, historyOf, latch, textFrom, useHarness } from '../support/harness';
import { ensureProgram } from '../support/programs';

const harness = useHarness();
const talker = agent({ name: 'talker', model: 'anthropic:m' });
const look = tool({
  name: 'look',
  description: '',
  input: z.object({ n: z.number() }),
  effect: 'once',
  run: ({ n }) => n,
});
const outline = (events: RunEvent[]) =>
  events
    .filter(({ type }) => type !== 'usage')
    .map(({ depth, type }) => `${'>'.repeat(depth)}${type}`)
    .filter((line, at, all) => line !== all[at - 1]);

/** Text that stops after its first piece until it is let go. */
function heldText(first: string, rest: string) {
  const gate = latch();
  const text = (async function* () {
    yield first;
    await gate.opened;
    yield rest;
  })();
  return { text, release: gate.open };
}

test('events come typed and in order, with those of nodes and sub-agents', async () => {
  const helper = agent({ name: 'helper', model: 'openai:m' });
  const boss = agent({ name: 'boss', model: 'anthropic:m', tools: [helper] });
  const flow = workflow({ name: 'flow' }).agent('work', boss, () => 'Lead');
  harness.provider.respond(({ prompt, turn }) =>
    prompt === 'Lead' && turn === 0
      ? { reasoning: 'Hm', calls: [{ name: 'helper', input: { input: 'Help' } }] }
      : `${prompt} done`,
  );
  const stream = (await harness.serve([flow])).stream(flow, null);
  const events = await collect(stream);

  expect(outline(events).join(' ')).toBe(
    'start node child >start >turn >reasoning >tool_call >child >>start >>turn >>text >child >tool_result >turn >text child node end',
  );
  expect(events.find(({ depth, type }) => depth === 2 && type === 'start')).toMatchObject({
    name: 'helper',
    input: 'Help',
  });
  expect(events.find(({ type }) => type === 'tool_result')).toMatchObject({
    name: 'boss',
    toolName: 'helper',
    output: 'Help done',
    executed: true,
  });
  expect(events.at(-1)).toMatchObject({ result: await stream.result() });
});

test('a reader can resume from any cursor, across continue-as-new and children, and miss or repeat nothing', async () => {
  const helper = agent({ name: 'helper', model: 'openai:m', tools: [look] });
  const boss = agent({ name: 'boss', model: 'anthropic:m', tools: [helper, look] });
  harness.provider.respond(({ prompt, turn }) => {
    const delegate =
      prompt === 'Lead' ? ['a', 'b'].map((input) => ({ name: 'helper', input: { input: input + turn } })) : [];
    return turn < 2 ? { text: 'Working', calls: [{ name: 'look', input: { n: turn } }, ...delegate] } : 'Done';
  });
  const handle = await (await harness.serve([boss], { historyEvents: 20 })).start(boss, 'Lead');
  await handle.result();
  const whole = await collect(handle.events());
  const byRun = (events: RunEvent[]) =>
    events.map(({ cursor: _cursor, ...event }) => event).sort((a, b) => a.runId.localeCompare(b.runId));
  await fc.assert(
    fc.asyncProperty(fc.nat(whole.length - 2), async (at) => {
      const rest = await collect(handle.events({ after: whole[at].cursor }));
      expect(byRun([...whole.slice(0, at + 1), ...rest])).toEqual(byRun(whole));
    }),
    { seed: 5, numRuns: 15 },
  );
  await expect(collect(handle.events({ after: 'nonsense' }))).rejects.toMatchObject({ code: 'invalid_input' });
});

test('a reader who reconnects between a dropped attempt and its retry ends with exactly the final text', async () => {
  const held = heldText('Hel', '');
  harness.provider.respond(() =>
    harness.provider.requests.length === 1 ? { text: held.text, fault: 'drop' } : { text: ['Hel', 'lo'] },
  );
  const handle = await (await harness.serve([talker])).start(talker, 'Hi');
  const events: RunEvent[] = [];
  for await (const event of handle.events()) if (events.push(event) && event.type === 'text') break;
  expect(textFrom(events)).toBe('Hel');
  held.release();
  events.push(...(await collect(handle.events({ after: events.at(-1)!.cursor }))));
  expect(events.filter(({ type }) => type === 'reset')).toMatchObject([{ length: 3 }]);
  expect(textFrom(events)).toBe('Hello');
});

test('a result of 1 MB closes the stream, also for a reader who comes after the end', async () => {
  const text = 'x'.repeat(1_000_000);
  harness.provider.respond(() => text);
  const stream = (await harness.serve([talker])).stream(talker, 'Hi');
  const during = await collect(stream);
  const after = await collect((await harness.connect()).get((await stream.handle()).id).events());
  for (const events of [during, after]) {
    expect(textFrom(events)).toBe(text);
    expect(events.at(-1)).toMatchObject({ type: 'end', result: { output: text } });
  }
});

test('10,000 deltas with 20 readers leave as many history events as an unstreamed answer, and a stuck reader holds nothing up', async () => {
  const deltas = Array.from({ length: 10_000 }, (_, n) => `${n % 10}`);
  let readers: RunEvent[][] = [];
  harness.provider.respond(() => ({
    text: (async function* () {
      for (const [at, delta] of deltas.entries()) {
        // The answer goes on only once every reader has caught up, however late they join.
        if (at % 1000 === 0) await eventually(() => readers.every((events) => textFrom(events).length === at));
        yield delta;
      }
    })(),
  }));
  const app = await harness.serve([talker]);
  const quiet = await app.start(talker, 'Hi');
  await quiet.result();

  readers = Array.from({ length: 20 }, () => []);
  const handle = await app.stream(talker, 'Hi').handle();
  const stuck = handle.events()[Symbol.asyncIterator]();
  await stuck.next();
  await Promise.all(
    readers.map(async (events) => {
      for await (const event of handle.events()) events.push(event);
    }),
  );
  for (const events of readers) expect(textFrom(events)).toBe(deltas.join(''));
  expect(readers[0].filter(({ type }) => type === 'text').length).toBeGreaterThan(5);
  expect((await historyOf(app, handle.id)).events).toBe((await historyOf(app, quiet.id)).events);
  await stuck.return!();
});

describe('a reader in another process gets text before the answer is complete, and adds nothing to history', () => {
  let redis: ChildProcess;
  let redisUrl: string;
  beforeAll(async () => {
    const port = await freePort();
    redis = spawn(
      await ensureProgram('redis-server', 'redis-server'),
      ['--port', String(port), '--bind', '127.0.0.1', '--save', ''],
      { stdio: 'ignore' },
    );
    await eventually(() => isListening(port));
    redisUrl = `redis://127.0.0.1:${port}`;
  }, 600_000);
  afterAll(() => void redis.kill());

  const READER = `
    const app = await require('perdure').connect();
    for await (const event of app.get(process.argv[1]).events()) if (event.type === 'text') console.log(event.text);
    await app.close();`;

  test.each(['Temporal alone', 'Redis'])('through %s', async (channel) => {
    const url = channel === 'Redis' ? redisUrl : undefined;
    const app = await harness.serve([talker], { redisUrl: url });
    harness.provider.respond(() => 'Hello');
    const quiet = await app.start(talker, 'Hi');
    await quiet.result();
    const held = heldText('Hel', 'lo');
    harness.provider.respond(() => ({ text: held.text }));
    const { id } = await app.start(talker, 'Hi');

    const env = { ...process.env, ...envOf(harness.queue), PERDURE_REDIS_URL: url ?? '' };
    const reader = spawn(process.execPath, ['-e', `(async () => {${READER}})()`, id], {
      env,
      stdio: ['ignore', 'pipe', 'inherit'],
    });
    const lines: string[] = [];
    for await (const line of createInterface(reader.stdout)) if (lines.push(line)) held.release();
    expect(lines).toEqual(['Hel', 'lo']);
    expect((await historyOf(app, id)).events).toBe((await historyOf(app, quiet.id)).events);
  });

  test('and with Redis down, still gets the whole message', async () => {
    harness.provider.respond(() => 'Hello');
    const app = await harness.serve([talker], { redisUrl: `redis://127.0.0.1:${await freePort()}` });
    expect(textFrom(await collect(app.stream(talker, 'Hi')))).toBe('Hello');
    expect(harness.warnings).toEqual([expect.stringContaining('Redis cannot be reached')]);
  });
});
