import path from 'node:path';
import type { Command } from 'commander';
import { isPerdureError } from '../../agent/errors';
import { formatDifferences } from '../../testing/differences';
import { replay } from '../../testing/replay';
import { EXIT } from '../exit';
import { loadModule } from '../module';
import { JSON_OPTION, note, paint, print, printJson, reserveStdout, safe } from '../output';
import { loadRedact } from './export';

interface Options {
  run?: string[];
  redact?: string;
  json?: true;
}

export function define(command: Command): void {
  command
    .option('--run <name>', 'run this tool or step for real; may be repeated', (name, names?: string[]) => [
      ...(names ?? []),
      name,
    ])
    .option('--redact <file>', 'the module that the recordings were redacted with')
    .option(...JSON_OPTION)
    .action(async (module: string, files: string[], { run, json, ...options }: Options) => {
      reserveStdout();
      const { definitions } = (await loadModule(module)).options;
      const redact = await loadRedact(options.redact);
      const reports = [];
      for (const file of files) {
        // One bad file does not hide what the others have to say.
        const report = await replay(path.resolve(file), { definitions, run, redact }).catch((error: unknown) => {
          if (isPerdureError(error) && error.code === 'invalid_recording') return { ok: false, error: error.message };
          throw error;
        });
        reports.push({ file, ...report });
        if ('error' in report) {
          note(`${paint('red', 'error:')} ${safe(report.error)}`);
          process.exitCode = EXIT.error;
          continue;
        }
        if (!report.ok) process.exitCode ??= EXIT.failed;
        if (json) continue;
        print(`${paint(report.ok ? 'green' : 'red', report.ok ? 'ok     ' : 'differs', process.stdout)} ${safe(file)}`);
        for (const what of report.unchecked) print(`        not checked: ${safe(what)}`);
        if (!report.ok) print(`\n${coloured(safe(formatDifferences(report.differences)))}\n`);
      }
      if (json) printJson(reports);
    });
}

function coloured(text: string): string {
  return text.replace(/^ {2}([+-]).*/gm, (line, mark) => paint(mark === '+' ? 'green' : 'red', line, process.stdout));
}
