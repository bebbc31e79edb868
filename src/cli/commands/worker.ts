import type { Command } from 'commander';
import { serveModule } from '../../../worker';

export function define(command: Command): void {
  command.action((file: string) => serveModule(file));
}
