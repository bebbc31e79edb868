import { createRequire } from 'node:module';
import { startPeer } from './temporal-peer.mjs';

// The plugin is CommonJS. An import would load a second copy of the Agents SDK beside its own.
const require = createRequire(import.meta.url);
const { setTraceProcessors } = require('@openai/agents-core');
const { OpenAIProvider } = require('@openai/agents-openai');
const { OpenAIAgentsPlugin } = require('@temporalio/openai-agents');

export function start(options) {
  // By default every span is printed, tool results included, which no deployment would pay for.
  setTraceProcessors([]);
  const plugins = [new OpenAIAgentsPlugin({ modelProvider: new OpenAIProvider() })];
  return startPeer(options, 'openai-agents-workflow.cjs', { worker: { plugins }, client: { plugins } });
}
