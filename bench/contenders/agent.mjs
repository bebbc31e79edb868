// What every contender's agent is made of. The peers' workflow bundles import this too.
export const MODEL = 'gpt-4.1';
export const INSTRUCTIONS = 'Look things up until you can answer.';
export const MAX_TURNS = 100_000;
export const TOOL = { name: 'lookup', description: 'Looks something up.' };
export const PARAMETERS = {
  type: 'object',
  properties: { step: { type: 'number' }, bytes: { type: 'number' } },
  required: ['step', 'bytes'],
  additionalProperties: false,
};
