import type { Command } from 'commander';
import type { NodeProgress } from '../../agent/events';
import { nodeId } from '../../agent/plan';
import { failureOf, type RunResult } from '../../agent/result';
import { backendOf } from '../../client/app';
import { describeRun, summaryOf } from '../../client/describe';
import type { RunHandle, RunStatus, RunSummary } from '../../client/types';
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
  const { open, description } = await describeRun(backendOf(session.app), handle.id);
  // A run that has ended is told from its result, which needs no worker.
  if (!open) return describeEnded(summaryOf(description), await handle.result());
  const status = await handle.status();
  printFacts(status);
  printSection(heading('NODE', 'STATUS'), status.nodes.map(nodeRow));
  for (const { dropped } of status.nodes) if (dropped) print(`\n${paint('yellow', safe(dropped), process.stdout)}`);
  for (const item of status.pending) {
    print(`\n${describePending(item, process.stdout)}\n${commandsFor(session, handle.id, item)}`);
  }
  await warnIfNoWorker(session, 'The run waits for one.');
}

function describeEnded(summary: RunSummary, result: RunResult): void {
  printFacts(summary);
  if ('nodes' in result) {
    const listed = result.nodes.filter(({ path, status }) => status === 'failed' || nodeId(path) === path);
    const undone = new Set(result.undone);
    const rows = listed.map(({ path, status, durationMs }): Cell[] => [
      path,
      undone.has(path) ? ['yellow', 'undone'] : [STATE_STYLES[status], status],
      formatDuration(durationMs),
    ]);
    printSection(heading('NODE', 'STATUS', 'TOOK'), rows);
  } else {
    const rows = result.toolCallResults.map(({ toolName, input, output, isError }): Cell[] => [
      toolName,
      preview(input, 40),
      isError ? ['red', `error: ${preview(output, 50)}`] : preview(output, 50),
    ]);
    printSection(heading('TOOL', 'INPUT', 'OUTPUT'), rows);
  }
  if (!failureOf(result)) print(`\n${formatValue(result.output)}`);
  const problem = problemOf(result);
  if (problem) print(`\n${paint('red', safe(problem), process.stdout)}`);
}

function printFacts(run: RunSummary & Partial<RunStatus>): void {
  const { startedAt, endedAt } = run;
  const facts: [string, Cell | null | undefined][] = [
    ['run', run.id],
    [run.kind ?? 'name', run.name],
    ['status', [STATE_STYLES[run.status], run.status]],
    ['blocked', run.blocked],
    ['started', formatTime(startedAt)],
    ['took', endedAt && formatDuration(Date.parse(endedAt) - Date.parse(startedAt))],
    ['turns', run.turn ? String(run.turn) : null],
    ['usage', formatUsage(run)],
    ['part of', run.rootId ?? run.threadId],
    ['metadata', run.metadata && JSON.stringify(run.metadata)],
  ];
  printTable(facts.flatMap(([label, value]): Cell[][] => (value ? [[['dim', label], value]] : [])));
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
