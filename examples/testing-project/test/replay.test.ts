import path from 'node:path';
import { agent } from 'perdure';
import { replay } from 'perdure/testing';
import { options, payments, support } from '../src/support';

// Saved by: perdure export <id> --out test/recordings/refund.json
const recording = path.join(__dirname, 'recordings/refund.json');

test('the agent still does what it did in the recorded run', async () => {
  await expect(recording).toReplay({ definitions: [support] });
  expect(payments.size).toBe(0);
});

test('a change to the instructions is caught at the first turn', async () => {
  const changed = agent({ ...options, instructions: 'Help customers with their orders.\nNever refund.' });

  const { differences } = await replay(recording, { definitions: [changed] });

  expect(differences).toMatchObject([{ kind: 'instructions', turn: 1 }]);
  expect(differences[0].diff).toContain('+ Never refund.');
});
