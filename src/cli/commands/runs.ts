import { type Command, Option } from 'commander';
import type { ListFilter, RunSummary } from '../../client/types';
import { objectOf, parseAmount } from '../flags';
import { type Cell, formatDuration, formatTime, formatUsage, heading, printTable, STATE_STYLES } from '../format';
import { note, printJson, shellCommand } from '../output';
import { addClientFlags, type ClientFlags, withSession } from '../session';

export function define(command: Command): void {
  command
    .option('--name <name>', 'only runs of this agent or workflow')
    .addOption(new Option('--status <status>', 'only runs in this state').choices(Object.keys(STATE_STYLES)))
    .option('--metadata <json>', 'only runs whose metadata has these fields', objectOf('--metadata'))
    .option('--children', 'also list sub-agents and child workflows')
    .option('--limit <count>', 'the size of a page', parseAmount, 20)
    .option('--after <cursor>', 'the page after this cursor');
  addClientFlags(command).action((flags: ClientFlags & ListFilter & { limit: number }) =>
    withSession(flags, async ({ app }) => {
      const { name, status, metadata, children, limit, after } = flags;
      const filter = { name, status, metadata, children };
      const runs = await app.list({ ...filter, limit, after });
      if (flags.json) return printJson(runs);
      const cursor = runs.at(-1)?.cursor;
      if (!cursor) return note('No runs.');
      printTable([heading('ID', 'NAME', 'STATUS', 'STARTED', 'TOOK', 'USAGE'), ...runs.map(rowOf)]);
      const more = runs.length >= limit && (await app.list({ ...filter, limit: 1, after: cursor })).length > 0;
      if (more) note(`For the next page, add: ${shellCommand('--after', cursor)}`);
    }),
  );
}

function rowOf(run: RunSummary): Cell[] {
  const { id, name, status, errorCode, startedAt, endedAt } = run;
  return [
    id,
    name,
    [STATE_STYLES[status], status === 'failed' && errorCode ? `failed: ${errorCode}` : status],
    formatTime(startedAt),
    endedAt ? formatDuration(Date.parse(endedAt) - Date.parse(startedAt)) : '',
    formatUsage(run),
  ];
}
