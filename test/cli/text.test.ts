import { execFileSync } from 'node:child_process';
import fc from 'fast-check';
import { workflow } from 'perdure';
import { graphOf } from '../../src/agent/graph';
import { nodesOf } from '../../src/agent/workflow';
import { parseValue } from '../../src/cli/input';
import { mermaidOf } from '../../src/cli/mermaid';
import { safe, shellCommand } from '../../src/cli/output';
import { decodeText } from '../../src/cli/text';

const step = { effect: 'read', run: () => 1 } as const;

test('safe text holds no control character but tabs and line ends, and safe JSON means the same', () => {
  fc.assert(
    fc.property(
      fc.string({ unit: fc.constantFrom(...'a"\\é\n\r\t\0\x07\x08\x1b\x7f\x9b\u202e'.split('')) }),
      (text) => {
        expect(safe(text).replace(/\r?\n|\t/g, '')).not.toMatch(/[\p{Cc}\u202e]/u);
        expect(JSON.parse(safe(JSON.stringify(text)))).toBe(text);
      },
    ),
    { seed: 1 },
  );
});

test('a shell reads a printed command back as the same words', () => {
  const words = fc.sample(fc.string(), { seed: 1, numRuns: 300 });
  const printed = execFileSync('sh', ['-c', shellCommand('printf', '%s\\n', ...words)], { encoding: 'utf8' });
  expect(printed.split('\n').slice(0, -1)).toEqual(words);
});

test.each([
  ['42', { type: 'string' }, '42'],
  ['{oops', { type: 'string' }, '{oops'],
  ['"quoted"', { type: 'string' }, 'quoted'],
  ['42', { anyOf: [{ type: 'string' }, { type: 'integer' }] }, 42],
  ['42', {}, 42],
  ['plain words', {}, 'plain words'],
])('%s under the schema %j is %j', (text, schema, value) => {
  expect(parseValue(text, 'It', schema)).toBe(value);
});

test('broken JSON and text that is not UTF-8 are refused, not misread', () => {
  expect(() => parseValue('{"a":1,}', 'It')).toThrow('It is not valid JSON');
  expect(() => parseValue('words', 'It', { type: 'object' })).toThrow('It is not valid JSON');
  expect(() => decodeText(Buffer.from('café', 'latin1'), 'It')).toThrow('It is not UTF-8');
});

test("a graph follows every path through nested flows, under the nodes' own ids", () => {
  const definition = workflow({ name: 'paths' })
    .parallel('both', { left: (flow) => flow.step('a', step), right: (flow) => flow.step('b', step) })
    .loop(
      'again',
      () => 0,
      (flow) => flow.step('c', step),
      { max: 2 },
    )
    .attempt(
      'risky',
      (flow) =>
        flow.map(
          'each',
          () => [1],
          (body) => body.step('d', step),
        ),
      (flow) => flow,
    );
  const { nodes, edges } = graphOf(definition.nodes.map(({ plan }) => plan));
  expect(nodes.map(({ id }) => id)).toEqual([...nodesOf(definition).keys()]);
  expect(edges.map(({ from, to, label, back }) => [from, back ? '<' : '>', to, label].join(' ').trim())).toEqual([
    '[start] > both',
    'both > both/left/a left',
    'both > both/right/b right',
    'both/left/a > again',
    'both/right/b > again',
    'again > again/c each round',
    'again/c < again',
    'again > risky done',
    'risky > risky/body/each try',
    'risky/body/each > risky/body/each/d each item',
    'risky/body/each/d > [end]',
    'risky > [end] on failure',
  ]);
});

test('any label stays text in Mermaid', () => {
  const labels = fc.string({ unit: fc.constantFrom(...'a "|<>#;`*%&\n$:'.split('')), minLength: 1 });
  fc.assert(
    fc.property(labels, (label) => {
      const definition = workflow({ name: 'w' }).branch('end', () => label, { [label]: (flow) => flow });
      const [, drawn] = /^ {2}n1 -->\|"((?:a| |: |#\d+;)+)"\| n2$/.exec(mermaidOf([definition]).split('\n').at(-1)!)!;
      expect(drawn.replace(/#(\d+);/g, (_entity, code) => String.fromCodePoint(code))).toBe(label);
    }),
    { seed: 1 },
  );
});
