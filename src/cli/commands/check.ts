import type { Command } from 'commander';
import { checkDeploy } from '../../client/check';
import { withExisting } from '../app';
import { EXIT } from '../exit';
import { loadModule } from '../module';
import { JSON_OPTION, paint, print, printJson, reserveStdout, safe } from '../output';

export function define(command: Command): void {
  command.option(...JSON_OPTION).action(async (file: string, { json }: { json?: true }) => {
    reserveStdout();
    const { options } = await loadModule(file);
    const report = await withExisting((app) => checkDeploy(app, options.definitions), options);
    if (!report.ok) process.exitCode = EXIT.failed;
    if (json) return printJson(report);

    const affected = new Set<string>();
    for (const { runId, name, effect, reason } of report.problems) {
      if (!affected.has(runId)) print(safe(`${runId} (${name})`));
      affected.add(runId);
      print(`  ${paint(effect === 'breaks' ? 'red' : 'yellow', `${effect}:`, process.stdout)} ${safe(reason)}`);
    }
    const runs = `${report.checked} open ${report.checked === 1 ? 'run' : 'runs'}`;
    print(safe(`${file} would block or break ${affected.size || 'none'} of ${runs}.`));
  });
}
