import type { WorkflowResult } from 'perdure';
import { serverStatus } from '../../src/server';
import { eventually, historyOf, pendingOf, sleep } from '../support/harness';
import { followPrompt, inScene, NO_EAGER, type Scene } from './scene';

jest.setTimeout(180_000);

const count = (length: number) => Array.from({ length }, (_, index) => index);

/** The app's hold on the server brings it back. */
async function killServer({ home }: Scene) {
  const { pid } = await serverStatus(home);
  process.kill(pid!, 'SIGKILL');
  await eventually(async () => ![undefined, pid].includes((await serverStatus(home)).pid));
}

test.concurrent(
  'workflows wait on a person while the worker and the server are both killed, also beside a map that continues as new',
  inScene(
    async (scene) => {
      const options = { historyEvents: 200 };
      const first = await scene.worker({ label: 'first', options });
      const alone = await scene.app.start('ask', null);
      const parent = await scene.app.start('batch', 200, { context: { run: 'batch' } });
      const [[own], [childs]] = await Promise.all([pendingOf(alone), pendingOf(parent)]);
      await scene.reached('batch', 'item 100');
      expect((await historyOf(scene.app, parent.id)).executions).toBeGreaterThan(1);

      await first.kill();
      await killServer(scene);
      await scene.worker({ label: 'second', options });
      await scene.reached('batch', 'item 199');
      expect([await alone.pending(), await parent.pending()]).toEqual([[own], [childs]]);
      await alone.answer(own.id, 'yes');
      await parent.answer(childs.id, 'also');

      expect((await alone.result()).output).toEqual(['before by first', 'yes', 'after by second']);
      expect((await parent.result()).output).toEqual({
        asked: ['before by first', 'also', 'after by second'],
        squares: count(200).map((item) => item * item),
      });
      expect(scene.trail(alone.id)).toEqual(['before by first', 'after by second']);
      // Only the ten items that were under way may have run twice.
      expect(scene.calls('batch').length).toBeLessThanOrEqual(202 + 10);
      expect(new Set(scene.calls('batch').map(({ key }) => key)).size).toBe(202);
    },
    followPrompt,
    { embedded: true },
  ),
);

test.concurrent(
  "a tool that blocks the event loop for 8 seconds loses neither its own result nor another's",
  inScene(async (scene) => {
    await scene.worker({ label: 'only' });
    const bystander = await scene.ask('bystander', 'gated');
    await scene.reached(bystander.id, 'gated');
    const blocker = await scene.ask('blocker', 'block');
    expect((await blocker.result()).text).toBe('["unblocked"]');
    scene.openGate();
    expect((await bystander.result()).text).toBe('["gated by only"]');
  }),
);

test.concurrent(
  'SIGTERM lets a tool and a model call finish, and the next worker goes on from their results',
  inScene(async (scene) => {
    let answer = false;
    scene.provider.respond(async (request) => {
      if (request.prompt === 'email') await eventually(() => answer);
      return followPrompt(request);
    });
    const first = await scene.worker({ label: 'first' });
    const [inTool, inModel] = [await scene.ask('tool', 'gated'), await scene.ask('model', 'email')];
    await scene.reached(inTool.id, 'gated');
    await eventually(() => scene.provider.requests.length === 2);

    const ended = first.kill('SIGTERM');
    // Longer than a heartbeat and the grace of an aborted call.
    expect(await Promise.race([ended, sleep(5000, 'still at work')])).toBe('still at work');
    scene.openGate();
    answer = true;
    expect(await ended).toBe('SIGTERM');

    await scene.worker({ label: 'second' });
    expect(await inTool.result()).toMatchObject({ success: true, text: '["gated by first"]' });
    expect(await inModel.result()).toMatchObject({ success: true, text: '["email by second"]', usageComplete: true });
    expect(scene.trail(inTool.id)).toEqual(['gated by first']);
    expect(scene.provider.requests).toHaveLength(4);
  }),
);

test.concurrent(
  'a call that outlasts the grace of SIGTERM is aborted, and its run is not cancelled',
  inScene(async (scene) => {
    const first = await scene.worker({ label: 'first', options: { shutdownGrace: '200ms' } });
    const run = await scene.ask('late', 'gated');
    await scene.reached(run.id, 'gated');
    expect(await first.kill('SIGTERM')).toBe('SIGTERM');

    await scene.worker({ label: 'second' });
    expect(await run.result()).toMatchObject({ success: true, text: expect.stringContaining('outcome is unknown') });
    expect(scene.trail(run.id)).toEqual(['gated by first', 'gated aborted by first']);
  }),
);

test.concurrent(
  'a rolling deploy, with old and new workers on one queue, fails no run',
  inScene(async (scene) => {
    const orders = () => Promise.all(count(6).map(() => scene.app.start<WorkflowResult>('order', null)));
    const old = await scene.worker({ label: 'old', release: 1, options: NO_EAGER });
    const before = await orders();
    for (const { id } of before) await scene.reached(id, 'first');

    await scene.worker({ label: 'new', release: 2, options: NO_EAGER });
    const during = await orders();
    const fresh = await Promise.all(count(6).map(() => scene.app.start<WorkflowResult>('fresh', null)));
    const agents = await Promise.all(count(6).map((index) => scene.ask(`agent-${index}`, 'email novel')));
    for (const run of [...before.slice(3), ...during.slice(3)]) await run.signal('go');
    for (const run of fresh) expect((await run.result()).output).toBe('only by new');

    const ended = old.kill('SIGTERM');
    for (const run of [...before.slice(0, 3), ...during.slice(0, 3)]) await run.signal('go');
    await ended;
    const after = await orders();
    for (const run of after) await run.signal('go');

    for (const run of [...before, ...during, ...after]) {
      const { status, nodes } = await run.result();
      const steps = nodes.filter(({ type }) => type === 'step').map(({ name }) => name);
      expect(status).toBe('completed');
      expect(scene.calls(run.id).map(({ name }) => name)).toEqual(steps);
      if (!during.includes(run)) expect(steps.includes('extra')).toBe(after.includes(run));
    }
    for (const run of agents) {
      const { success, toolCallResults } = await run.result();
      expect(success).toBe(true);
      expect(toolCallResults.map(({ output }) => output)).toEqual(scene.trail(run.id));
    }
  }),
);

test.concurrent(
  'workers that miss the journal in their cache, or have just started, send the model the whole transcript',
  inScene(async (scene) => {
    const options = { ...NO_EAGER, historyEvents: 60 };
    const forgetful = { ...options, cacheBytes: 1 };
    const workers = await Promise.all([
      scene.worker({ label: 'a', options }),
      scene.worker({ label: 'b', options: forgetful }),
    ]);
    const script = [...Array(6).fill('page email'), 'gated', ...Array(3).fill('page email')].join(' ');
    const runs = await Promise.all(count(3).map((index) => scene.ask(`long-${index}`, script)));
    for (const { id } of runs) await scene.reached(id, 'gated');
    const ended = Promise.all(workers.map((worker) => worker.kill('SIGTERM')));
    await scene.worker({ label: 'c', options: forgetful });
    scene.openGate();
    await ended;

    for (const run of runs) {
      const { text, toolCallResults } = await run.result();
      expect(JSON.parse(text)).toEqual(toolCallResults.map(({ output }) => output));
      expect(toolCallResults.map(({ toolName }) => toolName).join(' ')).toBe(script);
      expect(scene.trail(run.id).filter((call) => !call.startsWith('page'))).toHaveLength(10);
      expect((await historyOf(scene.app, run.id)).executions).toBeGreaterThan(1);
    }
    expect(new Set(runs.flatMap(({ id }) => scene.calls(id).map(({ worker }) => worker))).size).toBe(3);
    expect(scene.provider.requests).toHaveLength(3 * 20);
  }),
);
