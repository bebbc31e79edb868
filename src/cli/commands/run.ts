import type { Command } from 'commander';
import { PerdureError } from '../../agent/errors';
import { backendOf } from '../../client/app';
import { describeRun, ifFound } from '../../client/describe';
import type { App } from '../../client/types';
import { withWorker } from '../app';
import { EXIT, interruption } from '../exit';
import { addInputFlags, addRunFlags, type RunFlags, runOptionsOf } from '../flags';
import { formatDuration } from '../format';
import { readInput } from '../input';
import { findDefinition, loadModule } from '../module';
import { exitCodeOf, printTotals } from '../outcome';
import { JSON_OPTION, note, oneLine, paint, reserveStdout } from '../output';
import { clientCommand, perdureCommand } from '../session';
import { watch } from '../watch';

type Flags = RunFlags & { id?: string; json?: boolean };

export function define(command: Command): void {
  command.option('--id <id>', 'the id of the run; one that exists is resumed');
  addRunFlags(addInputFlags(command))
    .option(...JSON_OPTION)
    .action(run);
}

async function run(file: string, name: string, argument: string | undefined, flags: Flags): Promise<void> {
  reserveStdout();
  const loaded = await loadModule(file);
  const definition = findDefinition(loaded, name);
  const read = (): Promise<unknown> => readInput(argument, flags, definition);
  // A run that is resumed needs no input, so standard input is left alone until that is known.
  const mayResume = flags.id !== undefined && argument === undefined;
  const early = mayResume ? undefined : await read();

  await withWorker(async (app) => {
    const session = { app, loaded };
    const resumed = flags.id !== undefined && (await exists(app, flags.id, name));
    const input = mayResume && !resumed ? await read() : early;
    const signal = interruption();
    const started = Date.now();
    const options = { ...runOptionsOf(flags), id: flags.id };
    const handle = resumed ? app.get(flags.id!) : await app.stream(name, input, options).handle();
    const id = oneLine(handle.id);
    note(paint('dim', resumed ? `Run ${id} exists already, and keeps its first input and options.` : `Run ${id}`));

    const result = await watch(session, handle, { json: flags.json, signal });
    process.exitCode = result ? exitCodeOf(result) : EXIT.interrupted;
    if (result) return printTotals(result, resumed ? '' : formatDuration(Date.now() - started));
    note(`\nThe run is still open. It goes on under any worker of ${oneLine(file)}.`);
    note(`  Resume: ${perdureCommand('run', [file, name], ['--id', handle.id])}`);
    note(`  Cancel: ${clientCommand(session, 'cancel', [handle.id])}`);
  }, loaded.options);
}

async function exists(app: App, id: string, name: string): Promise<boolean> {
  const type = (await describeRun(backendOf(app), id).catch(ifFound))?.description.type;
  if (type === undefined || type === name) return type === name;
  throw new PerdureError('conflict', `The id "${id}" belongs to a run of "${type}", not of "${name}".`);
}
