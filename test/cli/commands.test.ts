import { existsSync } from 'node:fs';
import { userInfo } from 'node:os';
import path from 'node:path';
import { workflow } from 'perdure';
import { z } from 'zod';
import { freePort } from '../../src/server/ports';
import { collect, eventually, pendingOf } from '../support/harness';
import { parcel, review, support, total } from './fixtures/shop';
import { ROOT, useCli } from './support';

const cli = useCli();
const { harness } = cli;
const json = async (...args: string[]) => JSON.parse((await cli.run([...args, '--json'])).stdout);

test('with the embedded server and no worker, start says so, and a later worker takes the run and drains on SIGTERM', async () => {
  const env = { TEMPORAL_ADDRESS: undefined };
  const mark = path.join(cli.folder, 'later');
  const started = await cli.run(['start', 'slow', mark, '--id', 'later'], { env });
  expect(started).toMatchObject({
    code: 0,
    stdout: 'later\n',
    stderr: expect.stringMatching(/No worker.*The run is saved/),
  });

  const worker = cli.spawnProgram(process.execPath, [path.join(ROOT, 'dist/worker.js'), 'shop.ts'], { env });
  await worker.until(/Worker ready: .*slow/);
  await eventually(() => existsSync(`${mark}.started`));
  worker.child.kill('SIGTERM');
  await worker.until(/Stopping/);
  expect(worker.child.exitCode).toBeNull();
  cli.write('later.go', '');
  expect((await worker.done).code).toBe(0);
  expect(await cli.run(['run', 'shop.ts', 'slow', '--id', 'later'], { env })).toMatchObject({
    code: 0,
    stdout: 'finished\n',
  });
}, 120_000);

test('pending items are listed, and decided by their id alone or with their run', async () => {
  harness.provider.respond(({ turn, last }) => (turn ? last : { calls: [{ name: 'refund', input: { amount: 25 } }] }));
  const app = await harness.serve([support, review]);
  const runs = [
    await app.start(support, 'One', { metadata: { owner: 'ann' } }),
    await app.start(support, 'Two'),
    await app.start(review, null),
  ];
  const [edited, rejected, asked] = await Promise.all(runs.map(async (run) => (await pendingOf(run))[0].id));
  await pendingOf(app, 3);
  const listing = (await cli.run(['pending'])).stdout;
  expect(listing).toContain(`${runs[0].id}, {"owner":"ann"}, since`);
  expect(listing).toContain(`perdure answer ${runs[2].id} ${asked} '{"ok":false,"stars":0}'`);
  expect((await cli.run(['show', runs[2].id])).stdout).toMatch(/status +waiting.*verdict +running.*Ship it\?/s);
  expect(await cli.run(['answer', asked, '{"ok":true,"stars":9}'])).toMatchObject({
    code: 2,
    stderr: expect.stringContaining('stars'),
  });

  await Promise.all([
    cli.run(['approve', edited, '--input', '{"amount":5}']),
    cli.run(['reject', runs[1].id, rejected, '--reason', 'Too late', '--by', 'auditor']),
    cli.run(['answer', runs[2].id, asked, '-'], { stdin: '{"ok":true,"stars":5}' }),
  ]);
  const outputs = await Promise.all(runs.map(async (run) => (await run.result()).output));
  expect(outputs).toEqual([
    expect.stringContaining('refunded 5'),
    expect.stringContaining('Too late'),
    { ok: true, stars: 5 },
  ]);
  expect(await collect(runs[0].events())).toContainEqual(
    expect.objectContaining({ type: 'decision', by: userInfo().username }),
  );

  const followed = await cli.run(['show', runs[1].id, '--follow']);
  expect(followed.stderr).toContain('rejected by auditor');
  expect(followed.stderr).not.toContain('perdure approve');
});

test('send, signal and cancel reach a run, and result and show tell how it ended', async () => {
  harness.provider.respond(({ turn }) => (turn ? 'Done' : { calls: [{ name: 'refund', input: { amount: 1 } }] }));
  const app = await harness.serve([support, parcel]);
  const [steered, signalled, cancelled] = [
    await app.start(support, 'Go'),
    await app.start(parcel, null),
    await app.start(parcel, null),
  ];
  const [{ id }] = await pendingOf(steered);
  await Promise.all([
    cli.run(['send', steered.id, 'Be brief']),
    cli.run(['signal', signalled.id, 'arrived', '{"door":4}']),
    cli.run(['cancel', cancelled.id]),
  ]);
  await steered.approve(id);
  await steered.result();
  expect(JSON.stringify(harness.provider.requests.at(-1)!.messages)).toContain('Be brief');

  const [shown, result, failure, events] = await Promise.all([
    cli.run(['show', steered.id]),
    json('result', signalled.id),
    cli.run(['result', cancelled.id]),
    cli.run(['show', signalled.id, '--follow', '--json']),
  ]);
  expect(shown.stdout).toMatch(/status +completed.*refund +\{"amount":1\} +refunded 1\n\nDone\n$/s);
  expect(result).toMatchObject({ status: 'completed', output: { door: 4 } });
  expect(failure).toMatchObject({ code: 1, stdout: '', stderr: expect.stringContaining('cancelled') });
  expect(JSON.parse(events.stdout.trim().split('\n').at(-1)!)).toMatchObject({ type: 'end', result });
});

test('runs filters and pages, and shows an id as text', async () => {
  const app = await harness.serve([total, parcel]);
  for (const id of ['page-1', 'page-\x1b[2J']) await app.run(total, { prices: [] }, { id });
  await app.start(parcel, null);
  await eventually(async () => (await app.list({ status: 'completed' })).length === 2);
  const filter = ['runs', '--name', 'total', '--status', 'completed', '--limit', '1'];
  const first = await cli.run(filter);
  expect(first.stdout).toMatch(/^ID .*\npage-\\u001b\[2J +total +completed .*\n$/);
  expect(await json(...filter, '--after', /--after (\S+)/.exec(first.stderr)![1])).toMatchObject([{ id: 'page-1' }]);
});

test('a schedule is created, triggered, paused, resumed and deleted', async () => {
  const app = await harness.serve([total]);
  const id = harness.queue.taskQueue;
  const created = await json(
    'schedule',
    'create',
    id,
    'total',
    '{"prices":[4]}',
    '--cron',
    '0 9 1 1 *',
    '--time-zone',
    'Europe/Paris',
  );
  expect(created).toMatchObject({ when: '0 9 1 1 * (Europe/Paris)', paused: false });
  await Promise.all([cli.run(['schedule', 'trigger', id]), cli.run(['schedule', 'pause', id])]);
  const run = await eventually(async () => (await app.schedules.list())[0]?.recentRuns[0]);
  expect((await app.get(run).result()).output).toMatchObject({ sum: 8 });
  expect((await cli.run(['schedule', 'list'])).stdout).toMatch(/total .* paused/);
  await cli.run(['schedule', 'resume', id]);
  expect((await app.schedules.get(id)).paused).toBe(false);
  await cli.run(['schedule', 'delete', id]);
  await expect(app.schedules.get(id)).rejects.toMatchObject({ code: 'not_found' });
});

test('a schedule whose input the module refuses is not created', async () => {
  const args = ['schedule', 'create', 'unfit', 'total', '{"prices":"4"}', '--every', '1d', '--module', 'shop.ts'];
  expect(await cli.run(args)).toMatchObject({ code: 2, stderr: expect.stringContaining('prices') });
  await expect((await harness.connect()).schedules.get('unfit')).rejects.toMatchObject({ code: 'not_found' });
});

test.each([[['pending']], [['check', 'shop.ts']]])(
  '%j where nothing has run says so, and makes no server',
  async (args) => {
    const home = path.join(cli.folder, 'elsewhere');
    expect(await cli.run(args, { env: { TEMPORAL_ADDRESS: undefined, PERDURE_HOME: home } })).toMatchObject({
      code: 2,
      stderr: expect.stringContaining('Nothing has run here'),
    });
    expect(existsSync(home)).toBe(false);
  },
);

test("doctor finds the worker on the queue of a module's config, and never prints a key", async () => {
  cli.write(
    'own-queue.ts',
    `export * from './shop'; export const config = { taskQueue: 'own-${harness.queue.taskQueue}' };`,
  );
  const worker = cli.start(['worker', 'own-queue.ts']);
  await worker.until(/Worker ready/);
  await cli.run(['start', 'review', '--id', 'configured', '--module', 'own-queue.ts']);
  await pendingOf((await harness.connect()).get('configured'));
  const [healthy, keyless, pending] = await Promise.all([
    cli.run(['doctor', 'own-queue.ts']),
    cli.run(['doctor', 'shop.ts'], { env: { ANTHROPIC_API_KEY: undefined } }),
    cli.run(['pending', 'configured', '--module', 'own-queue.ts']),
  ]);
  expect(healthy).toMatchObject({ code: 0, stdout: expect.stringMatching(`✓ +Workers +${worker.child.pid}@`) });
  expect(healthy.stdout).not.toContain(harness.provider.env.ANTHROPIC_API_KEY);
  expect(keyless).toMatchObject({
    code: 1,
    stdout: expect.stringMatching(/! +Workers.*✗ +Provider anthropic .*ANTHROPIC_API_KEY/s),
  });
  expect(pending.stdout).toMatch(/perdure reject configured \w+ --module own-queue.ts/);
});

test('no Temporal at the address, and a run that does not exist, are named', async () => {
  const address = `127.0.0.1:${await freePort()}`;
  const [unreachable, missing] = await Promise.all([
    cli.run(['runs'], { env: { TEMPORAL_ADDRESS: address } }),
    cli.run(['show', 'nothing']),
  ]);
  expect(unreachable).toMatchObject({ code: 2, stderr: expect.stringContaining(`cannot be reached at ${address}`) });
  expect(missing).toMatchObject({ code: 2, stderr: expect.stringContaining('There is no run "nothing"') });
});

test('npm start kills its worker midway, and pays each invoice once', async () => {
  const jiti = path.join(ROOT, 'node_modules/jiti/lib/jiti-cli.mjs');
  const { code, stdout } = await cli.spawnProgram(process.execPath, [jiti, path.join(ROOT, 'examples/start/main.ts')])
    .done;
  const [first, second] = [...stdout.matchAll(/Worker (\d+) is up/g)].map((match) => match[1]);
  const ledger = [...stdout.matchAll(/│ '(\d+)' .*│ (\d+) +│\n/g)].map(([, invoice, worker]) => `${invoice} ${worker}`);
  expect(ledger.sort()).toEqual([`1041 ${first}`, `1042 ${first}`, `1043 ${second}`]);
  expect({ code, stdout }).toEqual({
    code: 0,
    stdout: expect.stringMatching(/scripted.*SIGKILL.*success: true.*totalUsd: 4786.5/s),
  });
});

test('show says why an event was dropped, and signal can send digits as text', async () => {
  const login = workflow({ name: 'login' }).waitFor('code', { payload: z.string() });
  const run = await (await harness.serve([login])).start(login, null);
  await cli.run(['signal', run.id, 'code', '123456']);
  await eventually(async () => (await cli.run(['show', run.id])).stdout.includes('A "code" event was dropped.'));
  await cli.run(['signal', run.id, 'code', '123456', '--text']);
  expect((await run.result()).output).toBe('123456');
});
