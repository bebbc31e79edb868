import { readFileSync } from 'node:fs';
import { type Browser, chromium, type Page } from 'playwright-core';
import which from 'which';
import { envOf, eventually, freshQueue, latch, useHarness } from '../support/harness';
import { type Dev, startDev } from './dev-process';

const harness = useHarness();
let dev: Dev;
let browser: Browser;
let page: Page;
let faults: string[];

beforeAll(async () => {
  const executablePath = process.env.CHROMIUM_PATH ?? (await which('chromium', { nothrow: true }));
  if (!executablePath) throw new Error('Install Chromium, and put it on PATH as chromium or name it in CHROMIUM_PATH.');
  dev = await startDev(__dirname, 'desk.ts', { ...envOf(freshQueue()), ...harness.provider.env });
  browser = await chromium.launch({ executablePath, args: ['--disable-gpu', '--disable-quic'] });
});
beforeEach(async () => {
  page = await (await browser.newContext()).newPage();
  faults = [];
  page.on('pageerror', (error) => faults.push(error.message));
  page.on('console', (message) => /Content Security|Trusted/.test(message.text()) && faults.push(message.text()));
  await page.goto(dev.link);
});
afterEach(async () => {
  await page.context().close();
  if (faults.length > 0) throw new Error(faults.join('\n'));
});
afterAll(() => Promise.all([browser?.close(), dev?.stop()]));

const button = (name: string | RegExp) => page.getByRole('button', { name, exact: true });
const region = (name: string | RegExp) => page.getByRole('region', { name });
const result = () => region('Result').innerText();
const nodeStates = async () =>
  (await region('Graph').getByRole('button').allInnerTexts()).map((text) => text.replace(/\n.*? · /, ' '));

async function open(name: string, input: unknown): Promise<string> {
  const { id } = await dev.api('/runs', { name, input });
  await page.goto(`${dev.url}/#/runs/${id}`);
  return id;
}

function askForRefund() {
  harness.provider.respond(({ turn, last }) =>
    turn === 0 ? { calls: [{ name: 'refund', input: { orderId: 'A-7', amount: 50 } }] } : `Done: ${last}`,
  );
}

test('the token leaves the address bar and reaches a new tab, and a wrong one shows nothing', async () => {
  await page.getByText('No runs yet').waitFor();
  expect(page.url()).toBe(`${dev.url}/#/runs`);
  const tab = await page.context().newPage();
  await tab.goto(`${dev.url}/#/inbox`);
  await tab.getByText('Nothing waits for you').waitFor();

  await page.goto(`${dev.url}/#token=wrong`);
  await page.getByText('That token was refused').waitFor();
  expect(await page.getByRole('navigation').count()).toBe(0);
});

test('by keyboard alone, a person starts a run, watches it stream, approves a call and sees the result', async () => {
  const seen = latch();
  async function* words() {
    yield 'Let me see';
    await seen.opened;
    yield ' to that.';
  }
  const calls = [{ name: 'refund', input: { orderId: 'A-7', amount: 50 } }];
  harness.provider.respond(({ turn, last }) => (turn === 0 ? { text: words(), calls } : `Done: ${last}`));
  const tabTo = (target: ReturnType<typeof button>) =>
    eventually(async () => {
      await page.keyboard.press('Tab');
      return target.evaluate((element) => element.matches(':focus'));
    });

  await page.keyboard.press('n');
  await tabTo(page.getByRole('link', { name: 'support' }));
  await page.keyboard.press('Enter');
  await tabTo(page.getByLabel('Message'));
  await page.keyboard.type('Refund order A-7');
  await page.keyboard.press('Control+Enter');
  await page.getByText('Let me see', { exact: true }).waitFor();
  seen.open();
  await page.getByText('Let me see to that.').waitFor();
  await tabTo(button('Approve'));
  await page.keyboard.press('Enter');

  expect(await result()).toContain('Done: {"refunded":50}');
  expect(harness.provider.requests[0].prompt).toBe('Refund order A-7');
});

test('arguments edited in the inbox are the ones that the tool gets', async () => {
  askForRefund();
  const id = await open('support', 'Refund');
  await page.keyboard.press('i');
  await page.getByRole('heading', { name: 'Inbox' }).waitFor();
  await page.getByLabel('Amount').fill('20');
  await button('Approve with edits').click();
  await page.getByText('Nothing waits for you').waitFor();
  await page.goto(`${dev.url}/#/runs/${id}`);
  expect(await result()).toContain('{"refunded":20}');
});

test('the second half of a double click does not settle the card that has moved under the pointer', async () => {
  askForRefund();
  await open('support', 'First');
  await open('support', 'Second');
  await page.goto(`${dev.url}/#/inbox`);
  await page.getByText('2 waiting').waitFor();
  await button('Approve').first().click();
  await page.getByText('1 waiting').waitFor();
  const sent = page.waitForRequest(/\/(approve|reject)$/);
  await page.mouse.down({ clickCount: 2 });
  await page.mouse.up({ clickCount: 2 });
  await button('Reject').click();
  expect((await sent).url()).toMatch(/reject$/);
  await page.getByText('Nothing waits for you').waitFor();
});

test('Enter in the box for a reason rejects the call, and does not approve it', async () => {
  askForRefund();
  await open('support', 'Refund');
  await page.getByLabel('Reason to reject').fill('Too much');
  await page.keyboard.press('Enter');
  expect(await result()).toMatch(/Done: .*Too much/);
  expect(await button(/refund/).innerText()).toContain('Not run');
});

test('markup and terminal escapes from a model or a tool are shown as text', async () => {
  const markup = '<img src="icon.svg"><script>document.title = "ran"</script>';
  const calls = [{ name: 'read_page', input: { text: `${markup}\u001b[31m\u202e` } }];
  harness.provider.respond(({ turn }) => (turn === 0 ? { reasoning: markup, text: markup, calls } : markup));
  await open('support', markup);
  expect(await result()).toContain(markup);
  await button(/read_page/).click();
  expect(await page.locator('.call pre').last().innerText()).toBe(`${markup}\\u001b[31m\\u202e`);
  expect(await page.locator('main img, main script').count()).toBe(0);
});

test("a failed attempt's text is withdrawn, and a sub-agent's work is nested in its call", async () => {
  const seen = latch();
  async function* falseStart() {
    yield 'A false start';
    await seen.opened;
  }
  const replies = [
    { text: falseStart(), fault: 'overloaded-midstream' as const },
    { reasoning: 'Ask the expert', calls: [{ name: 'policy', input: { input: 'Covered?' } }] },
    { calls: [{ name: 'read_page', input: { text: 'Terms' } }] },
    'It is covered',
    'Good news',
  ];
  harness.provider.respond(() => replies.shift()!);
  await open('support', 'Covered?');
  await page.getByText('A false start').waitFor();
  seen.open();
  await region('Result').waitFor();
  expect(await region('Transcript').innerText()).toMatch(
    /Withdrawn\s+A false start.*Retrying.*Reasoning\s+Ask the expert/s,
  );
  await button(/It is covered/).click();
  expect(await page.locator('.child .call').innerText()).toContain('read_page');
});

test("a workflow's graph shows each node's state, and its question is a form", async () => {
  harness.provider.respond(() => 'Covered');
  await page.goto(`${dev.url}/#/new?name=claim`);
  await page.getByLabel('Order id').fill('A-7');
  await button('Start run').click();
  await page.getByLabel('No', { exact: true }).check();
  expect(await nodeStates()).toEqual(
    expect.arrayContaining([
      'order Completed',
      'inspect Completed · 3 of 3 done',
      'review Waiting',
      'payment Not started',
    ]),
  );
  await button('Send answer').click();
  expect(await result()).toContain('"paid": false');
  expect(await nodeStates()).toEqual(expect.arrayContaining(['accept Not run', 'payment Completed']));
});

test('a page carries on after the worker is replaced, with nothing repeated, and forks from a chosen node', async () => {
  harness.provider.respond(() => 'Covered');
  await open('claim', { orderId: 'A-7' });
  await page.getByLabel('Yes', { exact: true }).check();
  const { workerId } = await dev.api('/dev');
  process.kill(workerId, 'SIGKILL');
  await eventually(async () => ((await dev.api('/dev')).workerId ?? workerId) !== workerId);
  await button('Send answer').click();
  expect(await result()).toContain('"paid": true');
  expect(await page.locator('.input').count()).toBe(1);

  await button(/^review/).click();
  await button('Fork').click();
  await button('Start fork').click();
  await page.getByLabel('No', { exact: true }).check();
  await button('Send answer').click();
  expect(await result()).toContain('"paid": false');
  expect(harness.provider.requests).toHaveLength(1);
});

test('a run can be cancelled, exported and forked', async () => {
  askForRefund();
  const id = await open('support', 'Refund');
  await button('Approve').waitFor();
  await button('Cancel').click();
  await button('Cancel run').click();
  expect(await result()).toContain('Cancelled');

  const [download] = await Promise.all([page.waitForEvent('download'), button('Export').click()]);
  expect(JSON.stringify(JSON.parse(readFileSync(await download.path(), 'utf8')))).toContain(id);

  harness.provider.respond(({ instructions }) => `Told: ${instructions}`);
  await button('Fork').click();
  await page.getByLabel('From turn').fill('1');
  await page.getByLabel('Instructions').fill('Refuse.');
  await button('Start fork').click();
  await page.waitForURL((url) => !url.hash.endsWith(id));
  expect(await region('Result').filter({ hasText: 'Told' }).innerText()).toContain('Told: Refuse.');
});

test('a huge tool result and thousands of events put only a little in the page', async () => {
  const calls = [{ name: 'read_page', input: { text: 'word ', times: 1_000_000 } }];
  harness.provider.respond(({ turn }) => (turn === 0 ? { calls } : 'Read'));
  await open('support', 'Read');
  await region('Result').waitFor();
  await button(/read_page/).click();
  await page.getByText('4,992,000 more characters').waitFor();
  expect((await page.content()).length).toBeLessThan(30_000);

  await open('batch', 1000);
  await page.getByText('1,000 of 1,000 done').waitFor({ timeout: 100_000 });
  const entries = () => page.locator('.step').count();
  expect(await entries()).toBe(150);
  await button('Show earlier').click();
  await eventually(async () => (await entries()) === 450);
}, 150_000);

test('runs are listed a page at a time, and filtered', async () => {
  harness.provider.respond(({ prompt }) =>
    prompt === '0' ? { fault: { status: 401 } } : { text: 'Yes', usage: { inputTokens: 2000, outputTokens: 100 } },
  );
  for (let index = 0; index < 53; index++) await dev.api('/runs', { name: 'policy', input: String(index) });
  await eventually(async () => (await dev.api('/runs?name=policy&status=completed')).runs.length === 52);
  const rows = page.locator('tbody tr');
  const shows = (count: number) => eventually(async () => (await rows.count()) === count);

  await page.getByLabel('Definition').selectOption('policy');
  await page.getByRole('link', { name: 'Completed' }).click();
  await page.waitForURL(/name=policy&status=completed/);
  await shows(50);
  expect(await rows.first().innerText()).toMatch(/policy.*Completed.*2,100\s+\$0\.0025/s);
  await page.getByRole('link', { name: 'Older' }).click();
  await shows(2);
  await page.getByRole('link', { name: 'Failed' }).click();
  await shows(1);
  expect(await rows.innerText()).toContain('provider_auth');
});
