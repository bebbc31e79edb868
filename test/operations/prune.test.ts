import { execFile } from 'node:child_process';
import { randomBytes, randomUUID } from 'node:crypto';
import * as fs from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import timers from 'node:timers/promises';
import { promisify } from 'node:util';
import { agent, type App, prune, type PruneOptions, tool, workflow } from 'perdure';
import { z } from 'zod';
import { backendOf } from '../../src/client/app';
import { openStore } from '../../src/store';
import { envOf, eventually, pendingOf, sleep, untilListed, useHarness } from '../support/harness';
import { startS3 } from '../support/s3';
import { freshNamespace } from './namespace';

const harness = useHarness();
const root = fs.mkdtempSync(join(tmpdir(), 'perdure-prune-'));
let s3: Awaited<ReturnType<typeof startS3>>;
let place: typeof harness.queue & { namespace: string };

beforeAll(async () => {
  s3 = await startS3(root, 'values');
}, 600_000);
afterAll(async () => {
  await s3?.stop();
  fs.rmSync(root, { recursive: true });
});
beforeEach(async () => {
  place = { ...harness.queue, namespace: await freshNamespace() };
});

const large = (word: string, bytes = 50_000) => word.padEnd(bytes, '.');
const input = z.string();
const echo = workflow({ name: 'echo', input }).step('size', { effect: 'read', run: (scope) => scope.input.length });
const sweep = (options?: PruneOptions) => prune({ ...place, grace: 0, ...options });

async function executionsOf(app: App, id: string) {
  const all = [];
  for await (const execution of backendOf(app).client.workflow.list({ query: `WorkflowId = '${id}'` }))
    all.push(execution);
  return all;
}

/** Deletes a run's closed executions, as retention would. */
async function expire(app: App, id: string, remaining = 0) {
  const service = backendOf(app).client.workflowService;
  await eventually(async () => (await executionsOf(app, id)).length);
  await eventually(async () => {
    const all = await executionsOf(app, id);
    for (const { runId } of all.filter(({ closeTime }) => closeTime)) {
      const request = { namespace: place.namespace, workflowExecution: { workflowId: id, runId } };
      await service.deleteWorkflowExecution(request).catch(() => undefined);
    }
    await sleep(200);
    return all.length === remaining && all.every(({ closeTime }) => !closeTime);
  });
}

/** Which of the words some stored value has. */
async function stored(app: App, ...words: string[]) {
  const { values } = backendOf(app);
  const texts: string[] = [];
  for await (const { hash } of values.store!.list()) texts.push(await values.read(hash));
  return words.filter((word) => texts.some((text) => text.includes(word)));
}

function age(hash: string, hours: number) {
  const time = new Date(Date.now() - hours * 3_600_000);
  fs.utimesSync(join(place.store, 'v1', hash.slice(0, 2), hash), time, time);
}

test.each([
  ['files', {}],
  ['S3, encrypted', { store: `s3://values/${randomUUID()}`, encryptionKeys: [randomBytes(32).toString('hex')] }],
])(
  'on %s, only the values of deleted runs go',
  async (_, options) => {
    Object.assign(place, options);
    const fetchPage = tool({
      name: 'fetch',
      description: 'Fetches.',
      input: z.object({}),
      effect: 'idempotent',
      run: () => large('PAGE', 3_000_000),
    });
    const reader = agent({ name: 'reader', model: 'openai:gpt-5.6-luna', tools: [fetchPage] });
    harness.provider.respond(({ turn }) => (turn === 0 ? { calls: [{ name: 'fetch', input: {} }] } : 'Read'));
    const long = workflow({ name: 'long' })
      .step('early', { effect: 'idempotent', run: () => large('SEALED') })
      .loop(
        'rounds',
        () => 0,
        (round) => round.step('count', { effect: 'idempotent', run: () => 1 }),
        { max: 12 },
      )
      .human('review', { answer: z.boolean() })
      .output(({ early }) => early);
    const app = await harness.serve([echo, reader, long], { ...place, historyEvents: 60 });
    const elsewhere = await harness.serve([echo], { ...place, taskQueue: 'elsewhere' });

    await app.run(echo, large('DELETED'), { id: 'deleted' });
    const retained = await elsewhere.start(echo, large('RETAINED', 3_000_000));
    expect(await retained.result()).toMatchObject({ output: 3_000_000 });
    await app.schedules.create({ id: 'nightly', target: echo, input: large('SCHEDULED'), every: '300d' });
    const thread = app.thread(reader, 'chat');
    const message = await thread.start('Read it');
    expect((await message.result()).toolCallResults[0].output).toBe(large('PAGE', 3_000_000));
    const waiting = await app.start(long, null, { id: 'waiting' });
    const [pending] = await pendingOf(waiting);
    await eventually(
      async () => (await executionsOf(app, 'waiting')).length > 1 && (await app.schedules.list()).length,
    );
    await untilListed(app, retained.id, 'thread:reader:chat', 'waiting');
    // The thread and the waiting run then reach their large values only through sealed segments.
    await Promise.all([expire(app, 'deleted'), expire(app, message.id), expire(app, 'waiting', 1)]);

    const words = ['DELETED', 'RETAINED', 'SCHEDULED', 'PAGE', 'SEALED'];
    const rehearsal = await sweep({ dryRun: true });
    expect(await stored(app, ...words)).toEqual(words);
    const report = await sweep();
    expect(report).toEqual({ ...rehearsal, dryRun: false });
    expect(report.removed.bytes).toBeGreaterThan(50_000);
    expect(await stored(app, ...words)).toEqual(words.slice(1));

    await app.close();
    const restarted = await harness.serve([echo, reader, long], place);
    await restarted.get('waiting').answer(pending.id, true);
    expect(await restarted.get('waiting').result()).toMatchObject({ output: large('SEALED') });
    expect(await restarted.thread(reader, 'chat').messages()).toHaveLength(4);
  },
  180_000,
);

test('a young value is kept, with the old values that it refers to', async () => {
  const app = await harness.connect(place);
  const { values } = backendOf(app);
  const old = await values.put('OLD');
  await values.put({ YOUNG: old });
  age(old.$ref, 48);

  expect(await prune(place)).toMatchObject({ removed: { values: 0 }, kept: { values: 2 } });
});

test('what a run takes up or writes again while prune is at work is kept', async () => {
  const app = await harness.connect(place);
  const { values, client } = backendOf(app);
  const refs = await Promise.all(['TAKEN', 'REWRITTEN', 'GARBAGE'].map((word) => values.put(word)));
  for (const { $ref } of refs) age($ref, 48);
  // Prune pauses for its grace between two passes. Here the pause lasts until the late run is listed.
  const { setTimeout: realSleep } = timers;
  const pause = jest.spyOn(timers, 'setTimeout').mockImplementation(async (ms, ...rest) => {
    if (ms !== 6543) return realSleep(ms, ...rest);
    await client.workflow.start('echo', {
      taskQueue: place.taskQueue,
      workflowId: 'late',
      args: [null, {}, { input: refs[0] }],
    });
    await values.put('REWRITTEN');
    return untilListed(app, 'late');
  });
  await sweep({ grace: 6543 }).finally(() => pause.mockRestore());

  expect(await stored(app, 'TAKEN', 'REWRITTEN', 'GARBAGE')).toEqual(['TAKEN', 'REWRITTEN']);
});

describe('nothing is removed', () => {
  let app: App;
  beforeEach(async () => {
    app = await harness.connect(place);
    await backendOf(app).values.put('GARBAGE');
  });
  const refusal = (cause: RegExp) => ({
    message: expect.stringMatching(new RegExp(`^Nothing was removed.*${cause.source}`)),
  });
  const count = async () => (await sweep({ grace: '1h' })).kept.values;

  test('when a run cannot be decrypted', async () => {
    const keyed = await harness.connect({ ...place, encryptionKeys: [randomBytes(32).toString('hex')] });
    await keyed.start(echo, 'small', { id: 'sealed' });
    await eventually(async () => (await executionsOf(keyed, 'sealed')).length);

    await expect(sweep()).rejects.toMatchObject(refusal(/run "sealed".*PERDURE_ENCRYPTION_KEYS/));
    expect(await count()).toBe(1);
  });

  test('when a value that is needed is damaged', async () => {
    await app.start(echo, large('INPUT'), { id: 'needy' });
    await eventually(async () => (await executionsOf(app, 'needy')).length);
    const { $ref } = await backendOf(app).values.put(large('INPUT'));
    fs.writeFileSync(join(place.store, 'v1', $ref.slice(0, 2), $ref), 'other');

    await expect(sweep()).rejects.toMatchObject(refusal(/is damaged/));
    expect(await count()).toBe(2);
  });

  test('when another namespace writes to the store', async () => {
    await expect(sweep({ namespace: await freshNamespace() })).rejects.toMatchObject({
      code: 'conflict',
      ...refusal(new RegExp(`another namespace.*${place.namespace}`)),
    });
    expect(await count()).toBe(1);
  });
});

test('the command rehearses, removes and reports', async () => {
  const store = await openStore(place.store);
  await store.put(Buffer.alloc(1_500_000));
  const env = { ...process.env, ...envOf(place), TEMPORAL_NAMESPACE: place.namespace };
  const command = async (...args: string[]) =>
    (
      await promisify(execFile)(process.execPath, [join(__dirname, '../../dist/src/cli/main.js'), 'prune', ...args], {
        env,
        cwd: root,
      })
    ).stdout;

  expect(await command('--dry-run', '--grace', '1ms')).toContain('Would remove 1 value (1.5 MB) and keep 0 values');
  expect(JSON.parse(await command('--json', '--grace', '1ms'))).toMatchObject({ removed: { values: 1 } });
  expect(await command()).toContain('Removed 0 values (0.0 MB) and kept 0 values');
  await expect(command('--grace', 'soon')).rejects.toMatchObject({ stderr: expect.stringContaining('grace must be') });
});
