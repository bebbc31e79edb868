import { type Host, sha256 } from '../activities/context';
import type { McpPool, McpTool } from '../activities/mcp/pool';
import type { Definition } from '../agent/definition';
import { PerdureError } from '../agent/errors';
import { isPlainObject, own } from '../agent/json';
import type { AgentPlan, Prompt } from '../agent/plan';
import { Registry } from '../agent/registry';
import { isStoreRef, type Recording } from '../recording/format';
import type { Store } from '../store/store';
import { Values } from '../store/values';

// What operations run on during a replay: a worker's parts, with nothing behind them but the recording.

/** A run whose version is no longer served is compared with the one that took its place. */
export class TodaysRegistry extends Registry {
  override find(id: { name: string; version?: number }): Definition | undefined {
    return super.find(id) ?? super.find({ name: id.name });
  }
}

function offline(): never {
  throw new PerdureError('internal', 'A replay reaches nothing outside its recording.');
}

export function offlineHost(recording: Recording, registry: Registry): Host {
  const added = new Map<string, Uint8Array>();
  const store: Store = {
    url: 'the recording',
    async put(bytes) {
      const hash = sha256(Buffer.from(bytes).toString());
      added.set(hash, bytes);
      return hash;
    },
    get: async (hash) => added.get(hash) ?? Buffer.from(JSON.stringify(own(recording.values, hash))),
    list: offline,
    writtenAt: offline,
    owners: offline,
    delete: offline,
    close: offline,
  };
  return {
    registry,
    values: new Values(store, undefined, 256 * 1024 * 1024),
    provider: offline,
    pricing: { knows: () => true, cost: offline, contextWindow: offline },
    mcp: { list: offline, call: offline, close: offline },
    settings: {},
    quick: new Map(),
  };
}

/** MCP servers that offer what they offered to the recorded run, seen through today's `allow` and `effects`. */
export function recordedMcp(plan: AgentPlan | undefined, prompt: Prompt | undefined): McpPool {
  const list: McpPool['list'] = async ({ name: server, allow, effects }) => {
    const known = (prompt?.tools ?? []).flatMap(({ name: alias, description, input }): McpTool | [] => {
      const { mcp, policy } = plan!.tools[alias]!;
      if (mcp?.server !== server) return [];
      return { name: mcp.tool, description, input, effect: own(effects, mcp.tool) ?? policy.effect };
    });
    const wanted = allow ?? (known.length > 0 ? [] : [`tools_of_${server}`]);
    const description = `Of the MCP server "${server}", and not in the recording.`;
    const unknown = wanted
      .filter((name) => !known.some((tool) => tool.name === name))
      .map((name): McpTool => ({ name, description, input: {}, effect: 'once' }));
    return [...known.filter(({ name }) => allow?.includes(name) ?? true), ...unknown];
  };
  return { list, call: offline, close: offline };
}

/** A value with what it keeps in the store put inline, since where a value lives is no difference. */
export async function inlined<T>(value: T, values: Values): Promise<T> {
  if (isStoreRef(value)) return { value: await values.load(value) } as T;
  if (!isPlainObject(value)) return value;
  const fields = Object.entries(value).map(async ([key, field]) => [key, await inlined(field, values)]);
  return Object.fromEntries(await Promise.all(fields)) as T;
}
