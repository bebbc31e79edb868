import type { Command } from 'commander';
import type { App } from '../client/types';
import type { ConnectOptions } from '../config/settings';
import { withExisting } from './app';
import { type LoadedModule, loadModule } from './module';
import { JSON_OPTION, reserveStdout, shellCommand } from './output';

/** An open app, and the module whose `config` it was opened with. */
export interface Session {
  app: App;
  loaded?: LoadedModule;
}

export interface ClientFlags {
  module?: string;
  json?: boolean;
}

const CONNECTION: (keyof ConnectOptions)[] = [
  'address',
  'namespace',
  'apiKey',
  'tls',
  'taskQueue',
  'home',
  'store',
  'encryptionKeys',
];

/** The options of every command that needs no worker. */
export function addClientFlags(command: Command): Command {
  return command.option('--module <file>', 'connect as the config export of this module says').option(...JSON_OPTION);
}

export async function loadIfGiven(file: string | undefined): Promise<LoadedModule | undefined> {
  reserveStdout();
  return file === undefined ? undefined : loadModule(file);
}

export async function withSession(flags: ClientFlags, use: (session: Session) => Promise<void>): Promise<void> {
  const loaded = await loadIfGiven(flags.module);
  await withExisting((app) => use({ app, loaded }), loaded?.options);
}

/** A `perdure` command to paste into a shell, spelt as the user called this one. */
export function perdureCommand(name: string, operands: string[], options: string[] = []): string {
  const words = operands.some((word) => word.startsWith('-'))
    ? [...options, '--', ...operands]
    : [...operands, ...options];
  return shellCommand(...(process.env.npm_command ? ['npx'] : []), 'perdure', name, ...words);
}

/** The same for a command that takes no module, but must reach the Temporal that this session does. */
export function clientCommand({ loaded }: Session, name: string, operands: string[], options: string[] = []): string {
  const configured = loaded && CONNECTION.some((key) => loaded.options[key] !== undefined);
  return perdureCommand(name, operands, configured ? [...options, '--module', loaded.file] : options);
}
