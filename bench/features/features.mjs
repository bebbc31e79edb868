import assert from 'node:assert/strict';
import { randomUUID } from 'node:crypto';
import { answerFor, eventually, inPool, promptFor, range, verifyResult } from '../harness/workload.mjs';
import { BRANCHES, NODES } from './definitions.mjs';

function outputOf({ error, output }) {
  assert.equal(error, null);
  return output;
}

/** Runs a definition while `attend` plays the person. The library tells it of each event, whichever driver acts. */
async function attended({ driver, app }, name, input, attend) {
  const id = randomUUID();
  const follow = async () => {
    const handle = app.get(id);
    await eventually(() => handle.history().catch((error) => assert.equal(error.code, 'not_found')), 10);
    for await (const event of handle.events()) await attend(event, id);
  };
  return (await Promise.all([driver.run(name, input, id), follow()]))[0];
}

const ATTENDANTS = {
  waitFor: (driver, { type, status }, id) => type === 'node' && status === 'running' && driver.signal(id, 'go', 'yes'),
  human: (driver, event, id) => event.type === 'approval' && driver.answer(id, event.id, 'yes'),
};

const nodes = (kind, small) => ({
  small,
  unit: 'nodes',
  async run(context, count) {
    const { driver } = context;
    const name = `${kind}-${count}`;
    const attend = (event, id) => event.nodeType !== 'output' && ATTENDANTS[kind](driver, event, id);
    const result = await (ATTENDANTS[kind] ? attended(context, name, 0, attend) : driver.run(name, 0));
    assert.equal(outputOf(result), count);
  },
});

const turns = (name, small) => ({
  small,
  unit: 'turns',
  run: async ({ driver }, count) => verifyResult(await driver.run(name, promptFor({ turns: count })), { turns: count }),
});

async function finishedRun({ app }, count) {
  const id = randomUUID();
  verifyResult(await app.run('researcher', promptFor({ turns: count }), { id }), { turns: count });
  return id;
}

/** `run` is timed, and checks its own result. It is given what `prepare` gave, which is not timed. */
export const FEATURES = {
  'once-tool': turns('researcher', 3),
  'read-tool': turns('reader', 3),
  mcp: turns('borrower', 3),
  ...Object.fromEntries(Object.entries(NODES).map(([kind, [small]]) => [kind, nodes(kind, small)])),
  parallel: { ...nodes('parallel', BRANCHES), unit: 'branches' },
  map: {
    small: 10,
    unit: 'items',
    async run({ driver }, count) {
      const doubles = range(count).map((item) => item * 2);
      assert.deepEqual(outputOf(await driver.run('map', count)), doubles);
    },
  },
  loop: {
    small: 3,
    unit: 'rounds',
    run: async ({ driver }, count) => assert.equal(outputOf(await driver.run('loop', count)), count),
  },
  undo: {
    small: 3,
    unit: 'steps',
    run: async ({ driver }, count) => assert.equal((await driver.run('undone', count)).undone.length, count),
  },
  streaming: {
    small: 500,
    unit: 'deltas',
    async run({ driver }, count) {
      const text = await driver.stream('researcher', promptFor({ deltas: count }));
      assert.equal(text.match(/[\d.]+;/g).length, count);
    },
  },
  threads: {
    small: 2,
    unit: 'messages',
    async run({ driver }, count) {
      const messages = range(count).map((index) => `Message ${index}: ${promptFor()}`);
      assert.deepEqual(await driver.chat('researcher', randomUUID(), messages), Array(count).fill(answerFor()));
    },
  },
  approvals: {
    small: 1,
    unit: 'calls',
    async run(context, count) {
      const approve = (event, id) => event.type === 'approval' && context.driver.approve(id, event.id);
      verifyResult(await attended(context, 'careful', promptFor({ turns: count }), approve), { turns: count });
    },
  },
  'sub-agents': {
    small: 1,
    unit: 'calls',
    async run({ driver }, count) {
      const { toolCallResults } = await driver.run('manager', promptFor({ turns: count }));
      assert.deepEqual(
        toolCallResults.map(({ output }) => output),
        Array(count).fill(answerFor()),
      );
    },
  },
  store: {
    small: 2,
    unit: 'MB',
    async run({ driver }, count) {
      const text = outputOf(await driver.run('stored', count * 1e6));
      assert.ok(text.length === count * 1e6 && !/[^\dA-F]/.test(text), 'The whole value comes back.');
    },
  },
  listing: {
    small: 10,
    unit: 'runs',
    async prepare({ app }, count) {
      const listed = async () => (await app.list({ limit: count })).length;
      await inPool(range(count - (await listed())), 20, () => app.run('echo', 0));
      await eventually(async () => (await listed()) === count);
    },
    run: async ({ driver }, count) => assert.equal(new Set((await driver.list(count)).map(({ id }) => id)).size, count),
  },
  replay: {
    small: 3,
    unit: 'turns',
    prepare: async (context, count) => context.driver.export(await finishedRun(context, count)),
    run: async ({ driver }, _count, recording) => assert.ok(await driver.replay(recording)),
  },
};
