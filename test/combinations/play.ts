import type { App, RunEvent, RunHandle } from 'perdure';
import { impliedCode } from './features';
import { GREETING, type Scenario } from './scenario';

const PATIENCE_MS = 150_000;

async function start(app: App, { features, name, clerk, target, input, options, billed }: Scenario) {
  if (features.host !== 'thread') return app.start(target.name, input, options);
  const thread = app.thread(clerk, `${app.temporal.taskQueue}-${name}`);
  await thread.run(GREETING);
  // A message's result counts its own calls alone.
  Object.assign(billed, { tokens: 0, brokenStreams: 0 });
  return thread.start(input, options);
}

function decide(handle: RunHandle<unknown>, { id, input }: any, approval: Scenario['features']['approval']) {
  if (approval === 'reject') return handle.reject(id, 'Not today');
  return handle.approve(id, approval === 'edit' ? { input: { ...input, cents: 500 } } : {});
}

/** Runs a scenario as its user would: reading the events, reconnecting, deciding and cancelling. */
export async function play(app: App, scenario: Scenario) {
  const { reconnectEvery, cancelAtEvent, approval } = scenario.features;
  const handle: RunHandle<any> = await start(app, scenario);
  const signal = AbortSignal.timeout(PATIENCE_MS);
  const events: RunEvent[] = [];
  let cancelled = false;
  // A spent budget withdraws the approvals of its turn.
  const unlessWithdrawn = (error) => {
    if (error.code !== 'conflict' || impliedCode(scenario.features) !== 'budget_exceeded') throw error;
  };
  try {
    while (events.at(-1)?.type !== 'end') {
      signal.throwIfAborted();
      for await (const event of handle.events({ after: events.at(-1)?.cursor, signal })) {
        if (events.push(event) - 1 === cancelAtEvent) {
          cancelled = true;
          await handle.cancel();
        }
        if (event.type === 'approval' && !cancelled) await decide(handle, event, approval).catch(unlessWithdrawn);
        if (reconnectEvery && events.length % reconnectEvery === 0) break;
      }
    }
  } catch (cause) {
    const seen = events.map(({ type, depth }) => `${type}@${depth}`).join(' ');
    throw new Error(`The run ${handle.id} was not followed to its end: ${String(cause)}\nAfter: ${seen}`, { cause });
  }
  return { handle, events, cancelled, result: await handle.result() };
}

export type Played = Awaited<ReturnType<typeof play>>;
