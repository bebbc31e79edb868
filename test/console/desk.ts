import { agent, tool, workflow } from 'perdure';
import { z } from 'zod';

// The module that the console is tested on.

const model = 'anthropic:claude-haiku-5-5';
export const config = { prices: { [model]: { input: 1, output: 5 } }, shutdownGrace: '1s' };

const findOrder = tool({
  name: 'find_order',
  description: 'Look up an order.',
  input: z.object({ orderId: z.string() }),
  effect: 'read',
  run: ({ orderId }) => ({ orderId, item: 'Espresso grinder', paid: 189, delivered: true }),
});

const refund = tool({
  name: 'refund',
  description: 'Refund an order.',
  input: z.object({ orderId: z.string(), amount: z.number().max(200).describe('In US dollars, up to 200.') }),
  effect: 'idempotent',
  approval: true,
  run: ({ amount }) => ({ refunded: amount }),
});

const readPage = tool({
  name: 'read_page',
  description: 'Read a page.',
  input: z.object({ text: z.string(), times: z.number().default(1) }),
  effect: 'read',
  run: ({ text, times }) => text.repeat(times),
});

const policy = agent({ name: 'policy', description: 'Checks the returns policy.', model, tools: [readPage] });

export const support = agent({
  name: 'support',
  description: 'Helps customers with their orders.',
  model,
  tools: [findOrder, refund, readPage, policy],
});

export const claim = workflow({
  name: 'claim',
  description: 'Assesses a damage claim, and pays it.',
  input: z.object({ orderId: z.string(), priority: z.enum(['normal', 'urgent']).default('normal') }),
})
  .tool('order', findOrder, ({ input }) => ({ orderId: input.orderId }))
  .parallel('checks', {
    terms: (flow) => flow.agent('cover', policy, () => 'Is damage in transit covered?'),
    evidence: (flow) =>
      flow.map(
        'photos',
        () => [1, 2, 3],
        (each) => each.step('inspect', { effect: 'read', run: ({ item }) => item }),
      ),
  })
  .branch('verdict', ({ order }) => (order.paid > 100 ? 'high' : 'low'), {
    low: (flow) => flow.step('accept', { effect: 'read', run: () => ({ pay: true }) }),
    high: (flow) =>
      flow.human('review', {
        prompt: ({ order }) => `Pay $${order.paid} for order ${order.orderId}? All three photos show a cracked hopper.`,
        answer: z.object({ pay: z.boolean(), note: z.string().optional() }),
        timeout: '3d',
      }),
  })
  .step('payment', { effect: 'idempotent', run: ({ verdict }) => ({ paid: verdict.pay }) });

export const batch = workflow({ name: 'batch', input: z.number() }).map(
  'rows',
  ({ input }) => Array.from({ length: input }, (_, index) => index),
  (flow) => flow.step('double', { effect: 'read', run: ({ item }) => item * 2 }),
  { concurrency: 50 },
);
