import fc from 'fast-check';
import { nextHash } from '../../src/agent/entries';
import { permissionFor } from '../../src/agent/guardrails';
import { fingerprint } from '../../src/agent/hash';
import { canonicalJson, exactJson, looseJson } from '../../src/agent/json';
import { openStore } from '../../src/store';
import { JournalView, TailCopy } from '../../src/store/journal';
import { Values } from '../../src/store/values';
import { freshQueue } from '../support/harness';

const options = { seed: 2, numRuns: 300 };
const anything = fc.anything({
  withDate: true,
  withMap: true,
  withSet: true,
  withBigInt: true,
  withTypedArray: true,
  withNullPrototype: true,
});
const viaJson = (value: unknown) => JSON.parse(JSON.stringify(value));

test('a value is either refused or the same after JSON', () => {
  fc.assert(
    fc.property(fc.array(anything), (value) => {
      let copy: unknown;
      try {
        copy = exactJson(value);
      } catch (error) {
        return expect((error as Error).message).toMatch(/^field \S/s);
      }
      expect(viaJson(value)).toEqual(viaJson(copy));
      expect(JSON.stringify(copy)).toBe(JSON.stringify(value));
    }),
    options,
  );
});

test('any value without a cycle has an encoding as a tool result, and JSON is its own', () => {
  fc.assert(
    fc.property(anything, (value) => expect(() => exactJson(looseJson(value))).not.toThrow()),
    options,
  );
  fc.assert(
    fc.property(fc.jsonValue(), (value) => expect(JSON.stringify(looseJson(value))).toBe(JSON.stringify(value))),
    options,
  );
});

test('canonical JSON ignores the order of keys', () => {
  fc.assert(
    fc.property(fc.dictionary(fc.string(), fc.jsonValue()), (record) => {
      expect(canonicalJson(Object.fromEntries(Object.entries(record).reverse()))).toBe(canonicalJson(record));
    }),
    options,
  );
});

test('fingerprints tell similar paths apart, and stay what stored histories expect', () => {
  const paths = Array.from({ length: 200_000 }, (_, n) => `key/checks[${n}]/check#0`);
  expect(new Set(paths.map(fingerprint)).size).toBe(paths.length);
  expect(fingerprint('perdure')).toMatchInlineSnapshot(`"2b9cbed99be3182c"`);
});

test('only * is special in a permission pattern', () => {
  expect(
    ['files.read', 'filesXread', 'a(b'].map((name) => permissionFor([{ deny: 'files.*' }, { ask: 'a(b' }], name)),
  ).toEqual(['deny', 'allow', 'ask']);
});

const entry = (text: string) => ({ kind: 'value' as const, value: { value: text } });

test('a journal reads the same wherever it is sealed, and many seals leave few segments', async () => {
  const values = new Values(await openStore(freshQueue().store), undefined, 1e6);
  await fc.assert(
    fc.asyncProperty(
      fc.array(fc.array(fc.string(), { minLength: 1, maxLength: 3 }), { minLength: 60, maxLength: 80 }),
      fc.nat(),
      async (tails, at) => {
        let view = new JournalView([], [], values);
        for (const tail of tails) view = new JournalView(await view.seal(), tail.map(entry), values);
        const all = tails.flat().map(entry);
        expect(await view.slice(at % all.length)).toEqual(all.slice(at % all.length));
        expect(await view.at(at % all.length)).toEqual(all[at % all.length]);
        expect(view.segments.length).toBeLessThan(25);
      },
    ),
    { seed: 2, numRuns: 4 },
  );
});

test('a copy that has entries of a task that was thrown away never serves them', async () => {
  const pageOf = (texts: string[], from: number) => {
    const hashes = texts.reduce((chain, text) => [...chain, nextHash(chain.at(-1)!, text)], ['']);
    return {
      segments: [],
      start: from,
      entries: texts.slice(from, from + 2).map(entry),
      hashes: hashes.slice(from, from + 3),
      bytes: 1,
      length: texts.length,
      last: hashes.at(-1)!,
    };
  };
  const texts = fc.array(fc.constantFrom('a', 'b'), { minLength: 1, maxLength: 7 });
  await fc.assert(
    fc.asyncProperty(texts, texts, async (stale, actual) => {
      const copy = new TailCopy();
      await copy.fill(async (from) => pageOf(stale, from));
      const position = { length: actual.length, hash: pageOf(actual, 0).last };
      await copy.fill(async (from) => pageOf(actual, Math.min(from, actual.length)), position);
      expect(copy.has(position)).toBe(true);
      expect(copy.view(new Values(), actual.length).tail).toEqual(actual.map(entry));
    }),
    options,
  );
});
