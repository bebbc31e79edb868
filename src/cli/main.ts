#!/usr/bin/env node
import { Command } from 'commander';
import { EXIT, runToExit } from './exit';

/** A command's file exports `define`, which adds its options and action. The process exits when the action settles. */
type Entry = [usage: string, summary: string, load: () => Promise<{ define(command: Command): void }>];

// prettier-ignore
const COMMANDS: Record<string, Entry[]> = {
  'Run:': [
    ['run <module> <name> [input]', 'run an agent or a workflow to its end', () => import('./commands/run')],
    ['chat <module> <agent>', 'talk with an agent in a durable thread', () => import('./commands/chat')],
    ['start <name> [input]', 'start a run for a worker, and print its id', () => import('./commands/start')],
    ['schedule', 'start runs on a timetable', () => import('./commands/schedule')],
    ['dev <module>', 'serve a module with the console, and reload it on change', () => import('./commands/dev')],
    ['worker <module>', 'serve the agents and workflows of a module', () => import('./commands/worker')],
    ['serve <module>', 'run a worker, with an HTTP API for its runs', () => import('./commands/serve')],
  ],
  'Inspect:': [
    ['runs', 'list runs', () => import('./commands/runs')],
    ['show <run>', 'show the state of a run, or follow it', () => import('./commands/show')],
    ['result <run>', 'wait for a run, and print its answer', () => import('./commands/result')],
    ['graph <module> [name]', 'draw a definition as Mermaid', () => import('./commands/graph')],
  ],
  'Decide and steer:': [
    ['pending [run]', 'list what waits for a person', () => import('./commands/pending')],
    ['approve', 'approve a tool call', () => import('./commands/approve')],
    ['reject', 'reject a tool call or a question', () => import('./commands/reject')],
    ['answer', 'answer a question', () => import('./commands/answer')],
    ['send <run> [message]', 'send a message to an agent at work', () => import('./commands/send')],
    ['signal <run> <event> [payload]', 'deliver an event to a workflow', () => import('./commands/signal')],
    ['cancel <run>', 'stop a run', () => import('./commands/cancel')],
  ],
  'Test and deploy:': [
    ['export <run>', 'record a run as JSON, for a replay', () => import('./commands/export')],
    ['replay <module> <recordings...>', 'compare recorded runs with a module, offline', () => import('./commands/replay')],
    ['fork <run>', 'start a new run from a turn or a node of another', () => import('./commands/fork')],
    ['check <module>', 'name the open runs that a module would block or break', () => import('./commands/check')],
    ['prune', 'remove stored values that no run needs', () => import('./commands/prune')],
  ],
  'Set up:': [
    ['init [folder]', 'create a project with an agent, a workflow and a test', () => import('./commands/init')],
    ['doctor [module]', 'check Temporal, workers, the store and keys', () => import('./commands/doctor')],
  ],
};

async function main(args: string[]): Promise<void> {
  const { version } = require('perdure/package.json') as { version: string };
  const program = new Command('perdure')
    .description('Durable AI agents and workflows, on Temporal.')
    .version(version)
    .commandsGroup('Help:')
    .helpCommand(true)
    .exitOverride(({ exitCode }) => process.exit(exitCode === 0 ? 0 : EXIT.error));
  const wanted = args[0] === 'help' ? args[1] : args[0];
  for (const [group, entries] of Object.entries(COMMANDS)) {
    for (const [usage, summary, load] of entries) {
      const command = program.command(usage).description(summary).helpGroup(group);
      // Only the command in use is loaded, which keeps the others quick to start.
      if (command.name() === wanted) (await load()).define(command);
    }
  }
  await program.parseAsync(args, { from: 'user' });
}

runToExit(() => main(process.argv.slice(2)));
