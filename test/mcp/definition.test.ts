import fc from 'fast-check';
import { mcp, mcpAliases } from '../../src/agent/mcp';

const url = 'http://127.0.0.1/mcp';

test('a definition is its options, marked as an MCP server', () => {
  const options = { name: 'files', command: 'node', env: { UNSET: undefined }, allow: ['read'], timeout: '5s' };
  expect(mcp(options)).toEqual({ kind: 'mcp', ...options });
});

test.each([
  [undefined, 'needs a name'],
  [{ name: 'a' }, 'either a command or a url'],
  [{ name: 'a', command: 'node', url }, 'either a command or a url'],
  [{ name: 'a', command: 'node', headers: {} }, '"headers" is not an option'],
  [{ name: 'a', command: 'node', alow: [] }, '"alow" is not an option'],
  [{ name: 'a', command: 'node', args: 'x' }, 'args must be'],
  [{ name: 'a', command: 'node', env: { PORT: 1 } }, 'env must be'],
  [{ name: 'a', url: 'ftp://user:secret@127.0.0.1' }, 'url must be'],
  [{ name: 'a', url, headers: { key: 'secret\nmore' } }, 'headers must be'],
  [{ name: 'a', url, effects: { x: 'write' } }, 'effects must be'],
  [{ name: 'a', url, approval: 'x' }, 'approval must be'],
  [{ name: 'a', url, timeout: -1 }, 'timeout must be'],
])('the mistake in %j is named, and no value is quoted', (options, words) => {
  const define = () => mcp(options as any);
  expect(define).toThrow(expect.objectContaining({ code: 'invalid_definition' }));
  expect(define).toThrow(words);
  expect(define).not.toThrow('secret');
});

test('a tool keeps its name unless that is illegal or clashes', () => {
  const tools = [
    ['a', 'plain'],
    ['a', 'files.read'],
    ['a', 'search'],
    ['b', 'search'],
    ['a', 'local'],
    ['a', 'x'.repeat(70)],
    ['a', 'x'.repeat(71)],
  ].map(([server, name]) => ({ server, name }));
  const hashed = expect.stringMatching(/^a_x{53}_[0-9a-f]{8}$/);
  const aliases = mcpAliases(['local'], tools);
  expect(aliases).toEqual(['plain', 'a_files_read', 'a_search', 'b_search', 'a_local', hashed, hashed]);
  expect(aliases[5]).not.toBe(aliases[6]);
});

test('two servers with one name and one tool are refused', () => {
  const tool = { server: 'a', name: 'search' };
  expect(() => mcpAliases([], [tool, { ...tool }])).toThrow('Give each server its own name');
});

test('aliases are legal, distinct and independent of order, whatever the names', () => {
  const legal = /^[A-Za-z0-9_-]{1,64}$/;
  const unit = fc.constantFrom('a', 'a', '_', '.', 'é', '\n', 'x'.repeat(33));
  const name = fc.string({ unit, maxLength: 3 });
  const tools = fc.uniqueArray(fc.record({ server: name, name }), { selector: (tool) => JSON.stringify(tool) });
  const orders = tools.chain((list) =>
    fc.tuple(fc.constant(list), fc.shuffledSubarray(list, { minLength: list.length })),
  );
  fc.assert(
    fc.property(fc.array(name), orders, fc.boolean(), (names, [list, shuffled], takeAliases) => {
      const taken = takeAliases ? [...names, ...mcpAliases(names, list)] : names;
      const aliases = mcpAliases(taken, list);
      expect(aliases.filter((alias) => !legal.test(alias) || taken.includes(alias))).toEqual([]);
      expect(new Set(aliases).size).toBe(list.length);
      expect(mcpAliases(taken, shuffled)).toEqual(shuffled.map((tool) => aliases[list.indexOf(tool)]));
      list.forEach((tool, index) => {
        const alone = !taken.includes(tool.name) && list.every((other) => other === tool || other.name !== tool.name);
        if (alone && legal.test(tool.name)) expect(aliases[index]).toBe(tool.name);
      });
    }),
    { seed: 22, numRuns: 500 },
  );
});
