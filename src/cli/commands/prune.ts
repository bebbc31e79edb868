import type { Command } from 'commander';
import type { Duration } from '../../agent/duration';
import { prune, type PruneReport } from '../../client/prune';
import { JSON_OPTION, note, print, printJson, safe } from '../output';

function amount({ values, bytes }: PruneReport['kept']): string {
  return `${values} ${values === 1 ? 'value' : 'values'} (${(bytes / 1e6).toFixed(1)} MB)`;
}

export function define(command: Command): void {
  command
    .option('--dry-run', 'only count what would be removed')
    .option('--grace <duration>', 'keep values written within this time', '24h')
    .option(...JSON_OPTION)
    .action(async ({ dryRun, grace, json }: { dryRun?: true; grace: string; json?: true }) => {
      if (!json) note('Reading every run of the namespace twice, up to 30 seconds apart.');
      const report = await prune({ dryRun, grace: grace as Duration });
      if (json) return printJson(report);
      const [removed, kept] = dryRun ? ['Would remove', 'keep'] : ['Removed', 'kept'];
      print(`${removed} ${amount(report.removed)} and ${kept} ${amount(report.kept)} in ${safe(report.store)}`);
    });
}
