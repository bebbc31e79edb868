// A scheduled batch: every run sorts the tickets in a folder into subfolders by team.
//   npx perdure worker examples/triage.ts
//   npx perdure schedule create nightly triage '{"inbox":"./tickets"}' --cron '0 2 * * *' --time-zone Europe/Lisbon
import { existsSync } from 'node:fs';
import { mkdir, readdir, readFile, rename } from 'node:fs/promises';
import path from 'node:path';
import { agent, workflow } from 'perdure';
import { z } from 'zod';

const sorter = agent({
  name: 'sorter',
  model: ['groq:openai/gpt-oss-20b', 'anthropic:claude-haiku-5-5'],
  instructions: 'Say which team should handle this ticket.',
  output: z.object({ team: z.enum(['billing', 'shipping', 'product']) }),
});

export const triage = workflow({ name: 'triage', input: z.object({ inbox: z.string() }), timeout: '2h' })
  .step('files', {
    effect: 'read',
    run: async ({ input }) => (await readdir(input.inbox)).filter((name) => name.endsWith('.txt')),
  })
  .map(
    'sorted',
    ({ files }) => files,
    (flow) =>
      flow
        .step('text', { effect: 'read', run: ({ input, file }) => readFile(path.join(input.inbox, file), 'utf8') })
        .agent('verdict', sorter, ({ text }) => text)
        .step('filed', {
          effect: 'idempotent',
          run: async ({ input, file, verdict }) => {
            const [from, to] = [path.join(input.inbox, file), path.join(input.inbox, verdict.team, file)];
            await mkdir(path.dirname(to), { recursive: true });
            if (existsSync(from)) await rename(from, to);
            return verdict.team;
          },
        }),
    { as: 'file', concurrency: 20, errors: 'collect' },
  )
  // A ticket that could not be sorted stays in the inbox for the next run.
  .output(({ files, sorted }) => ({
    filed: sorted.filter(({ ok }) => ok).length,
    left: files.filter((_file, index) => !sorted[index]?.ok),
  }));
