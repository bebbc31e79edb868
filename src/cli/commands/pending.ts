import type { Command } from 'commander';
import { formatTime } from '../format';
import { note, oneLine, paint, print, printJson } from '../output';
import { commandsFor, describePending } from '../pending';
import { addClientFlags, type ClientFlags, withSession } from '../session';
import { warnIfNoWorker } from '../workers';

export function define(command: Command): void {
  addClientFlags(command).action((id: string | undefined, flags: ClientFlags) =>
    withSession(flags, async (session) => {
      const items = await (id === undefined ? session.app.pending() : session.app.get(id).pending());
      if (flags.json) return printJson(items);
      if (items.length === 0) return note('Nothing waits for a person.');
      const blocks = items.map((item) => {
        const runId = 'rootId' in item ? (item.rootId as string) : id!;
        const origin = paint('dim', `${oneLine(runId)}, since ${formatTime(item.since)}`, process.stdout);
        return `${origin}\n${describePending(item, process.stdout)}\n${commandsFor(session, runId, item)}`;
      });
      print(blocks.join('\n\n'));
      await warnIfNoWorker(session, 'A decision needs one.');
    }),
  );
}
