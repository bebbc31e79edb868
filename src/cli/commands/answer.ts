import type { Command } from 'commander';
import { addDecisionFlags, type DecisionFlags, sendDecision } from '../decision';
import { parseValue, readText } from '../input';
import { schemaOf } from '../pending';

export function define(command: Command): void {
  addDecisionFlags(command, ' <value>').action(async (operands: string[], flags: DecisionFlags) => {
    const text = await readText(operands.at(-1));
    await sendDecision('answer', operands.slice(0, -1), flags, (handle, id, item) =>
      handle.answer(id, parseValue(text, 'The answer', schemaOf(item)), { by: flags.by }),
    );
  });
}
