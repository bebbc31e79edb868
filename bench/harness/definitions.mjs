import { INSTRUCTIONS, MAX_TURNS, TOOL } from '../contenders/agent.mjs';
import { load } from './project.mjs';
import { lookup, range } from './workload.mjs';

const { agent, tool, workflow } = load('perdure');
const { z } = load('zod');

export const lookupTool = (options) =>
  tool({ ...TOOL, input: z.object({ step: z.number(), bytes: z.number() }), effect: 'once', run: lookup, ...options });

/** This model's window of 128,000 tokens fills, so that a long run is summarised many times. */
export const agentWith = (name, ...tools) =>
  agent({ name, model: 'openai:gpt-4o', instructions: INSTRUCTIONS, maxToolIterations: MAX_TURNS, tools });

export const researcher = agentWith('researcher', lookupTool());
export const reader = agentWith('reader', lookupTool({ effect: 'read' }));
export const careful = agentWith('careful', lookupTool({ approval: true }));

export const mapped = workflow({ name: 'map', input: z.number() }).map(
  'doubles',
  ({ input }) => range(input),
  (flow) => flow.step('double', { effect: 'idempotent', run: ({ item }) => item * 2 }),
);

export const looped = workflow({ name: 'loop', input: z.number() }).loop(
  'count',
  () => 0,
  (flow) => flow.step('add', { effect: 'idempotent', run: ({ state }) => state + 1 }),
  { max: 100_000, until: ({ state, input }) => state === input },
);
