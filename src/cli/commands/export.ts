import { mkdir, writeFile } from 'node:fs/promises';
import { dirname } from 'node:path';
import type { Command } from 'commander';
import { PerdureError } from '../../agent/errors';
import { recordingText } from '../../recording/format';
import type { Redact } from '../../recording/redact';
import { importFile } from '../module';
import { note, safe } from '../output';
import { addClientFlags, type ClientFlags, withSession } from '../session';

export function define(command: Command): void {
  command
    .option('-o, --out <file>', 'save the recording instead of printing it')
    .option('--redact <file>', 'a module that exports redact(text, key), which replaces text');
  addClientFlags(command).action((id: string, flags: ClientFlags & { out?: string; redact?: string }) =>
    withSession(flags, async ({ app }) => {
      const recording = await app.get(id).export({ redact: await loadRedact(flags.redact) });
      const text = safe(recordingText(recording));
      for (const child of recording.missing) note(`The history of the child ${safe(child)} is gone, and is left out.`);
      if (flags.out === undefined) return void process.stdout.write(text);
      await mkdir(dirname(flags.out), { recursive: true });
      await writeFile(flags.out, text);
      note(`Saved ${safe(flags.out)}`);
    }),
  );
}

export async function loadRedact(file: string | undefined): Promise<Redact | undefined> {
  if (file === undefined) return undefined;
  const exports = await importFile(file);
  const redact = exports.redact ?? exports.default;
  if (typeof redact === 'function') return redact as Redact;
  throw new PerdureError('invalid_input', `${file} must export a function: export const redact = (text) => text`);
}
