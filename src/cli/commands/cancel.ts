import type { Command } from 'commander';
import { backendOf } from '../../client/app';
import { describeRun } from '../../client/describe';
import { confirm } from '../output';
import { addClientFlags, type ClientFlags, withSession } from '../session';
import { warnIfNoWorker } from '../workers';

export function define(command: Command): void {
  addClientFlags(command).action((id: string, flags: ClientFlags) =>
    withSession(flags, async (session) => {
      const { open } = await describeRun(backendOf(session.app), id);
      if (!open) return confirm(flags.json, { id, requested: false }, `The run ${id} has already ended.`);
      await session.app.get(id).cancel();
      confirm(flags.json, { id, requested: true }, `Cancelling ${id}.`);
      await warnIfNoWorker(session, 'The cancel is saved, and takes effect when there is one.');
    }),
  );
}
