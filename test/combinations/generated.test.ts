import { randomBytes } from 'node:crypto';
import fc from 'fast-check';
import { useHarness } from '../support/harness';
import { features, settings } from './features';
import { INVARIANTS } from './invariants';
import { play } from './play';
import { scenarioOf } from './scenario';

// COMBINATIONS=<cases>[:<seed>] runs more cases, or others. A failure names its features and the invariant.
// The default seed's few cases have a store and none, encryption, continuations and several cancels.
const [cases = 20, seed = 371] = process.env.COMBINATIONS?.split(':').map(Number) ?? [];
const AT_ONCE = 10;

const batch = fc.tuple(settings, fc.array(features, { minLength: AT_ONCE, maxLength: AT_ONCE }));
const batches = fc.sample(batch, { seed, numRuns: Math.ceil(cases / AT_ONCE), unbiased: true });
const harness = useHarness();

test.each(batches)(
  'batch %# of combined features keeps every invariant, on a worker with %j',
  async ({ store, encrypted, historyEvents }, combinations) => {
    const scenarios = combinations.map((combination, index) => scenarioOf(`case${index}`, combination));
    harness.provider.respond((request) => {
      const [name, role] = request.model.split('-');
      return scenarios.find((scenario) => scenario.name === name)!.respond(role, request);
    });
    const app = await harness.serve(
      scenarios.map(({ target }) => target),
      {
        historyEvents,
        ...(!store && { store: false }),
        ...(encrypted && { encryptionKeys: [randomBytes(32).toString('hex')] }),
      },
    );

    const broken: string[] = [];
    await Promise.all(
      scenarios.map(async (scenario) => {
        async function check<T>(invariant: string, holds: () => T) {
          try {
            return await holds();
          } catch (error) {
            broken.push(
              `Seed ${seed}: not true that ${invariant}, with ${JSON.stringify(scenario.features)}\n${String(error)}`,
            );
            return undefined;
          }
        }
        const played = await check('the run ends', () => play(app, scenario));
        if (!played) return;
        for (const [invariant, holds] of Object.entries(INVARIANTS))
          await check(invariant, () => holds(played, scenario));
      }),
    );
    expect(broken.join('\n\n')).toBe('');
  },
  180_000,
);
