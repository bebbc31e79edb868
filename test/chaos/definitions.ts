import { setTimeout as sleep } from 'node:timers/promises';
import { agent, type CallContext, type Effect, tool, workflow } from 'perdure';
import { z } from 'zod';
import { effectAt, type Ledger, type Line, newReceipt } from './ledger';

const LARGE = 'x'.repeat(200_000);

export interface Attempt {
  local: boolean;
  /** Called between the call's effect and its return. */
  midway(): Promise<void>;
}

/** Agents and workflows whose every call writes to the ledger. */
export function define(ledger: Ledger, attempt: () => Attempt) {
  async function act(kind: Line['kind'], site: string, { context, idempotencyKey: key }: CallContext) {
    const line = { kind, run: context.run as string, site, key, receipt: newReceipt(), local: attempt().local };
    ledger.write({ type: 'start', ...line });
    // Reads stay quick, so that they also run as local activities.
    if (kind !== 'read') await sleep(20);
    ledger.write({ type: 'effect', ...line });
    await attempt().midway();
    return { site, receipt: line.receipt, padding: context.large && kind === 'idempotent' ? LARGE : '' };
  }
  function recover(site: string, { context }: CallContext) {
    const line = effectAt(ledger, context.run as string, site);
    if (!line) return { outcome: 'not_done' as const };
    return { outcome: 'done' as const, value: { site, receipt: line.receipt, padding: '' } };
  }
  const toolOf = (name: string, effect: Effect, more = {}) =>
    tool({
      name,
      description: name,
      input: z.object({ site: z.string() }),
      effect,
      run: ({ site }, call) => act(effect, site, call),
      ...more,
    });
  const step = (effect: Effect, site: string | ((scope: any) => string)) => ({
    effect,
    run: (scope: unknown, call: CallContext) => act(effect, typeof site === 'string' ? site : site(scope), call),
  });
  const undo = (site: string | ((scope: any) => string)) => ({
    undo: (scope: unknown, call: CallContext) =>
      act('undo', `undo ${typeof site === 'string' ? site : site(scope)}`, call),
  });
  const fail = () => {
    throw new Error('Out of stock.');
  };

  const look = toolOf('look', 'read');
  const save = toolOf('save', 'idempotent');
  const send = toolOf('send', 'once');
  const pay = toolOf('pay', 'once', { recover: (input: any, call: CallContext) => recover(input.site, call) });
  const sign = toolOf('sign', 'once', { approval: true });

  const clerk = agent({ name: 'clerk', model: 'anthropic:clerk', tools: [look, save, send, pay] });
  const helper = agent({ name: 'helper', model: 'groq:helper', tools: [send] });
  const manager = agent({
    name: 'manager',
    model: 'openai:manager',
    tools: [helper, sign],
    budget: { tokens: 1_000_000 },
    goal: { objective: 'Finish the task.', judge: 'anthropic:judge' },
  });
  const writer = agent({
    name: 'writer',
    model: 'openai:writer',
    goal: {
      objective: 'Write.',
      judge: async ({ text }) => {
        await attempt().midway();
        return { met: text.startsWith('Done'), reason: 'It was read.' };
      },
    },
  });

  const inner = workflow({ name: 'inner' })
    .step('booked', step('idempotent', 'booked'))
    .output(({ booked }) => booked.site);
  const everything = workflow({ name: 'everything' })
    .step('order', step('read', 'order'))
    .branch('way', ({ order }) => order.site === 'order', {
      true: (flow) =>
        flow.parallel('sides', { left: (side) => side.output(() => 'left') }).output(({ sides }) => sides.left),
      false: (flow) => flow.output(() => 'right'),
    })
    .parallel('all', {
      calls: (flow) =>
        flow
          .tool('paid', pay, () => ({ site: 'paid' }))
          .step('mailed', step('once', 'mailed'))
          .output(({ paid, mailed }) => [paid.site, mailed.site]),
      agent: (flow) => flow.agent('note', writer, ({ context }) => `${context.run as string} note`),
      child: (flow) => flow.workflow('child', inner, () => null),
      map: (flow) =>
        flow.map(
          'items',
          () => [0, 1, 2],
          (item) =>
            item
              .step(
                'stored',
                step('idempotent', ({ index }) => `item ${index}`),
              )
              .output(({ stored }) => stored.site),
          { concurrency: 2 },
        ),
      loop: (flow) =>
        flow.loop(
          'rounds',
          () => 0,
          (body) =>
            body
              .step(
                'seen',
                step('read', ({ round }) => `round ${round}`),
              )
              .output(({ state }) => state + 1),
          { max: 5, until: ({ state }) => state === 2 },
        ),
      attempt: (flow) =>
        flow.attempt(
          'tried',
          (body) =>
            body
              .step('held', { ...step('idempotent', 'held'), ...undo('all/attempt/tried/body/held') })
              .step('broken', { effect: 'read', retry: 1, run: fail }),
          (fallback) => fallback.output(({ error }) => error.message),
        ),
      waits: (flow) =>
        flow
          .sleep('nap', 50)
          .waitFor('go', { payload: z.string() })
          .human('review', { answer: z.string() })
          .output(({ go, review }) => [go, review]),
    })
    .output(({ all, way }) => ({ ...all, agent: all.agent.split(' ')[0]!, way }));

  const seat = ({ index }: { index: number }) => `seats[${index}]/seat`;
  const saga = workflow({ name: 'saga' })
    .step('hotel', { ...step('idempotent', 'hotel'), ...undo('hotel') })
    .step('card', { ...step('once', 'card'), ...undo('card'), recover: (_scope, call) => recover('card', call) })
    .map(
      'seats',
      () => [0, 1],
      (item) => item.step('seat', { ...step('read', seat), ...undo(seat) }),
      { concurrency: 1 },
    )
    .step('ship', { effect: 'read', retry: 1, run: fail });

  return [clerk, manager, everything, saga];
}
