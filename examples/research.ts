// Research with fan-out and a writer.
//   npx perdure run examples/research.ts research '{"question":"How do I keep a sourdough starter alive?"}'
import { agent, workflow } from 'perdure';
import { z } from 'zod';
import { searchNotes } from './retrieval';

const planner = agent({
  name: 'planner',
  model: 'anthropic:claude-haiku-5-5',
  instructions: 'Split the question into two to five topics that can be researched on their own.',
  output: z.object({ topics: z.array(z.string()).min(1).max(5) }),
});

const researcher = agent({
  name: 'researcher',
  model: 'anthropic:claude-haiku-5-5',
  instructions: 'Research the topic in the notes. Report only what they say, with the titles of those you used.',
  tools: [searchNotes],
  output: z.object({ finding: z.string(), sources: z.array(z.string()) }),
});

const writer = agent({
  name: 'writer',
  model: 'anthropic:claude-sonnet-5-6',
  instructions: 'Write a short answer from these findings, and cite their sources. Say which topics are missing.',
});

export const research = workflow({
  name: 'research',
  input: z.object({ question: z.string() }),
  budget: { tokens: 200_000 },
})
  .agent('plan', planner, ({ input }) => input.question)
  // One failed topic should not cost the whole report.
  .map(
    'findings',
    ({ plan }) => plan.topics,
    (flow) => flow.agent('topic', researcher, ({ item }) => item),
    { errors: 'collect' },
  )
  .agent('report', writer, ({ input, plan, findings }) =>
    JSON.stringify({
      question: input.question,
      found: findings.flatMap((finding) => (finding.ok ? finding.value : [])),
      missing: plan.topics.filter((_topic, index) => !findings[index]?.ok),
    }),
  )
  .output(({ report, findings }) => ({
    report,
    sources: [...new Set(findings.flatMap((finding) => (finding.ok ? finding.value.sources : [])))],
  }));
