// The library's process, which also starts the commands.
import { givenOptions, serve } from '../harness/processes.mjs';
import { load } from '../harness/project.mjs';
import { timed } from '../harness/workload.mjs';
import { definitions } from './definitions.mjs';
import { DRIVERS } from './drivers.mjs';
import { FEATURES } from './features.mjs';

const place = givenOptions();
const app = await load('perdure').launch({ definitions, ...place });

async function measure({ name, through, count }) {
  const { prepare, run } = FEATURES[name];
  const context = { app, driver: DRIVERS[through](app, place) };
  const prepared = await prepare?.(context, count);
  return (await timed(() => run(context, count, prepared))).ms;
}

serve({ measure, close: () => app.close() });
