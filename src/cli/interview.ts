import { userInfo } from 'node:os';
import { isPerdureError } from '../agent/errors';
import type { Pending } from '../agent/events';
import type { Json, JsonObject, JsonSchema } from '../agent/json';
import type { RunHandle } from '../client/types';
import { parseJson, parseValue, typesOf } from './input';
import { note, oneLine, paint, safe } from './output';
import { fieldsOf } from './pending';
import { ask, discardTyped } from './prompt';

/** Who a decision is recorded under, unless `--by` says otherwise. */
export function currentUser(): string | undefined {
  try {
    return userInfo().username;
  } catch {
    // A container's user may have no name.
    return undefined;
  }
}

type Read = (prompt: string, initial?: string) => Promise<string>;

/** Asks at the terminal until a decision is accepted. False if the person left it open, or `signal` was aborted. */
export async function interview(handle: RunHandle, item: Pending, signal: AbortSignal): Promise<boolean> {
  const left = new Error('The prompt was left.');
  const read: Read = async (prompt, initial) => {
    const line = await ask(`  ${paint('bold', prompt)} `, { signal, initial });
    if (line === undefined) throw left;
    return line;
  };
  await discardTyped();
  for (;;) {
    try {
      await decide(handle, item, read);
      return true;
    } catch (error) {
      if (error === left) return false;
      if (!isPerdureError(error)) throw error;
      note(`  ${paint('red', safe(error.message))}`);
      if (error.code !== 'invalid_input') return false;
    }
  }
}

async function decide(handle: RunHandle, item: Pending, read: Read): Promise<void> {
  const { id } = item;
  const by = currentUser();
  if (item.kind === 'question') return handle.answer(id, await readAnswer(item.schema, read), { by });
  if (item.kind === 'unknown_outcome') {
    const choice = await choose(read, 'What now?', ['retry', 'value', 'fail']);
    if (choice === 'retry') return handle.approve(id, { by });
    if (choice === 'value') return handle.answer(id, parseValue(await read('Its value:'), 'The value'), { by });
  } else {
    const choice = await choose(read, 'Approve?', ['yes', 'no', 'edit']);
    if (choice === 'yes') return handle.approve(id, { by });
    if (choice === 'edit') {
      const input = parseJson(await read('Arguments:', safe(JSON.stringify(item.input))), 'That');
      return handle.approve(id, { by, input });
    }
  }
  return handle.reject(id, (await read('Reason (optional):')) || undefined, { by });
}

/** There is no default, so that a stray Enter decides nothing. */
async function choose<Choice extends string>(read: Read, question: string, choices: Choice[]): Promise<Choice> {
  const menu = choices.map((choice) => `[${choice[0]}]${choice.slice(1)}`).join(', ');
  for (;;) {
    const typed = (await read(`${question} ${menu}:`)).toLowerCase();
    const choice = typed && choices.find((candidate) => candidate.startsWith(typed));
    if (choice) return choice;
  }
}

/** An object is asked for field by field. */
async function readAnswer(schema: JsonSchema, read: Read): Promise<Json> {
  const fields = fieldsOf(schema);
  if (fields.length === 0) return (await readField('Answer', schema, true, read))!;
  const answer: JsonObject = {};
  for (const [name, field] of fields) {
    const value = await readField(
      name,
      field,
      (schema.required as string[] | undefined)?.includes(name) ?? false,
      read,
    );
    if (value !== undefined) answer[name] = value;
  }
  return answer;
}

async function readField(name: string, schema: JsonSchema, required: boolean, read: Read): Promise<Json | undefined> {
  const isFlag = schema.type === 'boolean';
  const kinds = (schema.enum as string[] | undefined) ?? (isFlag ? ['y', 'n'] : typesOf(schema));
  const hints = [schema.description as string | undefined, kinds.join('/'), !required && 'optional'].filter(Boolean);
  const prompt = oneLine(hints.length > 0 ? `${name} (${hints.join(', ')}):` : `${name}:`);
  let typed = await read(prompt);
  while (typed === '' && required) typed = await read(prompt);
  if (typed === '') return undefined;
  if (isFlag && /^(y|yes|n|no)$/i.test(typed)) return /^y/i.test(typed);
  return parseValue(typed, name, schema);
}
