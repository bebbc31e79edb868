import fc from 'fast-check';
import { z } from 'zod';
import { fieldOf, type Schema, textOf, valueOf } from '../../console/lib/form';

const schema = z.toJSONSchema(
  z.object({
    text: z.string(),
    amount: z.number(),
    tags: z.array(z.string()).optional(),
    address: z.object({ city: z.string() }).optional(),
  }),
) as Schema;

test('a form that is not touched gives back the value it was given, whether or not that fits the schema', () => {
  const fitting = fc.dictionary(fc.constantFrom('text', 'amount', 'tags', 'address', 'other'), fc.jsonValue());
  fc.assert(
    fc.property(fc.oneof(fitting, fc.jsonValue()), (value) => {
      expect(valueOf(fieldOf(schema, value as any, 'input'), {})).toEqual(value);
    }),
    { seed: 1 },
  );
});

test('an edit changes one field, with its type, and an optional group that is left empty is left out', () => {
  const field = fieldOf(schema, { text: 'a\r\nb', amount: 1, tags: ['x'] }, 'input');
  expect(valueOf(field, { '["amount"]': '2.5', '["tags"]': '' })).toStrictEqual({ text: 'a\r\nb', amount: 2.5 });
  expect(valueOf(field, { '["address","city"]': '7' })).toMatchObject({ address: { city: '7' } });
  expect(valueOf(field, { '["address","city"]': '' })).not.toHaveProperty('address');
});

test('bad JSON is refused with the name of its field', () => {
  expect(() => valueOf(fieldOf(schema, undefined, 'input'), { '["tags"]': '[' })).toThrow('"tags" is not valid JSON');
});

test('an argument with a direction override is shown with it escaped, and keeps it when edited', () => {
  const [field] = fieldOf(schema, { text: 'a\u202eb' }, 'input').fields;
  expect(textOf(field, {})).toBe('"a\\u202eb"');
  expect(valueOf(field, { [field.key]: textOf(field, {}).replace('b', 'c') })).toBe('a\u202ec');
});
