import { load } from '../harness/project.mjs';
import { lookup } from '../harness/workload.mjs';
import { INSTRUCTIONS, MAX_TURNS, MODEL, TOOL } from './agent.mjs';

const { agent, launch, tool } = load('perdure');
const { z } = load('zod');

export async function start({ effect, address, namespace, store, home, worker }) {
  const researcher = agent({
    name: 'researcher',
    model: `openai:${MODEL}`,
    instructions: INSTRUCTIONS,
    maxToolIterations: MAX_TURNS,
    tools: [tool({ ...TOOL, input: z.object({ step: z.number(), bytes: z.number() }), effect, run: lookup })],
  });
  const app = await launch({ definitions: [researcher], address, namespace, store, home, worker });
  return {
    async run(prompt, id) {
      const result = await app.run(researcher, prompt, { id });
      return { answer: result.error ?? result.output, toolCalls: result.toolCallResults.length };
    },
    close: () => app.close(),
  };
}
