import type { Command } from 'commander';
import { PerdureError } from '../../agent/errors';
import { readText } from '../input';
import { confirm } from '../output';
import { addClientFlags, type ClientFlags, withSession } from '../session';
import { warnIfNoWorker } from '../workers';

export function define(command: Command): void {
  addClientFlags(command).action(async (id: string, argument: string | undefined, flags: ClientFlags) => {
    const message = await readText(argument);
    if (message.trim() === '') throw new PerdureError('invalid_input', 'The message is empty.');
    await withSession(flags, async (session) => {
      await session.app.get(id).send(message);
      confirm(flags.json, { id }, `Sent. The agent of ${id} reads it at its next turn.`);
      await warnIfNoWorker(session, 'The message is saved, and waits for one.');
    });
  });
}
