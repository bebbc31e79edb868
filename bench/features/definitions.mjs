// The module that both the library and the command are given.
import path from 'node:path';
import { agentWith, careful, looped, lookupTool, mapped, reader, researcher } from '../harness/definitions.mjs';
import { BENCH, load } from '../harness/project.mjs';
import { answerFor, lookup, promptFor, range } from '../harness/workload.mjs';

const { mcp, workflow } = load('perdure');
const { z } = load('zod');

const giving = (value) => (flow) => flow.step('give', { effect: 'idempotent', run: () => value });
const failing = (flow) => flow.step('fail', { effect: 'once', run: () => Promise.reject(new Error('Out of stock.')) });
const echo = workflow({ name: 'echo' }).step('echo', { effect: 'idempotent', run: ({ input }) => input });
const tool = lookupTool();

/** Each kind of node: how many the small workflow has, how to add one, and how to tell that its value is right. */
export const NODES = {
  step: [3, (flow, name) => flow.step(name, { effect: 'once', run: () => name })],
  'read-step': [3, (flow, name) => flow.step(name, { effect: 'read', run: () => name })],
  tool: [3, (flow, name) => flow.tool(name, tool, () => ({ step: 0, bytes: 64 })), (value) => value.length === 64],
  agent: [1, (flow, name) => flow.agent(name, researcher, () => promptFor()), (value) => value === answerFor()],
  workflow: [1, (flow, name) => flow.workflow(name, echo, () => name)],
  branch: [3, (flow, name) => flow.branch(name, () => 'yes', { yes: giving(name), no: failing })],
  attempt: [2, (flow, name) => flow.attempt(name, failing, giving(name))],
  sleep: [1, (flow, name) => flow.sleep(name, 1), (value) => value === null],
  waitFor: [1, (flow, name) => flow.waitFor(name, { event: 'go' }), (value) => value === 'yes'],
  human: [1, (flow, name) => flow.human(name, { answer: z.string() }), (value) => value === 'yes'],
};

export const BRANCHES = 10;

const namesOf = (count) => range(count).map((index) => `node${index}`);

/** Its output is the number of nodes whose value is right. */
function chain(kind, count, add, isRight = (value, name) => value === name) {
  const names = namesOf(count);
  return names
    .reduce((flow, name) => add(flow, name), workflow({ name: `${kind}-${count}` }))
    .output((scope) => names.filter((name) => isRight(scope[name], name)).length);
}

function fan(count) {
  return workflow({ name: `parallel-${count}` })
    .parallel('all', Object.fromEntries(namesOf(count).map((name) => [name, giving(name)])))
    .output(({ all }) => namesOf(count).filter((name) => all[name] === name).length);
}

const stored = workflow({ name: 'stored', input: z.number() })
  .step('text', { effect: 'idempotent', run: ({ input }) => lookup({ bytes: input }) })
  .output(({ text }) => text.toUpperCase());

const undone = workflow({ name: 'undone', input: z.number() }).attempt(
  'booking',
  (flow) =>
    failing(
      flow.map(
        'seats',
        ({ input }) => range(input),
        (seat) => seat.step('hold', { effect: 'idempotent', run: ({ item }) => item, undo: () => null }),
      ),
    ),
  giving('undone'),
);

const server = mcp({ name: 'library', command: process.execPath, args: [path.join(BENCH, 'features/mcp-server.mjs')] });

export const definitions = [
  [researcher, reader, careful, mapped, looped, stored, undone, fan(BRANCHES), fan(BRANCHES * 10)],
  [agentWith('manager', researcher), agentWith('borrower', server)],
  ...Object.entries(NODES).map(([kind, [count, ...rest]]) => [count, count * 10].map((n) => chain(kind, n, ...rest))),
].flat();
