import { existsSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { agent, type CallContext, type Effect, launch, tool, workflow } from 'perdure';
import { z } from 'zod';
import { Ledger } from '../chaos/ledger';
import { announce, workerSettings } from '../support/processes';
import type { Call, Settings } from './scene';

// A program that only calls launch(), as a user's would.

const { ledger: file, label, hang, release, options } = workerSettings<Settings & { ledger: string }>();
const ledger = new Ledger<Call>(file);

function note(name: string, { runId, idempotencyKey, context }: CallContext) {
  ledger.write({ name, run: (context.run as string) ?? runId, key: idempotencyKey, worker: label });
  return `${name} by ${label}`;
}

/** On a worker told to hang, acts and then never returns. */
async function act(name: string, call: CallContext) {
  const value = note(name, call);
  if (hang) await new Promise(() => undefined);
  return value;
}

/** Returns once the test has made the file. */
async function gated(name: string, call: CallContext) {
  const value = note(name, call);
  call.signal.addEventListener('abort', () => note(`${name} aborted`, call));
  while (!existsSync(`${file}.gate`)) await sleep(20, undefined, { signal: call.signal });
  return value;
}

function toolOf(name: string, effect: Effect, run: (name: string, call: CallContext) => unknown, more = {}) {
  const input = z.object({ n: z.number().optional() });
  return tool({ name, description: name, input, effect, run: (_input, call) => run(name, call), ...more });
}

function recoverable(outcome: string) {
  const recover = (_input: unknown, call: CallContext) => ({ outcome, value: note('recover', call) });
  return toolOf(`once_${outcome}`, 'once', act, { recover });
}

function block(name: string, call: CallContext) {
  note(name, call);
  Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 8000);
  return 'unblocked';
}

const tools = [
  ...(['read', 'idempotent', 'once'] as const).map((effect) => toolOf(effect, effect, act)),
  ...['done', 'not_done', 'unknown'].map(recoverable),
  toolOf('email', 'once', note),
  toolOf('page', 'read', (name, call) => note(name, call).padEnd(3000, '.')),
  toolOf('gated', 'once', gated),
  toolOf('block', 'once', block),
  ...(release === 2 ? [toolOf('novel', 'once', note)] : []),
];
const doer = agent({ name: 'doer', model: 'anthropic:doer', tools, maxToolIterations: 50 });
const boss = agent({ name: 'boss', model: 'openai:boss', tools: [doer] });

const charge = workflow({ name: 'charge' }).step('card', { effect: 'once', run: (_scope, call) => act('card', call) });

const ask = workflow({ name: 'ask' })
  .step('before', { effect: 'once', run: (_scope, call) => note('before', call) })
  .human('review', { answer: z.string() })
  .step('after', { effect: 'once', run: (_scope, call) => note('after', call) })
  .output(({ before, review, after }) => [before, review, after]);

const batch = workflow({ name: 'batch', input: z.number() }).parallel('both', {
  asked: (flow) => flow.workflow('child', ask, () => null),
  squares: (flow) =>
    flow.map(
      'items',
      ({ input }) => Array.from({ length: input }, (_, index) => index),
      (each) =>
        each.step('square', {
          effect: 'idempotent',
          run: ({ item }, call) => (note(`item ${item}`, call), item * item),
        }),
    ),
});

// The second release has one more node in `order`, one more tool, and a new workflow.
const begun = workflow({ name: 'order' }).step('first', { effect: 'once', run: (_scope, call) => note('first', call) });
const order = (
  release === 2 ? begun.step('extra', { effect: 'once', run: (_scope, call) => note('extra', call) }) : begun
)
  .waitFor('go')
  .step('last', { effect: 'once', run: (_scope, call) => note('last', call) });
const fresh = workflow({ name: 'fresh' }).step('only', { effect: 'once', run: (_scope, call) => note('only', call) });

void launch({ definitions: [boss, charge, batch, order, ...(release === 2 ? [fresh] : [])], ...options }).then(
  announce,
);
