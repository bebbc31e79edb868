const { Agent, tool } = require('@openai/agents-core');
const { activityAsTool, TemporalOpenAIRunner } = require('@temporalio/openai-agents/workflow');
const { proxyLocalActivities } = require('@temporalio/workflow');
const { INSTRUCTIONS, MAX_TURNS, MODEL, PARAMETERS, TOOL } = require('./agent.mjs');

const { lookup } = proxyLocalActivities({ startToCloseTimeout: '1 minute' });

exports.researcher = async function researcher(prompt, local) {
  const definition = { ...TOOL, parameters: PARAMETERS };
  const tools = [local ? tool({ ...definition, execute: (input) => lookup(input) }) : activityAsTool(definition)];
  const agent = new Agent({ name: 'researcher', instructions: INSTRUCTIONS, model: MODEL, tools });
  const result = await new TemporalOpenAIRunner().run(agent, prompt, { maxTurns: MAX_TURNS });
  const outputs = result.newItems.filter(({ type }) => type === 'tool_call_output_item');
  return { answer: result.finalOutput, toolCalls: outputs.length };
};
