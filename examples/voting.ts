// Three models vote, and the majority decides.
//   npx perdure run examples/voting.ts moderate '"Buy followers now, cheap!"'
import { agent, workflow } from 'perdure';
import { z } from 'zod';

const voter = (name: string, model: string) =>
  agent({ name, model, instructions: 'Is this comment spam?', output: z.object({ spam: z.boolean() }) });

const claude = voter('claude-voter', 'anthropic:claude-haiku-5-5');
const gpt = voter('gpt-voter', 'openai:gpt-5.6-luna');
const oss = voter('oss-voter', 'groq:openai/gpt-oss-20b');

export const moderate = workflow({ name: 'moderate', input: z.string() })
  .parallel('votes', {
    claude: (flow) => flow.agent('vote', claude, ({ input }) => input),
    gpt: (flow) => flow.agent('vote', gpt, ({ input }) => input),
    oss: (flow) => flow.agent('vote', oss, ({ input }) => input),
  })
  .output(({ votes }) => {
    const against = Object.values(votes).filter(({ spam }) => spam).length;
    return { spam: against >= 2, votes: `${against} of 3` };
  });
