import type { Command } from 'commander';
import { withClient } from '../app';
import { addInputFlags, addRunFlags, type RunFlags, runOptionsOf } from '../flags';
import { readInput } from '../input';
import { findDefinition } from '../module';
import { confirm, note, paint } from '../output';
import { addClientFlags, clientCommand, type ClientFlags, loadIfGiven } from '../session';
import { warnIfNoWorker } from '../workers';

export function define(command: Command): void {
  command.option('--id <id>', 'the id of the run; one that exists is not started again');
  addClientFlags(addRunFlags(addInputFlags(command))).action(start);
}

async function start(
  name: string,
  argument: string | undefined,
  flags: RunFlags & ClientFlags & { id?: string },
): Promise<void> {
  const loaded = await loadIfGiven(flags.module);
  const input = await readInput(argument, flags, loaded && findDefinition(loaded, name));
  await withClient(async (app) => {
    const { id } = await app.start(name, input, { ...runOptionsOf(flags), id: flags.id });
    confirm(flags.json, { id }, id);
    await warnIfNoWorker({ app, loaded }, 'The run is saved, and waits for one.');
    if (process.stdout.isTTY)
      note(paint('dim', `Follow it: ${clientCommand({ app, loaded }, 'show', [id], ['--follow'])}`));
  }, loaded?.options);
}
