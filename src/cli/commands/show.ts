import type { Command } from 'commander';
import type { NodeProgress } from '../../agent/events';
import { failureOf } from '../../agent/result';
import type { RunHandle } from '../../client/types';
import { EXIT, interruption } from '../exit';
import {
  type Cell,
  formatDuration,
  formatTime,
  formatUsage,
  formatValue,
  heading,
  preview,
  printTable,
  STATE_STYLES,
} from '../format';
import { exitCodeOf, printTotals, problemOf } from '../outcome';
import { paint, print, printJson, safe } from '../output';
import { commandsFor, describePending } from '../pending';
import { addClientFlags, type ClientFlags, type Session, withSession } from '../session';
import { watch } from '../watch';
import { warnIfNoWorker } from '../workers';

export function define(command: Command): void {
  command.option('-f, --follow', 'show what happens until the run ends; with --json, one event on each line');
  addClientFlags(command).action((id: string, flags: ClientFlags & { follow?: boolean }) =>
    withSession(flags, async (session) => {
      const handle = session.app.get(id);
      if (flags.follow) await (flags.json ? printEvents(handle) : follow(session, handle));
      else if (flags.json) printJson(await handle.status());
      else await describe(session, handle);
    }),
  );
}

async function follow(session: Session, handle: RunHandle): Promise<void> {
  const result = await watch(session, handle, { signal: interruption() });
  process.exitCode = result ? exitCodeOf(result) : EXIT.interrupted;
  if (result) printTotals(result);
}

async function printEvents(handle: RunHandle): Promise<void> {
  for await (const event of handle.events()) {
    print(safe(JSON.stringify(event)));
    if (event.type === 'end') process.exitCode = exitCodeOf(event.result);
  }
}

async function describe(session: Session, handle: RunHandle): Promise<void> {
  const status = await handle.status();
  const { id, name, kind, startedAt, endedAt } = status;
  const facts: [string, Cell | null][] = [
    ['run', id],
    [kind ?? 'name', name],
    ['status', [STATE_STYLES[status.status], status.status]],
    ['blocked', status.blocked],
    ['started', formatTime(startedAt)],
    ['took', endedAt && formatDuration(Date.parse(endedAt) - Date.parse(startedAt))],
    ['turns', status.turn ? String(status.turn) : null],
    ['usage', formatUsage(status)],
    ['part of', status.rootId ?? status.threadId],
    ['metadata', status.metadata && JSON.stringify(status.metadata)],
  ];
  printTable(facts.flatMap(([label, value]): Cell[][] => (value ? [[['dim', label], value]] : [])));
  printSection(heading('NODE', 'STATUS'), status.nodes.map(nodeRow));
  for (const item of status.pending)
    print(`\n${describePending(item, process.stdout)}\n${commandsFor(session, id, item)}`);
  if (!endedAt) return warnIfNoWorker(session, 'The run waits for one.');

  const result = await handle.result();
  const calls = 'toolCallResults' in result ? result.toolCallResults : [];
  printSection(
    heading('TOOL', 'INPUT', 'OUTPUT'),
    calls.map((call) => [
      [call.isError ? 'red' : 'green', call.toolName],
      preview(call.input, 40),
      preview(call.output, 50),
    ]),
  );
  if (!failureOf(result)) print(`\n${formatValue(result.output)}`);
  const problem = problemOf(result);
  if (problem) print(`\n${paint('red', safe(problem), process.stdout)}`);
}

function nodeRow({ id, status, running, completed, failed }: NodeProgress): Cell[] {
  const counts = Object.entries({ running, completed, failed }).filter(([, number]) => number > 0);
  return [
    id,
    running + completed + failed > 1 ? counts.map(([word, number]) => `${number} ${word}`).join(', ') : status,
  ];
}

function printSection(head: Cell[], rows: Cell[][]): void {
  if (rows.length === 0) return;
  print('');
  printTable([head, ...rows]);
}
