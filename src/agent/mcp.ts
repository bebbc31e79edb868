import { PerdureError } from './errors';

const EFFECTS = ['read', 'idempotent', 'once'] as const;
export type McpEffect = (typeof EFFECTS)[number];

interface McpCommonOptions {
  /** Tells this server from the agent's others. It prefixes a tool's name where that is illegal or clashes. */
  name: string;
  /** The tools that the model may use, by the server's own names. Default: all of them. */
  allow?: string[];
  /** Effects by the server's own tool names. Default: what the server's annotations say, else `once`. */
  effects?: Record<string, McpEffect>;
  /** Whether calls wait for a person: those of every tool, or of the tools named. Default: `false`. */
  approval?: boolean | string[];
  /** The limit on one call, in milliseconds or as text such as `'30s'`. Default: that of any tool. */
  timeout?: number | string;
}

/** A server that the worker starts as a child process, and talks to over stdio. */
export interface McpStdioOptions extends McpCommonOptions {
  /** The program. It is run without a shell. */
  command: string;
  /** Default: none. */
  args?: string[];
  /** The child inherits only basics such as `PATH` and `HOME`, and these. An `undefined` value is left out. */
  env?: Record<string, string | undefined>;
  /** Default: the worker's directory. */
  cwd?: string;
  url?: never;
  headers?: never;
}

/** A server reached over streamable HTTP. */
export interface McpHttpOptions extends McpCommonOptions {
  /** The endpoint. A user name and password in it are sent as basic authentication. */
  url: string;
  /** Sent with every request. An `undefined` value is left out. */
  headers?: Record<string, string | undefined>;
  command?: never;
  args?: never;
  env?: never;
  cwd?: never;
}

export type McpOptions = McpStdioOptions | McpHttpOptions;
export type McpServer = { kind: 'mcp' } & McpOptions;

type Rule = [accepts: (value: unknown) => boolean, expected: string];

const isText = (value: unknown): value is string => typeof value === 'string' && value !== '';
const isTextList = (value: unknown): boolean => Array.isArray(value) && value.every((item) => typeof item === 'string');
const isRecordOf = (value: unknown, accepts: (item: unknown, key: string) => boolean): boolean =>
  Object.prototype.toString.call(value) === '[object Object]' &&
  Object.entries(value as object).every(([key, item]) => accepts(item, key));
const isHeader = (value: unknown, name: string): boolean =>
  /^[\w!#$%&'*+.^`|~-]+$/.test(name) &&
  (value === undefined || (typeof value === 'string' && /^[\t -~\u0080-\u00ff]*$/.test(value.trim())));

const COMMON_RULES: Record<string, Rule> = {
  name: [isText, 'a non-empty string'],
  allow: [isTextList, 'a list of tool names'],
  effects: [
    (value) => isRecordOf(value, (effect) => EFFECTS.includes(effect as McpEffect)),
    "an object from tool names to 'read', 'idempotent' or 'once'",
  ],
  approval: [(value) => typeof value === 'boolean' || isTextList(value), 'true, false or a list of tool names'],
  timeout: [(value) => isText(value) || (typeof value === 'number' && value > 0), "a duration, such as 5000 or '30s'"],
};
const STDIO_RULES: Record<string, Rule> = {
  ...COMMON_RULES,
  command: [isText, 'a non-empty string'],
  args: [isTextList, 'a list of strings'],
  env: [(value) => isRecordOf(value, (item) => item === undefined || typeof item === 'string'), 'an object of strings'],
  cwd: [isText, 'a non-empty string'],
};
const HTTP_RULES: Record<string, Rule> = {
  ...COMMON_RULES,
  url: [(value) => isText(value) && /^https?:\/\//i.test(value) && URL.canParse(value), 'an http or https URL'],
  headers: [(value) => isRecordOf(value, isHeader), 'an object of legal header names and one-line values'],
};

/** Declares an MCP server, for an agent's `tools`. Nothing is started or contacted until a run needs it. */
export function mcp(options: McpOptions): McpServer {
  if (!isText(options?.name)) throw new PerdureError('invalid_definition', 'An MCP server needs a name.');
  // Values are never quoted: several of them hold secrets.
  const mistake = (text: string): PerdureError =>
    new PerdureError('invalid_definition', `MCP server "${options.name}": ${text}.`);
  if ((options.command === undefined) === (options.url === undefined)) {
    throw mistake('give either a command or a url');
  }
  const [rules, form] = options.url === undefined ? [STDIO_RULES, 'command'] : [HTTP_RULES, 'url'];
  for (const [key, value] of Object.entries(options)) {
    if (value === undefined || key === 'kind') continue;
    if (!Object.hasOwn(rules, key)) throw mistake(`"${key}" is not an option of a server with a ${form}`);
    const [accepts, expected] = rules[key]!;
    if (!accepts(value)) throw mistake(`${key} must be ${expected}`);
  }
  return { ...options, kind: 'mcp' };
}

const LONGEST_ALIAS = 64;
const LEGAL_ALIAS = new RegExp(`^[\\w-]{1,${LONGEST_ALIAS}}$`);

interface ServerTool {
  server: string;
  name: string;
}

/**
 * The names that the model sees for `tools`, in their order: legal for every provider, distinct from each other and
 * from `taken`, and the same however the list is ordered.
 */
export function mcpAliases(taken: string[], tools: ServerTool[]): string[] {
  const identities = new Set<string>();
  for (const { server, name } of tools) {
    const identity = JSON.stringify([server, name]);
    if (identities.has(identity)) {
      throw new PerdureError(
        'invalid_definition',
        `Two MCP servers named "${server}" offer the tool "${name}". Give each server its own name.`,
      );
    }
    identities.add(identity);
  }

  const used = new Set(taken);
  const aliases = new Map<ServerTool, string>();
  // A name that two tools want in one round goes to neither, so the order of the list decides nothing.
  for (let round = 0; aliases.size < tools.length; round++) {
    const claims = new Map<string, ServerTool | undefined>();
    for (const tool of tools) {
      if (aliases.has(tool)) continue;
      const alias = candidate(tool, round);
      claims.set(alias, claims.has(alias) ? undefined : tool);
    }
    for (const [alias, tool] of claims) {
      if (tool && LEGAL_ALIAS.test(alias) && !used.has(alias)) aliases.set(tool, alias);
      used.add(alias);
    }
  }
  return tools.map((tool) => aliases.get(tool)!);
}

function candidate({ server, name }: ServerTool, round: number): string {
  if (round === 0) return name;
  const qualified = (prefix: string): string => `${prefix}_${name}`.replace(/[^\w-]/g, '_');
  if (round === 1) return qualified(server);
  const suffix = `_${hash(JSON.stringify([round, server, name]))}`;
  return qualified(server.slice(0, 20)).slice(0, LONGEST_ALIAS - suffix.length) + suffix;
}

/** FNV-1a, because workflow code has no `node:crypto`. */
function hash(text: string): string {
  let value = 0x811c9dc5;
  for (let index = 0; index < text.length; index++) value = Math.imul(value ^ text.charCodeAt(index), 0x01000193);
  return (value >>> 0).toString(16).padStart(8, '0');
}
