import { mkdir, writeFile } from 'node:fs/promises';
import { dirname } from 'node:path';
import type { Command } from 'commander';
import { PerdureError } from '../../agent/errors';
import { recordingText } from '../../recording/format';
import type { Redact } from '../../recording/redact';
import { withClient } from '../app';
import { importFile } from '../module';
import { note, reserveStdout, safe } from '../output';

export function define(command: Command): void {
  command
    .option('-o, --out <file>', 'save the recording instead of printing it')
    .option('--redact <file>', 'a module that exports redact(text, key), which replaces text')
    .action(async (id: string, options: { out?: string; redact?: string }) => {
      reserveStdout();
      const redact = await loadRedact(options.redact);
      const recording = await withClient((app) => app.get(id).export({ redact }));
      const text = safe(recordingText(recording));
      for (const child of recording.missing) note(`The history of the child ${safe(child)} is gone, and is left out.`);
      if (options.out === undefined) return void process.stdout.write(text);
      await mkdir(dirname(options.out), { recursive: true });
      await writeFile(options.out, text);
      note(`Saved ${safe(options.out)}`);
    });
}

export async function loadRedact(file: string | undefined): Promise<Redact | undefined> {
  if (file === undefined) return undefined;
  const exports = await importFile(file);
  const redact = exports.redact ?? exports.default;
  if (typeof redact === 'function') return redact as Redact;
  throw new PerdureError('invalid_input', `${file} must export a function: export const redact = (text) => text`);
}
