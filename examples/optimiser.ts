// An evaluator and an optimiser: the agent revises its answer until the goal's judge is satisfied.
//   npx perdure run examples/optimiser.ts slugger 'Write a pattern for URL slugs.'
import { agent } from 'perdure';
import { z } from 'zod';

const CASES = { 'hello-world': true, a1: true, '-lead': false, 'two--dashes': false, Upper: false };

export const slugger = agent({
  name: 'slugger',
  model: 'anthropic:claude-sonnet-5-6',
  output: z.object({ pattern: z.string().max(100) }),
  goal: {
    objective:
      'A JavaScript regular expression that matches lower-case words joined by single dashes, and nothing else.',
    maxContinuations: 4,
    // Leave `judge` out to have a model judge instead. A judge that throws, as on a broken pattern, says "not met".
    judge: ({ output }) => {
      const wrong = Object.entries(CASES).filter(([text, valid]) => new RegExp(output.pattern).test(text) !== valid);
      return {
        met: wrong.length === 0,
        reason: wrong.map(([text, valid]) => `It must ${valid ? '' : 'not '}match "${text}".`).join(' '),
      };
    },
  },
});
