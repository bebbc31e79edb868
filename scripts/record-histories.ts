import { mkdirSync, rmSync, writeFileSync } from 'node:fs';
import path from 'node:path';
import { createJiti } from 'jiti';
import type { Agent } from 'perdure';
import { scriptedModel, testApp } from 'perdure/testing';
import { recordingText } from '../src/recording/format';
import { version } from '../package.json';
import { scenarios } from '../test/histories/scenarios';

// Records a run of every feature into test/histories/<version>, or of those that the arguments name. The folders of
// released versions are never touched: they are what later workflow code must still replay.

async function main(names: string[]): Promise<void> {
  const folder = path.join(__dirname, '../test/histories', version);
  if (names.length === 0) rmSync(folder, { recursive: true, force: true });
  mkdirSync(folder, { recursive: true });
  await recordExample();
  for (const name of names.length > 0 ? names : Object.keys(scenarios)) {
    const scenario = scenarios[name];
    if (!scenario) throw new Error(`There is no scenario "${name}". There are: ${Object.keys(scenarios).join(', ')}.`);
    const { definitions, script = [], options, shows } = scenario;
    const app = await testApp({ definitions, model: scriptedModel(script), taskQueue: name, ...options });
    const text = recordingText(await app.get(await scenario.play(app)).export());
    await app.close();
    const absent = shows.find((sign) => !text.includes(sign));
    if (absent) throw new Error(`The recording of "${name}" no longer shows ${absent}:\n${text.slice(0, 2000)}`);
    writeFileSync(path.join(folder, `${name}.json`), text);
    console.log(`${name}: ${Math.round(text.length / 1024)} KB`);
  }
}

async function recordExample(): Promise<void> {
  // The example is a package of its own, in which Perdure is not installed.
  const jiti = createJiti(__filename, { alias: { perdure: require.resolve('perdure') } });
  const { support } = await jiti.import<{ support: Agent }>('../examples/testing-project/src/support.ts');
  const model = scriptedModel([{ toolCalls: [{ name: 'refund', input: { orderId: '7' } }] }, 'Order 7 is refunded.']);
  const app = await testApp({ definitions: [support], model, taskQueue: 'perdure' });
  await app.run(support, 'Refund order 7', { id: 'refund-7' });
  const file = path.join(__dirname, '../examples/testing-project/test/recordings/refund.json');
  writeFileSync(file, recordingText(await app.get('refund-7').export()));
  await app.close();
}

main(process.argv.slice(2)).catch((error: unknown) => {
  console.error(error);
  process.exit(1);
});
