import type { Command } from 'commander';
import { mermaidOf } from '../mermaid';
import { findDefinition, loadModule } from '../module';
import { print, reserveStdout } from '../output';

export function define(command: Command): void {
  command.action(async (file: string, name?: string) => {
    reserveStdout();
    const loaded = await loadModule(file);
    print(mermaidOf(name === undefined ? loaded.options.definitions : [findDefinition(loaded, name)]));
  });
}
