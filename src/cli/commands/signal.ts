import type { Command } from 'commander';
import { parseValue, readText } from '../input';
import { confirm } from '../output';
import { addClientFlags, type ClientFlags, withSession } from '../session';
import { warnIfNoWorker } from '../workers';

export function define(command: Command): void {
  command.option('--text', 'take the payload as text, even if it reads as JSON');
  addClientFlags(command).action(
    async (id: string, event: string, argument: string | undefined, flags: ClientFlags & { text?: boolean }) => {
      const text = await readText(argument);
      const payload = flags.text ? text : text.trim() === '' ? undefined : parseValue(text, 'The payload');
      await withSession(flags, async (session) => {
        await session.app.get(id).signal(event, payload);
        confirm(flags.json, { id, event }, `Sent ${event} to ${id}.`);
        await warnIfNoWorker(session, 'The event is saved, and waits for one.');
      });
    },
  );
}
