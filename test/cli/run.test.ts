import { existsSync, readFileSync } from 'node:fs';
import path from 'node:path';
import { freePort } from '../../src/server/ports';
import { eventually, latch } from '../support/harness';
import { total } from './fixtures/shop';
import { useCli } from './support';

const cli = useCli();
const { harness } = cli;

test('text is shown as it comes, while a pipe gets only the answer: no preamble, log, withdrawn text or escape', async () => {
  const seen = latch();
  async function* firstWords() {
    yield 'Let me check';
    await seen.opened;
  }
  harness.provider.respond(() => {
    const replies = [
      { text: firstWords(), calls: [{ name: 'lookup', input: { order: '\x1b[2J7' } }] },
      { text: 'A false start', fault: 'overloaded-midstream' as const },
      'It costs 25.\x1b]0;title\x07',
    ];
    return replies[harness.provider.requests.length - 1];
  });
  const running = cli.start(['run', 'shop.ts', 'support', 'How much?', '--context', '{"tenant":"north"}']);
  await running.until(/Let me check/);
  seen.open();
  const { code, stdout, stderr } = await running.done;
  expect({ code, stdout }).toEqual({ code: 0, stdout: 'It costs 25.\\u001b]0;title\\u0007\n' });
  expect(stderr).toMatch(/→ lookup .*✓ lookup .*north.*will retry in/s);
  expect(stderr).toContain('looking it up');
  expect(stderr).not.toContain('\x1b');
});

test('an agent gets piped text with images and PDFs, and a spent budget fails with the result as JSON', async () => {
  harness.provider.respond(() => ({ calls: [{ name: 'lookup', input: { order: '7' } }] }));
  cli.write('photo.PNG', 'png');
  cli.write('bill.pdf', '%PDF');
  const flags = ['--file', 'photo.PNG', '--file', 'bill.pdf', '--budget-tool-calls', '0', '--json'];
  const { code, stdout } = await cli.run(['run', 'shop.ts', 'support', ...flags], { stdin: '\ufeffOne\r\nTwo\r\n' });
  expect(code).toBe(1);
  expect(JSON.parse(stdout)).toMatchObject({ success: false, errorCode: 'budget_exceeded' });
  expect(harness.provider.requests[0].body.messages[0].content).toMatchObject([
    { type: 'image', source: { media_type: 'image/png', data: btoa('png') } },
    { type: 'document', source: { data: btoa('%PDF') } },
    { type: 'text', text: 'One\nTwo' },
  ]);
});

test('an unmet goal prints the answer and exits with 1', async () => {
  harness.provider.respond(() => 'Orange');
  const { code, stdout, stderr } = await cli.run(['run', 'shop.ts', 'picky', 'A poem']);
  expect({ code, stdout }).toEqual({ code: 1, stdout: 'Orange\n' });
  expect(stderr).toContain('The goal was not met. It does not rhyme.');
});

test('a workflow takes JSON from standard input and prints its output', async () => {
  const { code, stdout, stderr } = await cli.run(['run', 'shop.ts', 'total'], {
    stdin: '\ufeff{"prices":\r\n[1,2]}\r\n',
  });
  expect([code, JSON.parse(stdout)]).toEqual([0, { sum: 6, note: null }]);
  expect(stderr).toContain('✓ taxed (2 nodes inside)');
});

test('without a terminal it prints a command that approves the call, whatever the id holds', async () => {
  harness.provider.respond(({ turn, last }) => (turn ? last : { calls: [{ name: 'refund', input: { amount: 25 } }] }));
  const running = cli.start(['run', 'shop.ts', 'support', 'Refund', "--id=-it's $(echo x) 1"]);
  const [command] = await running.until(/perdure approve .*\n/);
  expect(await cli.shell(command)).toMatchObject({ code: 0 });
  expect(await running.done).toMatchObject({ code: 0, stdout: 'refunded 25\n' });
});

test('Ctrl-C lets the call in flight finish and leaves the run open, and the printed command resumes it', async () => {
  const mark = path.join(cli.folder, 'interrupted');
  const running = cli.start(['run', 'shop.ts', 'slow', mark]);
  await eventually(() => existsSync(`${mark}.started`));
  running.child.kill('SIGINT');
  const [, resume] = await running.until(/Resume: (.*)\n {2}Cancel: perdure cancel slow-/);
  await running.until(/Letting the calls in flight finish/);
  cli.write('interrupted.go', '');
  expect(await running.done).toMatchObject({ code: 130, stdout: '' });
  // Standard input stays open, and must not be waited for.
  expect(await cli.spawnProgram('sh', ['-c', resume], { stdin: null }).done).toMatchObject({
    code: 0,
    stdout: 'finished\n',
  });
  expect(readFileSync(`${mark}.started`, 'utf8')).toBe('x');
});

describe('on a terminal', () => {
  test('withdrawn text is erased, and a call can be edited until it is valid, or rejected with a reason', async () => {
    const seen = latch();
    async function* falseStart() {
      yield 'x'.repeat(100);
      await seen.opened;
    }
    harness.provider.respond(({ turn }) => {
      if (harness.provider.requests.length === 1) return { text: falseStart(), fault: 'drop' };
      return turn < 2 ? { calls: [{ name: 'refund', input: { amount: 25 + turn } }] } : 'All done.';
    });
    const terminal = cli.terminal('perdure run shop.ts support Refund');
    await terminal.until(/x{100}/);
    seen.open();
    await terminal.type(/"amount": 25.*Approve\?/s, 'e\r');
    await terminal.type(/Arguments:/, '\x15{"amount":"ten"}\r');
    await terminal.type(/expected number.*Approve\?/s, 'e\r');
    await terminal.type(/expected number.*Arguments:/s, '\x15{"amount":10}\r');
    await terminal.type(/"amount": 26.*Approve\?/s, 'n\r');
    await terminal.type(/Reason/, 'Once is enough\r');
    const { code, stdout } = await terminal.done;
    expect(code).toBe(0);
    expect(stdout).toContain(`${'x'.repeat(100)}\x1b[1A\x1b[1G\x1b[0J`);
    expect(stdout.match(/All done\./g)).toHaveLength(1);
    const results = harness.provider.requests.at(-1)!.messages.filter(({ role }) => role === 'tool');
    expect(results.map(({ text }) => text)).toEqual([
      expect.stringContaining('refunded 10'),
      expect.stringContaining('Once is enough'),
    ]);
  });

  test('what is typed before an approval is shown does not decide it', async () => {
    const typed = latch();
    harness.provider.respond(async ({ turn, last }) => {
      await typed.opened;
      return turn === 0 ? { calls: [{ name: 'refund', input: { amount: 9999 } }] } : last;
    });
    const terminal = cli.terminal('perdure run shop.ts support Refund');
    await eventually(() => harness.provider.requests.length > 0);
    terminal.child.stdin.write('yes\rye');
    await terminal.until(/yes\s+.*ye/s);
    typed.open();
    await terminal.type(/Approve\?/, 'n\r');
    await terminal.type(/Reason/, 'Too much\r');
    expect((await terminal.done).stdout).toContain('rejected by a person: Too much');
  });

  test('a question is asked field by field', async () => {
    const terminal = cli.terminal('perdure run shop.ts review');
    await terminal.type(/Ship it\?.*ok \(y\/n\):/s, 'y\r');
    await terminal.type(/stars \(number\):/, '4\r');
    await terminal.until(/"ok": true,\s+"stars": 4/);
    expect((await terminal.done).code).toBe(0);
  });

  test('a prompt ends when someone else decides', async () => {
    const terminal = cli.terminal('perdure run shop.ts review --id elsewhere');
    await terminal.until(/ok \(y\/n\):/);
    const handle = (await harness.connect()).get('elsewhere');
    await handle.reject((await handle.pending())[0].id, 'Not today', { by: 'reviewer' });
    await terminal.until(/rejected by reviewer/);
    expect((await terminal.done).code).toBe(1);
  });

  test('a chat that is left at an approval resumes there, with its earlier messages', async () => {
    harness.provider.respond(({ last }) =>
      last === 'Refund me' ? { calls: [{ name: 'refund', input: { amount: 5 } }] } : `Heard ${last}.`,
    );
    const first = cli.terminal('perdure chat shop.ts support');
    await first.type(/you ›/, 'Hello\r');
    await first.type(/Heard Hello\..*you ›/s, 'Refund me\r');
    await first.type(/Approve\?/, '\x03');
    const [, resume] = await first.until(/Resume: (.*)\r/);
    expect((await first.done).code).toBe(130);

    const second = cli.terminal(resume);
    await second.type(/you › Hello\s+Heard Hello\..*Approve\?/s, 'y\r');
    await second.type(/Heard refunded 5\..*you ›/s, '\x04');
    expect((await second.done).code).toBe(0);
  });
});

test('a chat answers each piped line in order', async () => {
  harness.provider.respond(({ last, turn }) => `${turn}: ${last}`);
  expect(await cli.run(['chat', 'shop.ts', 'support'], { stdin: 'One\r\n\r\nTwo\r\n' })).toMatchObject({
    code: 0,
    stdout: '0: One\n1: Two\n',
  });
});

test("a run of another module's agent is left waiting, however long the command takes", async () => {
  cli.write(
    'nap.ts',
    "import { workflow } from 'perdure'; export const nap = workflow({ name: 'nap' }).waitFor('go');",
  );
  const client = await harness.connect();
  const saved = await client.start('support', 'Hello');
  const napping = cli.start(['run', 'nap.ts', 'nap', '--id', `${saved.id}-nap`]);
  const refusals = async () =>
    (await saved.history()).events!.filter((event) => event.activityTaskCompletedEventAttributes).length;
  // Forty would have failed it.
  await eventually(async () => (await refusals()) > 40);
  await client.get(`${saved.id}-nap`).signal('go');
  await napping.done;

  harness.provider.respond(() => 'Hi.');
  expect(await cli.run(['run', 'shop.ts', 'support', '--id', saved.id])).toMatchObject({ code: 0, stdout: 'Hi.\n' });
});

test.each([
  ['a top-level await that never ends', 'await new Promise(() => {});', /will never happen/],
  ['a misspelt option', "export const config = { encryptionKey: 'abc' };", /no option "encryptionKey"/],
])('a module with %s is an error', async (_, line, message) => {
  cli.write(
    'odd.mts',
    `import { workflow } from 'perdure'; export const one = workflow({ name: 'one' }).output(() => 1); ${line}`,
  );
  expect(await cli.run(['run', 'odd.mts', 'one'])).toMatchObject({ code: 2, stderr: expect.stringMatching(message) });
});

test('run leaves the metrics port to the worker that has it', async () => {
  const port = await freePort();
  await harness.serve([total], { metrics: { port } });
  const env = { PERDURE_METRICS_PORT: String(port) };
  expect(await cli.run(['run', 'shop.ts', 'total', '{"prices":[1]}'], { env })).toMatchObject({ code: 0 });
});
