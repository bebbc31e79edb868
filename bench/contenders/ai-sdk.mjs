import { openai } from '@ai-sdk/openai';
import { AiSdkPlugin } from '@temporalio/ai-sdk';
import { startPeer } from './temporal-peer.mjs';

// Without these settings, a bundle that holds `ai` 7 does not start in Temporal's sandbox.
function webpackConfigHook(config) {
  return { ...config, output: { ...config.output, publicPath: '', asyncChunks: false, chunkLoading: false } };
}

export function start(options) {
  const worker = { plugins: [new AiSdkPlugin({ modelProvider: openai })], bundlerOptions: { webpackConfigHook } };
  return startPeer(options, 'ai-sdk-workflow.mjs', { worker });
}
