import { type ChildProcess, spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import path from 'node:path';
import { parseArgs } from 'node:util';
import { type AgentResult, type App, connect } from 'perdure';

// Starts a run, kills its worker halfway with SIGKILL, and lets a new worker finish it.

const COMMAND = path.join(__dirname, '../../dist/src/cli/main.js');
let worker: ChildProcess | undefined;

const say = (line: string): void => console.log(`\n== ${line}`);
const brief = (value: unknown): string => JSON.stringify(value).replace(/^(.{80}).+/, '$1…');

async function startWorker(): Promise<void> {
  const definitions = path.join(__dirname, 'bookkeeper.ts');
  worker = spawn(process.execPath, [COMMAND, 'worker', definitions], { stdio: ['ignore', 'pipe', 'inherit'] });
  // Its first output says that it is ready.
  await once(worker.stdout!, 'readable');
  if (worker.stdout!.read() === null) throw new Error('The worker did not start.');
  say(`Worker ${worker.pid} is up.`);
}

async function killWorker(): Promise<void> {
  if (worker?.kill('SIGKILL')) await once(worker, 'exit');
}

async function runThroughACrash(app: App): Promise<AgentResult<unknown>> {
  await startWorker();
  const run = await app.start<AgentResult>('bookkeeper', 'Pay the unpaid invoices.');
  const approvals: string[] = [];
  let openCalls = 0;
  let killed = false;

  for await (const event of run.events()) {
    if (event.type === 'tool_call') {
      openCalls++;
      console.log(`   → ${event.toolName} ${brief(event.input)}`);
    } else if (event.type === 'tool_result') {
      openCalls--;
      console.log(`   ${event.isError ? '✗' : '✓'} ${event.toolName} ${brief(event.output)}`);
    } else if (event.type === 'approval' && event.kind === 'approval') {
      approvals.push(event.id);
      console.log(`   ? ${event.toolName} ${brief(event.input)} needs approval`);
    } else if (event.type === 'retry') console.log(`   ↻ ${event.subject} will be retried: ${brief(event.error)}`);

    if (approvals.length === 0 || approvals.length < openCalls) continue;
    if (!killed) {
      say(`The run is halfway. Killing worker ${worker?.pid} with SIGKILL.`);
      await killWorker();
      await startWorker();
      killed = true;
      say('Approving the payment. Temporal takes a few seconds to give up on the dead worker.');
    }
    for (const id of approvals.splice(0)) await run.approve(id, { by: 'npm start' });
  }
  if (!killed) say('The run ended before it came to an approval, which is where its worker is killed.');
  return run.result();
}

async function main(): Promise<void> {
  const { model } = parseArgs({ options: { model: { type: 'string' } } }).values;
  if (existsSync('.env')) process.loadEnvFile();
  const folder = mkdtempSync(path.join(tmpdir(), 'perdure-start-'));
  const ledger = path.join(folder, 'ledger.jsonl');
  writeFileSync(ledger, '');
  Object.assign(process.env, {
    MODEL: model ?? 'scripted:bookkeeper',
    LEDGER: ledger,
    PERDURE_HOME: path.join(folder, 'home'),
    PERDURE_TASK_QUEUE: path.basename(folder),
  });

  console.log(
    'A bookkeeping agent pays the invoices in examples/start/invoices into a ledger file, on a real Temporal server.',
  );
  console.log(
    model
      ? `The model is ${model}.`
      : 'The model is scripted and uses no tokens. For a real one: npm start -- --model provider:model',
  );
  const app = await connect();
  try {
    const result = await runThroughACrash(app);
    const lines = readFileSync(ledger, 'utf8').split('\n').filter(Boolean);
    say(lines.length > 0 ? 'The ledger, with the worker that made each payment:' : 'The ledger is empty.');
    if (lines.length > 0)
      console.table(
        lines.map((line): unknown => JSON.parse(line)),
        ['invoice', 'supplier', 'usd', 'worker'],
      );
    say('The AgentResult:');
    console.dir(result, { depth: null, compact: 2, breakLength: 120 });
    process.exitCode = result.success ? 0 : 1;
  } finally {
    await killWorker();
    await app.close();
    rmSync(folder, { recursive: true, force: true });
  }
}

main().catch((error: Error) => {
  console.error(error.message);
  process.exitCode = 1;
});
