// An order saga: a person reviews risky orders, and what has been done is undone if a later step fails.
//   npx perdure run examples/order.ts order '{"sku":"kettle","quantity":2,"country":"PT","note":"Leave at the door"}'
import { agent, workflow } from 'perdure';
import { z } from 'zod';

/** Stands where a warehouse and a payment provider would. Like them, it does a thing once for each key. */
export const books = { reservations: new Map<string, number>(), charges: new Map<string, number>() };
const PRICE_CENTS = 4900;

const screener = agent({
  name: 'screener',
  model: 'anthropic:claude-haiku-5-5',
  instructions: 'Rate the fraud risk of this order.',
  output: z.object({ level: z.enum(['low', 'high']), reason: z.string() }),
});

export const order = workflow({
  name: 'order',
  input: z.object({
    sku: z.string(),
    quantity: z.int().positive(),
    country: z.string().length(2),
    note: z.string().default(''),
  }),
  timeout: '7d',
})
  .step('reservation', {
    effect: 'idempotent',
    run: ({ input }, { idempotencyKey }) => void books.reservations.set(idempotencyKey, input.quantity),
    undo: (_scope, { stepKey }) => books.reservations.delete(stepKey),
  })
  .agent('risk', screener, ({ input }) => JSON.stringify(input))
  .branch('review', ({ risk }) => risk.level, {
    low: (flow) => flow.output(() => ({ accept: true })),
    high: (flow) =>
      flow.human('decision', {
        prompt: ({ input, risk }) => `Accept ${input.quantity} × ${input.sku}? ${risk.reason}`,
        answer: z.object({ accept: z.boolean() }),
        timeout: '3d',
        default: { accept: false },
      }),
  })
  .step('charge', {
    effect: 'idempotent',
    retry: 1,
    run: ({ input, review }, { idempotencyKey }) => {
      if (!review.accept) throw new Error('The order was declined in review.');
      books.charges.set(idempotencyKey, input.quantity * PRICE_CENTS);
      return { cents: input.quantity * PRICE_CENTS };
    },
    undo: (_scope, { stepKey }) => books.charges.delete(stepKey),
  })
  // The carrier takes no idempotency key, so a booking must never be repeated blindly.
  .step('shipment', {
    effect: 'once',
    run: ({ input }, { runId }) => {
      if (input.country === 'AQ') throw new Error('No carrier serves AQ.');
      return { label: `${input.country}-${runId}` };
    },
  })
  .output(({ charge, shipment }) => ({ cents: charge.cents, label: shipment.label }));
