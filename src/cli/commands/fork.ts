import type { Command } from 'commander';
import { PerdureError } from '../../agent/errors';
import { THREAD_TYPE } from '../../agent/protocol';
import { backendOf } from '../../client/app';
import { describeRun } from '../../client/describe';
import type { ForkOptions } from '../../client/fork';
import { withExisting, withWorker } from '../app';
import { EXIT, interruption } from '../exit';
import { addRunFlags, type RunFlags, runOptionsOf } from '../flags';
import { findDefinition } from '../module';
import { exitCodeOf, printTotals } from '../outcome';
import { confirm, JSON_OPTION, note, oneLine, paint } from '../output';
import { type ClientFlags, clientCommand, loadIfGiven } from '../session';
import { watch } from '../watch';
import { warnIfNoWorker } from '../workers';

type Flags = ClientFlags & RunFlags & Pick<ForkOptions, 'at' | 'model' | 'instructions' | 'id'>;

export function define(command: Command): void {
  command
    .option('--at <turn or node>', 'where the new run begins (default: where the run failed)')
    .option('--model <provider:model>', 'another model for the agent, or for the agent node at --at')
    .option('--instructions <text>', 'other instructions for the same agent')
    .option('--id <id>', 'the id of the new run')
    .option('--module <file>', 'serve this module, and follow the new run to its end');
  addRunFlags(command)
    .option(...JSON_OPTION)
    .action(fork);
}

async function fork(source: string, flags: Flags): Promise<void> {
  const { at, model, instructions, id, json } = flags;
  const { context, ...limits } = runOptionsOf(flags);
  if (context)
    throw new PerdureError('invalid_input', 'A fork keeps the context of its run, so it takes no --context.');
  const options: ForkOptions = { at, model, instructions, id, ...limits };
  const loaded = await loadIfGiven(flags.module);
  if (!loaded) {
    return withExisting(async (app) => {
      await warnIfNoWorker({ app }, 'A fork needs one, which --module <file> provides.');
      const handle = await app.get(source).fork(options);
      confirm(json, { id: handle.id }, oneLine(handle.id));
    });
  }

  await withWorker(async (app) => {
    const session = { app, loaded };
    const { type } = (await describeRun(backendOf(app), source)).description;
    if (type !== THREAD_TYPE) findDefinition(loaded, type);
    const handle = await app.get(source).fork(options);
    note(paint('dim', `Run ${oneLine(handle.id)}, forked from ${oneLine(source)}`));
    const result = await watch(session, handle, { json, signal: interruption() });
    process.exitCode = result ? exitCodeOf(result) : EXIT.interrupted;
    if (result) return printTotals(result);
    note(`\nThe run is still open. It goes on under any worker of ${oneLine(loaded.file)}.`);
    note(`  Cancel: ${clientCommand(session, 'cancel', [handle.id])}`);
  }, loaded.options);
}
