import type { Command } from 'commander';
import { exitCodeOf, printOutcome } from '../outcome';
import { note } from '../output';
import { commandsFor, describePending } from '../pending';
import { addClientFlags, type ClientFlags, withSession } from '../session';

export function define(command: Command): void {
  addClientFlags(command).action((id: string, flags: ClientFlags) =>
    withSession(flags, async (session) => {
      const handle = session.app.get(id);
      for (const item of await handle.pending()) note(`${describePending(item)}\n${commandsFor(session, id, item)}`);
      const result = await handle.result();
      printOutcome(result, flags.json);
      process.exitCode = exitCodeOf(result);
    }),
  );
}
