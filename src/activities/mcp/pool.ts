import type { Tool } from '@modelcontextprotocol/client';
import { PerdureError, messageOf } from '../../agent/errors';
import type { Json, JsonSchema } from '../../agent/json';
import type { McpEffect, McpServer } from '../../agent/mcp';
import type { Connection } from './connection';
import type { McpOutcome } from './results';

export type { McpOutcome };

export interface McpTool {
  /** The server's own name for it. */
  name: string;
  description: string;
  input: JsonSchema;
  effect: McpEffect;
}

/** A worker's connections to MCP servers, shared by all its runs. */
export interface McpPool {
  /**
   * The allowed tools. Throws `invalid_definition` if the definition names a tool that the server lacks,
   * `unreachable` if the server cannot be asked, and the signal's reason once that is aborted.
   */
  list(server: McpServer, signal: AbortSignal): Promise<McpTool[]>;
  /** Runs the tool at most once, and never throws. An abort gives `not_started` before the call is sent, then `lost`. */
  call(server: McpServer, name: string, input: Json, signal: AbortSignal): Promise<McpOutcome>;
  /** Ends every connection and child process, for good. Calls in flight are `lost`. */
  close(): Promise<void>;
}

export function createMcpPool(): McpPool {
  const current = new Map<string, Connection>();
  /** Every connection not yet fully closed, with the number of callers that are using it. */
  const users = new Map<Connection, number>();
  let closed = false;

  /** A dead connection is closed by its last user: closing it sooner would leave the others' calls in doubt. */
  function closeIfSpent(connection: Connection): void {
    if (connection.usable || users.get(connection) !== 0) return;
    const forget = (): boolean => users.delete(connection);
    connection.close().then(forget, forget);
  }

  /** `work` may be run a second time, so it must throw only when it has had no effect. */
  async function use<T>(server: McpServer, signal: AbortSignal, work: (open: Connection) => Promise<T>): Promise<T> {
    const { Connection } = await import('./connection');
    const { name, command, args, env, cwd, url, headers } = server;
    const key = JSON.stringify([name, command, args, env, cwd, url, headers]);
    for (let attempt = 1; ; attempt++) {
      signal.throwIfAborted();
      if (closed) throw new PerdureError('unreachable', `MCP server "${name}" is closed: the worker is stopping.`);
      let connection = current.get(key);
      if (!connection?.usable) {
        if (connection) closeIfSpent(connection);
        current.set(key, (connection = new Connection(server)));
      }
      users.set(connection, (users.get(connection) ?? 0) + 1);
      try {
        return await work(connection);
      } catch (error) {
        signal.throwIfAborted();
        if (attempt === 1 && connection.stale) continue;
        // No `cause`: it may hold secrets.
        throw new PerdureError('unreachable', connection.explain('is unavailable', error));
      } finally {
        users.set(connection, users.get(connection)! - 1);
        closeIfSpent(connection);
      }
    }
  }

  return {
    async list(server, signal) {
      const tools = await use(server, signal, (connection) => connection.tools(signal));
      checkNames(server, tools);
      return tools.filter((tool) => allows(server, tool.name)).map((tool) => describe(server, tool));
    },
    async call(server, name, input, signal) {
      if (!allows(server, name)) {
        return { status: 'not_started', message: `The tool "${name}" of MCP server "${server.name}" is not allowed.` };
      }
      try {
        return await use(server, signal, (connection) => connection.call(name, input, signal));
      } catch (error) {
        return { status: 'not_started', message: messageOf(error) };
      }
    },
    async close() {
      closed = true;
      await Promise.all([...users.keys()].map((connection) => connection.close()));
    },
  };
}

function allows(server: McpServer, name: string): boolean {
  return server.allow?.includes(name) ?? true;
}

/** A misspelt name in `approval` or `effects` would silently leave the real tool unguarded. */
function checkNames(server: McpServer, tools: Tool[]): void {
  const offered = tools.map((tool) => tool.name);
  const named = {
    allow: server.allow ?? [],
    effects: Object.keys(server.effects ?? {}),
    approval: Array.isArray(server.approval) ? server.approval : [],
  };
  for (const [option, names] of Object.entries(named)) {
    const missing = names.find((name) => !offered.includes(name));
    if (missing === undefined) continue;
    throw new PerdureError(
      'invalid_definition',
      `MCP server "${server.name}" has no tool "${missing}", which ${option} names. It has: ${offered.join(', ') || 'none'}.`,
    );
  }
}

function describe({ effects = {} }: McpServer, { name, title, description, inputSchema, annotations }: Tool): McpTool {
  const hinted = annotations?.readOnlyHint ? 'read' : annotations?.idempotentHint ? 'idempotent' : 'once';
  return {
    name,
    description: description ?? title ?? '',
    input: { ...inputSchema, type: 'object', properties: inputSchema.properties ?? {} },
    effect: Object.hasOwn(effects, name) ? effects[name]! : hinted,
  };
}
