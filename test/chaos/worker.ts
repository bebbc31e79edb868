import { AsyncLocalStorage } from 'node:async_hooks';
import { makeTelemetryFilterString, Runtime } from '@temporalio/worker';
import { launchWorker } from '../../dist/src/worker/launch';
import type { Middleware } from '../../dist/src/worker/activities';
import { announce, workerSettings } from '../support/processes';
import type { ChaosWorkerSettings, Held } from './boundaries';
import { type Attempt, define } from './definitions';
import { Ledger } from './ledger';

/** After 10 seconds Temporal gives a workflow task to another worker, and a kill would miss it. */
const TASK_HOLD_MS = 7000;

const settings = workerSettings<ChaosWorkerSettings>();
let armed = new Set(settings.armed);
process.on('message', (boundaries: string[]) => (armed = new Set(boundaries)));
const tell = (message: Held) => process.send!(message);

/** At an armed boundary, waits to be killed. It goes on only if the call is given up first. */
async function reach(boundary: string, signal: AbortSignal) {
  if (signal.aborted || !armed.delete(boundary)) return;
  tell({ held: boundary });
  await new Promise((resolve) => signal.addEventListener('abort', resolve));
  tell({ released: boundary });
}

function callOf(name: string, { purpose, model, effect, undo, mode }: any, inChild: boolean) {
  if (mode === 'recover') return 'recover';
  if (name === 'judge') return 'judge function';
  if (name === 'model' && purpose === 'judge') return 'judge model';
  if (name === 'model') return model.endsWith(':helper') ? 'sub-agent model' : 'model';
  if (name === 'tool') return `${inChild ? 'sub-agent ' : ''}${effect} tool`;
  if (name === 'step') return undo ? 'undo' : `${effect} step`;
  return name;
}

const attempts = new AsyncLocalStorage<Attempt>();

const boundaries: Middleware = async (name, operation, next) => {
  const call = callOf(name, operation.request, operation.runId.includes('~'));
  const at = (phase: string) => reach(`${phase} ${call}`, operation.signal);
  let streaming: Promise<void> | undefined;
  const { onDelta } = operation;
  operation.onDelta = (...delta) => {
    onDelta(...delta);
    streaming ??= at('during');
  };
  await at('before');
  const reply = await attempts.run({ local: operation.local, midway: () => at('during') }, next);
  await streaming;
  if (reply.status === 'done') await at('after');
  return reply;
};

async function main() {
  // Nondeterminism is logged as a warning.
  Runtime.install({
    telemetryOptions: { logging: { filter: makeTelemetryFilterString({ core: 'WARN' }), forward: {} } },
  });
  const definitions = define(new Ledger(settings.ledger), () => attempts.getStore()!);
  const { worker } = await launchWorker({ definitions, ...settings.options }, { middleware: [boundaries] });
  // Temporal waits for a sink, so this holds the workflow task in which a node starts or ends.
  const sink = worker.options.sinks!.perdure!.note!;
  const fn = sink.fn.bind(sink);
  sink.fn = (info, note, ...rest) => {
    void fn(info, note, ...rest);
    const boundary = `${note.nodeType} node ${note.status}`;
    return note.type === 'node' && armed.has(boundary) ? reach(boundary, AbortSignal.timeout(TASK_HOLD_MS)) : undefined;
  };
  announce();
}

void main();
