import { once } from 'node:events';
import { agent, launch, tool } from 'perdure';
import { z } from 'zod';
import { announce, workerSettings } from '../support/processes';
import { Ledger } from './ledger';
import type { Moment } from './timings';

const settings = workerSettings<{ ledger: string; options: object }>();
const ledger = new Ledger<Moment>(settings.ledger);

const wait = tool({
  name: 'wait',
  description: 'Waits until it is aborted.',
  input: z.object({}),
  effect: 'idempotent',
  async run(_input, { runId: run, signal }) {
    ledger.write({ run, what: 'began' });
    await once(signal, 'abort');
    ledger.write({ run, what: 'aborted' });
    signal.throwIfAborted();
  },
});
const waiter = agent({ name: 'waiter', model: 'anthropic:waiter', tools: [wait] });

void launch({ definitions: [waiter], ...settings.options }).then(announce);
