import { execFile } from 'node:child_process';
import { dirname, join } from 'node:path';
import { promisify } from 'node:util';
import { PROVIDERS } from '../support/loopback-provider';
import { useLoopback } from './harness';

const loopback = useLoopback();
const jiti = join(dirname(require.resolve('jiti/package.json')), 'lib/jiti-cli.mjs');
const run = (models: string[]) =>
  promisify(execFile)(process.execPath, [jiti, join(__dirname, '../live/providers.live.ts'), ...models], {
    env: loopback.server.env,
  });

test('the live check passes for a model that does as it is asked', async () => {
  loopback.server.respond(({ tools, turn }) => {
    if (turn > 0) return '{"count":417}';
    return tools.length > 0 ? { reasoning: 'Hmm', calls: [{ name: 'stock', input: { item: 'bolt' } }] } : 'Hello';
  });
  const { stdout } = await run(PROVIDERS.map((provider) => `${provider}:model`));
  expect(stdout.match(/^ok/gm)).toHaveLength(PROVIDERS.length * 3);
});

test('the live check fails for one that does not', async () => {
  await expect(run(['openai:model'])).rejects.toMatchObject({ code: 1, stdout: expect.stringMatching(/^FAIL/) });
});
