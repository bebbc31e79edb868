import { randomUUID } from 'node:crypto';
import { createInterface } from 'node:readline';
import type { Command } from 'commander';
import { PerdureError } from '../../agent/errors';
import type { Json } from '../../agent/json';
import type { RunHandle, ThreadEntry } from '../../client/types';
import { withWorker } from '../app';
import { EXIT, interruption } from '../exit';
import { addRunFlags, type RunFlags, runOptionsOf } from '../flags';
import { preview } from '../format';
import { findDefinition, loadModule } from '../module';
import { exitCodeOf } from '../outcome';
import { note, oneLine, paint, reserveStdout, safe } from '../output';
import { ask, canAsk } from '../prompt';
import { clientCommand, perdureCommand } from '../session';
import { watch } from '../watch';

const PROMPT = `${paint('cyan', 'you ›')} `;
const LEAVE = ['/exit', '/quit'];

export function define(command: Command): void {
  addRunFlags(command.option('--thread <id>', 'the conversation to resume or begin (default: a new one)')).action(chat);
}

async function chat(file: string, name: string, flags: RunFlags & { thread?: string }): Promise<void> {
  reserveStdout();
  const loaded = await loadModule(file);
  if (findDefinition(loaded, name).kind !== 'agent') {
    throw new PerdureError('invalid_input', `"${name}" is a workflow, and a chat is with an agent.`);
  }
  await withWorker(async (app) => {
    const session = { app, loaded };
    const thread = app.thread<Json>(name, flags.thread ?? randomUUID().slice(0, 8));
    const signal = interruption();
    const follow = async (handle: RunHandle): Promise<void> => {
      const result = await watch(session, handle, { signal });
      // A person has seen the failure and gone on, but a script has only the exit code.
      if (result) return void (process.exitCode ||= canAsk() ? 0 : exitCodeOf(result));
      process.exitCode = EXIT.interrupted;
      note(`\nThe answer goes on when you resume. To drop it: ${clientCommand(session, 'cancel', [handle.id])}`);
    };

    note(paint('dim', `Thread ${oneLine(thread.id)} with ${name}. Ctrl-D or /exit leaves it.`));
    const [unanswered, earlier] = await Promise.all([thread.open(), thread.messages()]);
    earlier.forEach(showEarlier);
    for (const handle of unanswered) {
      note(paint('dim', '\nGoing on with the answer to an earlier message.'));
      await follow(handle);
    }
    for await (const message of canAsk() ? typed(signal) : createInterface({ input: process.stdin, signal })) {
      if (signal.aborted || LEAVE.includes(message.trim())) break;
      if (message.trim() !== '') await follow(await thread.stream(message.trim(), runOptionsOf(flags)).handle());
    }
    note(paint('dim', `Resume: ${perdureCommand('chat', [file, name], ['--thread', thread.id])}`));
  }, loaded.options);
}

async function* typed(signal: AbortSignal): AsyncGenerator<string> {
  const history: string[] = [];
  while (!signal.aborted) {
    note('');
    const message = await ask(PROMPT, { signal, history });
    if (message === undefined) return;
    yield message;
  }
}

function showEarlier(entry: ThreadEntry): void {
  if (entry.role === 'user') note(`\n${PROMPT}${safe(entry.text)}`);
  if (entry.role !== 'assistant') return;
  if (entry.text !== '') note(safe(entry.text));
  for (const { toolName, input } of entry.toolCalls) note(paint('dim', `→ ${oneLine(toolName)} ${preview(input)}`));
}
