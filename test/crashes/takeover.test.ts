import { once } from 'node:events';
import type { AgentResult, RunEvent, RunHandle } from 'perdure';
import { eventually, pendingOf, textFrom } from '../support/harness';
import type { LoopbackRequest, Reply } from '../support/loopback-provider';
import { followPrompt, openScene, type Scene } from './scene';

// One worker is killed in the middle of all these runs, so that they share the wait for its heartbeats to lapse.

jest.setTimeout(120_000);

const TOOLS = ['read', 'idempotent', 'once', 'once_done', 'once_not_done', 'once_unknown'];
const DECISIONS = ['approve', 'answer', 'reject'];
const runs: Record<string, RunHandle<any>> = {};
const events: RunEvent[] = [];
let scene: Scene;
let reading: Promise<void>;
let killed = false;

async function* brokenOff(signal: AbortSignal) {
  yield 'The first try';
  await once(signal, 'abort');
}

function respond(request: LoopbackRequest): Reply {
  const { model, prompt, turn, last, signal } = request;
  if (model === 'boss') return turn === 0 ? { calls: [{ name: 'doer', input: { input: 'email' } }] } : last;
  if (prompt === 'stream') return { text: killed ? ['The second', ' try.'] : brokenOff(signal) };
  if (prompt === 'email' && turn === 1 && !killed) return { text: brokenOff(signal) };
  if (prompt === 'once' && turn === 1) return { calls: [{ name: 'once', input: { n: 0 } }] };
  if (prompt === 'think' && turn === 0)
    return { reasoning: ['First.', { redacted: true }, 'Second.'], calls: [{ name: 'read' }] };
  return followPrompt(request);
}

const requestsOf = (prompt: string) => scene.provider.requests.filter((request) => request.prompt === prompt);
const resultOf = (name: string): Promise<AgentResult> => runs[name].result();
const trailOf = (name: string) => scene.trail(runs[name].id);
const keysOf = (name: string) => new Set(scene.calls(runs[name].id).map(({ key }) => key));

beforeAll(async () => {
  scene = await openScene(respond);
  const first = await scene.worker({ label: 'first', hang: true });
  for (const name of [...TOOLS, 'think', 'stream']) runs[name] = await scene.ask(name, name);
  for (const name of DECISIONS) runs[name] = await scene.app.start('charge', null);
  runs.boss = await scene.app.start('boss', 'Delegate.', { context: { run: 'boss' } });
  reading = (async () => {
    for await (const event of runs.stream.events()) events.push(event);
  })();

  await eventually(() => [...TOOLS, ...DECISIONS, 'think'].every((name) => trailOf(name).length === 1));
  await eventually(() => requestsOf('email').length === 2 && textFrom(events) === 'The first try');
  await first.kill();
  killed = true;
  await scene.worker({ label: 'second' });
});
afterAll(() => scene.close());

test('a read runs again', async () => {
  expect(await resultOf('read')).toMatchObject({ success: true, toolCallResults: [{ output: 'read by second' }] });
  expect(trailOf('read')).toEqual(['read by first', 'read by second']);
});

test('an idempotent call runs again with the same key', async () => {
  expect((await resultOf('idempotent')).toolCallResults).toMatchObject([{ output: 'idempotent by second' }]);
  expect(trailOf('idempotent')).toEqual(['idempotent by first', 'idempotent by second']);
  expect(keysOf('idempotent').size).toBe(1);
  expect(keysOf('idempotent')).not.toEqual(keysOf('read'));
});

test('a once call is reported as unknown, and its repeat is refused', async () => {
  const result = await resultOf('once');
  expect(result).toMatchObject({ toolCallsMade: 2, toolCallResults: [{ isError: true }], usageComplete: true });
  expect(JSON.parse(result.text)).toEqual([
    expect.stringContaining('The outcome is unknown'),
    expect.stringContaining('The call was refused'),
  ]);
  expect(trailOf('once')).toEqual(['once by first']);
});

test.each([
  ['done', false, 'recover by second'],
  ['not_done', true, 'It is safe to make it again'],
  ['unknown', true, 'The outcome is unknown'],
])("recover gets the lost call's key, and the model hears its %s", async (outcome, isError, told) => {
  const name = `once_${outcome}`;
  const { toolCallResults, text } = await resultOf(name);
  expect(toolCallResults).toMatchObject([{ isError }]);
  expect(text).toContain(told);
  expect(trailOf(name)).toEqual([`${name} by first`, 'recover by second']);
  expect(keysOf(name).size).toBe(1);
});

describe('a once step waits for a person, who can', () => {
  async function waiting(name: string) {
    const [item] = await pendingOf(runs[name]);
    expect(item).toMatchObject({ kind: 'unknown_outcome', node: 'card' });
    expect(trailOf(name)).toEqual(['card by first']);
    return item.id;
  }

  test('run it again', async () => {
    await runs.approve.approve(await waiting('approve'));
    expect(await runs.approve.result()).toMatchObject({ status: 'completed', output: 'card by second' });
  });

  test('give its value', async () => {
    await runs.answer.answer(await waiting('answer'), 'charged');
    expect(await runs.answer.result()).toMatchObject({ status: 'completed', output: 'charged' });
    expect(trailOf('answer')).toEqual(['card by first']);
  });

  test('fail it', async () => {
    await runs.reject.reject(await waiting('reject'));
    expect(await runs.reject.result()).toMatchObject({ error: { code: 'outcome_unknown', node: 'card' } });
    expect(trailOf('reject')).toEqual(['card by first']);
  });
});

test('signed and redacted thinking goes back unchanged from the next worker', async () => {
  expect(await resultOf('think')).toMatchObject({ success: true, text: '["read by second"]' });
  // The provider turns down a block whose signature, text or place has changed.
  expect(requestsOf('think')[1].body.messages[1].content).toMatchObject([
    { type: 'thinking', thinking: 'First.', signature: expect.any(String) },
    { type: 'redacted_thinking', data: expect.any(String) },
    { type: 'thinking', thinking: 'Second.', signature: expect.any(String) },
    { type: 'tool_use', name: 'read' },
  ]);
});

test('a run resumes inside its sub-agent, whose email goes out once', async () => {
  expect(await resultOf('boss')).toMatchObject({ success: true, text: '["email by first"]', usageComplete: false });
  expect(scene.trail('boss')).toEqual(['email by first']);
  expect(requestsOf('email').map(({ turn }) => turn)).toEqual([0, 1, 1]);
  expect(requestsOf('Delegate.').map(({ turn }) => turn)).toEqual([0, 1]);
});

test('a reader gets a reset, and then exactly the final text', async () => {
  await reading;
  const reset = events.findIndex(({ type }) => type === 'reset');
  expect(events[reset]).toMatchObject({ length: 'The first try'.length });
  expect(textFrom(events.slice(reset + 1))).toBe('The second try.');
  expect(textFrom(events)).toBe('The second try.');
  expect(events.at(-1)).toMatchObject({ type: 'end', result: { text: 'The second try.', usageComplete: false } });
});
