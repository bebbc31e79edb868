// An MCP server over stdio with one tool, which costs next to nothing itself.
import { createInterface } from 'node:readline';
import { PARAMETERS, TOOL } from '../contenders/agent.mjs';
import { lookup } from '../harness/workload.mjs';

const METHODS = {
  initialize: ({ protocolVersion }) => ({
    protocolVersion,
    capabilities: { tools: {} },
    serverInfo: { name: 'library', version: '1' },
  }),
  'tools/list': () => ({ tools: [{ ...TOOL, inputSchema: PARAMETERS }] }),
  'tools/call': async (call) => ({ content: [{ type: 'text', text: await lookup(call.arguments) }] }),
};

for await (const line of createInterface({ input: process.stdin })) {
  const { id, method, params } = JSON.parse(line);
  if (id === undefined) continue;
  const result = await METHODS[method]?.(params);
  const reply = result ? { result } : { error: { code: -32601, message: 'Method not found' } };
  console.log(JSON.stringify({ jsonrpc: '2.0', id, ...reply }));
}
