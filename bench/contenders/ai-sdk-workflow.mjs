import { temporalProvider } from '@temporalio/ai-sdk/workflow';
import { proxyActivities, proxyLocalActivities } from '@temporalio/workflow';
import { generateText, stepCountIs, tool } from 'ai';
import { z } from 'zod';
import { INSTRUCTIONS, MAX_TURNS, MODEL, TOOL } from './agent.mjs';

export async function researcher(prompt, local) {
  const { lookup } = (local ? proxyLocalActivities : proxyActivities)({ startToCloseTimeout: '1 minute' });
  const inputSchema = z.object({ step: z.number(), bytes: z.number() });
  const { text, steps } = await generateText({
    model: temporalProvider.languageModel(MODEL),
    system: INSTRUCTIONS,
    prompt,
    tools: { [TOOL.name]: tool({ description: TOOL.description, inputSchema, execute: (input) => lookup(input) }) },
    stopWhen: stepCountIs(MAX_TURNS),
  });
  return { answer: text, toolCalls: steps.flatMap((step) => step.toolResults).length };
}
