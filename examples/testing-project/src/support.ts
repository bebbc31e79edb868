import { agent, tool } from 'perdure';
import { z } from 'zod';

/** Stands for a bank that takes each key once. */
export const payments = new Map<string, string>();

export const refund = tool({
  name: 'refund',
  description: 'Refunds an order.',
  input: z.object({ orderId: z.string() }),
  effect: 'idempotent',
  run({ orderId }, { idempotencyKey }) {
    payments.set(idempotencyKey, orderId);
    return { refunded: orderId };
  },
});

export const options = {
  name: 'support',
  model: 'anthropic:claude-sonnet-5-6',
  instructions: 'Help customers with their orders.\nRefund an order when you are asked to.',
  tools: [refund],
};

export const support = agent(options);
