// A state machine with cycles is a loop around a branch: the loop's state names the stage, and each case gives the next.
//
//   draft -> review -> published
//     ^--------'  '--> dropped
//
//   npx perdure run examples/state-machine.ts article '"Why logs beat snapshots"'
import { agent, workflow } from 'perdure';
import { z } from 'zod';

interface Article {
  stage: 'draft' | 'review' | 'published' | 'dropped';
  text: string;
  notes: string;
}

const author = agent({
  name: 'author',
  model: 'anthropic:claude-sonnet-5-6',
  instructions: 'Write or revise the article.',
});

export const article = workflow({ name: 'article', input: z.string() }).loop(
  'machine',
  (): Article => ({ stage: 'draft', text: '', notes: '' }),
  (flow) =>
    flow.branch('next', ({ state }) => (state.stage === 'draft' ? 'draft' : 'review'), {
      draft: (draft) =>
        draft
          .agent('text', author, ({ input, state }) =>
            JSON.stringify({ title: input, draft: state.text, notes: state.notes }),
          )
          .output(({ text }): Article => ({ stage: 'review', text, notes: '' })),
      review: (review) =>
        review
          .human('verdict', {
            prompt: ({ state }) => state.text,
            answer: z.object({ stage: z.enum(['draft', 'published', 'dropped']), notes: z.string().default('') }),
          })
          .output(({ state, verdict }): Article => ({ ...state, ...verdict })),
    }),
  { max: 20, until: ({ state }) => state.stage === 'published' || state.stage === 'dropped' },
);
