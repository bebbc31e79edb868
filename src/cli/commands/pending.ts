import type { Command } from 'commander';
import type { Pending } from '../../agent/events';
import { backendOf } from '../../client/app';
import { describeRun, summaryOf } from '../../client/describe';
import { formatTime } from '../format';
import { note, oneLine, paint, print, printJson } from '../output';
import { commandsFor, describePending } from '../pending';
import { addClientFlags, type ClientFlags, type Session, withSession } from '../session';
import { warnIfNoWorker } from '../workers';

export function define(command: Command): void {
  addClientFlags(command).action((id: string | undefined, flags: ClientFlags) =>
    withSession(flags, async (session) => {
      const items = await (id === undefined ? session.app.pending() : session.app.get(id).pending());
      if (flags.json) return printJson(items);
      if (items.length === 0) return note('Nothing waits for a person.');
      const blocks: string[] = [];
      for (const item of items)
        blocks.push(await blockOf(session, 'rootId' in item ? (item.rootId as string) : id!, item));
      print(blocks.join('\n\n'));
      await warnIfNoWorker(session, 'A decision needs one.');
    }),
  );
}

/** The run's metadata says whose it is, which a thread's id made over HTTP does not. */
async function blockOf(session: Session, runId: string, item: Pending): Promise<string> {
  const { metadata } = summaryOf((await describeRun(backendOf(session.app), runId)).description);
  const facts = [runId, ...(metadata ? [JSON.stringify(metadata)] : []), `since ${formatTime(item.since)}`];
  const origin = paint('dim', oneLine(facts.join(', ')), process.stdout);
  return `${origin}\n${describePending(item, process.stdout)}\n${commandsFor(session, runId, item)}`;
}
