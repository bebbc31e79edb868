import type { Pending } from '../agent/events';
import type { Json, JsonSchema } from '../agent/json';
import { formatTime, formatValue } from './format';
import { typesOf } from './input';
import { oneLine, paint, safe } from './output';
import { clientCommand, type Session } from './session';

const BLANKS: Record<string, Json> = { string: '', number: 0, integer: 0, boolean: false, array: [] };

/** What a person is asked to decide, in full. */
export function describePending(item: Pending, stream: NodeJS.WriteStream = process.stderr): string {
  const title =
    item.kind === 'approval'
      ? `${item.toolName} needs approval`
      : `${item.node} ${item.kind === 'question' ? 'needs an answer' : 'has an unknown outcome'}`;
  const deadline = item.expiresAt ? paint('dim', ` (until ${formatTime(item.expiresAt)})`, stream) : '';
  const body = item.kind === 'approval' ? formatValue(item.input) : safe(item.prompt);
  return `${paint('yellow', '?', stream)} ${paint('bold', oneLine(title), stream)}${deadline}\n${body.replace(/^/gm, '  ')}`;
}

/** The commands that settle an item. */
export function commandsFor(session: Session, runId: string, item: Pending): string {
  const command = (name: string, ...rest: string[]): string => clientCommand(session, name, [runId, item.id, ...rest]);
  const commands = {
    approval: () => [command('approve'), command('reject')],
    question: () => [command('answer', JSON.stringify(sampleOf(schemaOf(item)))), command('reject')],
    unknown_outcome: () => [
      `${command('approve')}  # run it again`,
      `${command('answer', 'null')}  # it happened, with this value`,
      `${command('reject')}  # fail it`,
    ],
  };
  return commands[item.kind]()
    .map((line) => `  ${line}`)
    .join('\n');
}

export function schemaOf(item: Pending | undefined): JsonSchema {
  return item?.kind === 'question' ? item.schema : {};
}

export function fieldsOf(schema: JsonSchema): [string, JsonSchema][] {
  return Object.entries((schema.properties ?? {}) as Record<string, JsonSchema>);
}

/** A value of the right shape, to be edited. */
function sampleOf(schema: JsonSchema): Json {
  if (schema.type === 'object')
    return Object.fromEntries(fieldsOf(schema).map(([name, field]) => [name, sampleOf(field)]));
  const given = (schema.default ?? schema.const ?? (schema.enum as Json[] | undefined)?.[0]) as Json | undefined;
  return given ?? BLANKS[typesOf(schema)[0] ?? ''] ?? null;
}
