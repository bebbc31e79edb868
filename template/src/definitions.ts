import { agent, tool, workflow } from 'perdure';
import { z } from 'zod';

const orders = new Map([
  ['7', { item: 'Kettle', total: 30, status: 'lost in the post' }],
  ['8', { item: 'Piano', total: 4000, status: 'delivered' }],
]);

function findOrder(orderId: string) {
  const order = orders.get(orderId);
  if (!order) throw new Error(`There is no order ${orderId}.`);
  return order;
}

const lookUpOrder = tool({
  name: 'look_up_order',
  description: "Gives an order's item, total and status.",
  input: z.object({ orderId: z.string() }),
  effect: 'read',
  run: ({ orderId }) => findOrder(orderId),
});

export const support = agent({
  name: 'support',
  model: 'anthropic:claude-sonnet-5-6',
  instructions: 'Help customers with their orders. Look an order up before you answer.',
  tools: [lookUpOrder],
});

export const refund = workflow({ name: 'refund', input: z.object({ orderId: z.string() }) })
  .step('order', { effect: 'read', run: ({ input }) => findOrder(input.orderId) })
  .branch('approved', ({ order }) => (order.total > 100 ? 'large' : 'small'), {
    small: (flow) => flow.output(() => true),
    large: (flow) => flow.human('review', { prompt: 'Refund it?', answer: z.boolean(), timeout: '3d', default: false }),
  })
  .step('paid', {
    effect: 'idempotent',
    // Call your bank here, with the second argument's idempotencyKey.
    run: ({ order, approved }) => (approved ? order.total : 0),
  })
  .agent('letter', support, ({ input, paid }) => `Tell the customer that we refund $${paid} of order ${input.orderId}.`)
  .output(({ paid, letter }) => ({ paid, letter }));
