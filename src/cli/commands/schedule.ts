import { type Command, Option } from 'commander';
import type { ScheduleOptions, ScheduleSummary } from '../../client/types';
import { checkInput } from '../../agent/validation';
import { withClient } from '../app';
import { addInputFlags, addRunFlags, parseDuration, type RunFlags, runOptionsOf } from '../flags';
import { type Cell, formatTime, heading, printTable } from '../format';
import { readInput } from '../input';
import { findDefinition } from '../module';
import { confirm, note, printJson } from '../output';
import { addClientFlags, type ClientFlags, loadIfGiven, withSession } from '../session';
import { warnIfNoWorker } from '../workers';

type CreateFlags = RunFlags & ClientFlags & Pick<ScheduleOptions, 'cron' | 'every' | 'timeZone' | 'overlap'>;

const CHANGES = [
  ['pause', 'start no runs until it is resumed', 'Paused'],
  ['resume', 'start runs again', 'Resumed'],
  ['trigger', 'start a run now', 'Triggered'],
  ['delete', 'remove the schedule, and leave its runs', 'Deleted'],
] as const;

export function define(command: Command): void {
  const creating = command
    .command('create <id> <name> [input]')
    .description('create a schedule, or update the one with this id')
    .option('--cron <line>', "a cron line, such as '0 9 * * 1-5'")
    .option('--every <duration>', 'an interval, such as 15m', parseDuration)
    .option('--time-zone <name>', 'for --cron, such as Europe/Paris (default: UTC)')
    .addOption(
      new Option('--overlap <policy>', 'if the last run is open').choices(['skip', 'buffer', 'allow']).default('skip'),
    );
  addClientFlags(addRunFlags(addInputFlags(creating))).action(create);

  addClientFlags(command.command('list').description('list schedules')).action((flags: ClientFlags) =>
    withSession(flags, async ({ app }) => {
      const schedules = await app.schedules.list();
      if (flags.json) printJson(schedules);
      else printSchedules(schedules);
    }),
  );

  for (const [action, summary, done] of CHANGES) {
    addClientFlags(command.command(`${action} <id>`).description(summary)).action((id: string, flags: ClientFlags) =>
      withSession(flags, async (session) => {
        await session.app.schedules[action](id);
        confirm(flags.json, { id, action }, `${done} ${id}.`);
        if (action === 'trigger') await warnIfNoWorker(session, 'The run waits for one.');
      }),
    );
  }
}

async function create(id: string, name: string, argument: string | undefined, flags: CreateFlags): Promise<void> {
  const { cron, every, timeZone, overlap } = flags;
  const loaded = await loadIfGiven(flags.module);
  const definition = loaded && findDefinition(loaded, name);
  const input = await readInput(argument, flags, definition);
  if (definition) await checkInput(definition, input);
  await withClient(async (app) => {
    const timing = { cron, every, timeZone, overlap };
    const schedule = await app.schedules.create({ ...runOptionsOf(flags), ...timing, id, target: name, input });
    if (flags.json) printJson(schedule);
    else printSchedules([schedule]);
    if (!definition)
      note('The name and the input are not checked until it fires. With --module, they are checked now.');
    await warnIfNoWorker({ app, loaded }, 'The schedule is saved, and its runs need one.');
  }, loaded?.options);
}

function printSchedules(schedules: ScheduleSummary[]): void {
  if (schedules.length === 0) return note('No schedules.');
  const rows = schedules.map(({ id, name, when, paused, nextAt, recentRuns }): Cell[] => {
    const next: Cell = paused ? ['yellow', 'paused'] : nextAt ? formatTime(nextAt) : '';
    return [id, name, when, next, recentRuns.at(-1) ?? ''];
  });
  printTable([heading('ID', 'NAME', 'WHEN', 'NEXT', 'LAST RUN'), ...rows]);
}
