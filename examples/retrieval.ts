// Retrieval in two places: up front through `instructions`, and on demand through a tool.
//   npx perdure run examples/retrieval.ts baker 'Why is my loaf dense?'
import { agent, tool } from 'perdure';
import { z } from 'zod';

const NOTES = [
  { title: 'Feeding', text: 'Feed a starter equal weights of flour and water, daily at room temperature.' },
  { title: 'Storage', text: 'A starter in the fridge needs feeding only once a week.' },
  { title: 'Crumb', text: 'A dense loaf usually means that the dough was underproofed.' },
  { title: 'Crust', text: 'Steam in the first twenty minutes gives a thin, crisp crust.' },
];

/** Stands where a vector or full-text search would. */
async function search(query: string): Promise<typeof NOTES> {
  const words = query.toLowerCase().match(/\p{L}{4,}/gu) ?? [];
  const score = ({ title, text }: (typeof NOTES)[number]): number =>
    words.filter((word) => `${title} ${text}`.toLowerCase().includes(word)).length;
  return NOTES.filter((note) => score(note) > 0)
    .sort((a, b) => score(b) - score(a))
    .slice(0, 2);
}

export const searchNotes = tool({
  name: 'search_notes',
  description: 'Find baking notes by keyword.',
  input: z.object({ query: z.string() }),
  effect: 'read',
  run: ({ query }) => search(query),
});

export const baker = agent({
  name: 'baker',
  model: 'anthropic:claude-sonnet-5-6',
  // This runs once per run, and what it gives is kept with the run.
  instructions: async (question) =>
    `Answer from these notes, and search for more if they fall short.\n${JSON.stringify(await search(question))}`,
  tools: [searchNotes],
});
