import { mkdirSync, rmSync, writeFileSync } from 'node:fs';
import path from 'node:path';
import { recordingText, scriptedModel, testApp } from 'perdure/testing';
import { version } from '../package.json';
import { scenarios } from '../test/histories/scenarios';

// Records a run of every feature into test/histories/<version>, or of those that the arguments name. The folders of
// released versions are never touched: they are what later workflow code must still replay.

async function main(names: string[]): Promise<void> {
  const folder = path.join(__dirname, '../test/histories', version);
  if (names.length === 0) rmSync(folder, { recursive: true, force: true });
  mkdirSync(folder, { recursive: true });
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

main(process.argv.slice(2)).catch((error: unknown) => {
  console.error(error);
  process.exit(1);
});
