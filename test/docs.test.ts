import { execFile, spawnSync } from 'node:child_process';
import { existsSync, mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import path from 'node:path';
import { promisify } from 'node:util';
import { envOf, useHarness } from './support/harness';

// Every ```ts block of the manual is a whole module. It is compiled against the built package, and run.

const harness = useHarness();
const pages = ['README.md', ...readdirSync('docs').flatMap((name) => (name.endsWith('.md') ? `docs/${name}` : []))];
const blocks = pages.flatMap((page) =>
  [...readFileSync(page, 'utf8').matchAll(/^```ts\n([^]*?)^```$/gm)].map(([, code], index) => ({
    name: `${path.basename(page, '.md')}-${index + 1}`,
    code,
  })),
);

let folder: string;
let compiled: ReturnType<typeof spawnSync>;
beforeAll(() => {
  mkdirSync('.scratch', { recursive: true });
  folder = path.resolve(mkdtempSync('.scratch/docs-'));
  for (const { name, code } of blocks) writeFileSync(path.join(folder, `${name}.mts`), code);
  const examples = readdirSync('examples').filter((name) => name.endsWith('.ts'));
  for (const name of examples) writeFileSync(path.join(folder, name), readFileSync(`examples/${name}`));
  const compilerOptions = { strict: true, module: 'nodenext', target: 'es2022', skipLibCheck: true, types: ['node'] };
  writeFileSync(path.join(folder, 'tsconfig.json'), JSON.stringify({ compilerOptions }));
  compiled = spawnSync(path.resolve('node_modules/.bin/tsc'), ['-p', folder], { encoding: 'utf8' });
});
afterAll(() => rmSync(folder, { recursive: true }));

/** The plainest value that a schema allows. */
function sample(schema) {
  if (schema.enum) return schema.enum[0];
  if (schema.properties)
    return Object.fromEntries(Object.entries(schema.properties).map(([key, field]) => [key, sample(field)]));
  return { array: [], boolean: true, number: 1, integer: 1 }[schema.type] ?? '7';
}

test('the code in the manual and the examples compiles', () => {
  expect(compiled).toMatchObject({ status: 0, stdout: '' });
  expect(blocks.length).toBeGreaterThan(15);
});

test.each(blocks)('the block $name runs', async ({ name }) => {
  harness.provider.respond(({ turn, tools, schema, body }) => {
    if (turn === 0 && tools.length > 0)
      return { calls: [{ name: tools[0], input: sample(body.tools[0].input_schema ?? body.tools[0].parameters) }] };
    return schema ? JSON.stringify(sample(schema)) : 'Very well.';
  });
  const env = { ...process.env, ...harness.provider.env, ...envOf(harness.queue) };
  const { stdout, stderr } = await promisify(execFile)(process.execPath, [path.join(folder, `${name}.mjs`)], {
    env,
    cwd: folder,
  });
  expect(stderr).toBe('');
  expect(stdout).not.toMatch(/success: false|status: 'failed'|^(undefined|null)$/m);
});

test('every link in the manual leads to a file, and to a heading if it names one', () => {
  const slug = (heading: string) =>
    heading
      .toLowerCase()
      .replace(/[^\w -]/g, '')
      .replaceAll(' ', '-');
  const broken = pages.flatMap((page) =>
    [...readFileSync(page, 'utf8').matchAll(/\]\((?!https?:)([^)#]*)(?:#([^)]+))?\)/g)].flatMap(
      ([link, file, anchor]) => {
        const target = file ? path.join(path.dirname(page), file) : page;
        const headings = () =>
          [...readFileSync(target, 'utf8').matchAll(/^#+ (.*)/gm)].map(([, heading]) => slug(heading));
        return existsSync(target) && (!anchor || headings().includes(anchor)) ? [] : `${page} ${link}`;
      },
    ),
  );
  expect(broken).toEqual([]);
});
