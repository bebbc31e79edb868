import { readdirSync, readFileSync } from 'node:fs';
import path from 'node:path';

/** What each folder's code may load when it runs. Types may come from anywhere but a vendor's SDK. */
const ALLOWED = {
  agent: /^(src\/agent\/|ms$)/,
  workflows: /^(src\/(workflows|agent)\/|@temporalio\/(workflow|common)$)/,
  activities: /^(?!@temporalio\/|src\/(workflows|client|worker|cli|http|testing|server)\/)/,
  store: /^(?!src\/(workflows|activities|client|worker|cli|http|testing)\/)/,
  client: /^(?!@temporalio\/worker|src\/(workflows|activities|worker|cli|http|testing)\/)/,
};

const imports = readdirSync('src', { recursive: true, encoding: 'utf8' })
  .filter((file) => file.endsWith('.ts'))
  .flatMap((name) => {
    const file = path.posix.join('src', name.replaceAll(path.sep, '/'));
    const found = readFileSync(file, 'utf8').matchAll(/^(?:import|export) (type )?[^;]*?from '([^']+)';/gm);
    return [...found].map(([, type, target]) => ({
      file,
      typeOnly: Boolean(type),
      target: target.startsWith('.') ? path.posix.join(path.posix.dirname(file), target) : target,
    }));
  });

test.each(Object.entries(ALLOWED))('src/%s imports only in its direction', (folder, allowed) => {
  const loaded = imports.filter(({ file, typeOnly }) => file.startsWith(`src/${folder}/`) && !typeOnly);
  expect(loaded.length).toBeGreaterThan(5);
  expect(loaded.filter(({ target }) => !allowed.test(target))).toEqual([]);
});

test("no vendor's SDK or type leaves the adapters", () => {
  const users = imports.filter(({ target }) => /^(openai|@anthropic-ai)/.test(target));
  expect(users.length).toBeGreaterThan(0);
  expect(users.filter(({ file }) => !file.startsWith('src/activities/providers/'))).toEqual([]);
});
