import { addAbortListener } from 'node:events';
import { Client, ProtocolError, SdkErrorCode, type Tool } from '@modelcontextprotocol/client';
import { messageOf } from '../../agent/errors';
import type { Json } from '../../agent/json';
import type { McpServer } from '../../agent/mcp';
import { ANSWER_LOST, type Link } from './link';
import { answered, answeredWithError, type McpOutcome } from './results';
import { violation } from './schemas';
import { hideSecrets } from './secrets';

/** Opening and listing are shared by callers, so no one's signal ends them. Long enough for `npx` to install. */
const SHARED_WORK_LIMIT_MS = 120_000;
/** The client always sets a timer, and this is the longest that Node has. */
const NO_LIMIT_MS = 2 ** 31 - 1;
const LONGEST_EXPLANATION = 1_000;

/** One life of a connection: it opens once, and is replaced when it is no longer usable. */
export class Connection {
  private readonly client = new Client({ name: 'perdure', version: '1' });
  private readonly opened: Promise<void>;
  private link?: Link;
  private state: 'opening' | 'open' | 'ended' = 'opening';
  private listing?: Promise<Tool[]>;
  private closing?: Promise<void>;

  constructor(private readonly server: McpServer) {
    const forgetTools = (): void => (this.listing = undefined);
    this.client.setNotificationHandler('notifications/tools/list_changed', forgetTools);
    // A notice of change may have been missed while a stream was down.
    this.client.onerror = forgetTools;
    this.opened = this.open();
    this.opened.catch(() => (this.state = 'ended'));
  }

  get usable(): boolean {
    return this.state === 'opening' || (this.state === 'open' && this.link!.usable());
  }

  /** Whether it worked, and then died or lost its session: a new connection may well succeed. */
  get stale(): boolean {
    return this.state === 'open' && !this.usable;
  }

  async tools(signal: AbortSignal): Promise<Tool[]> {
    await untilAborted(this.opened, signal);
    return untilAborted((this.listing ??= this.fetchTools()), signal);
  }

  /** Throws only if it is certain that the tool did not run. */
  async call(name: string, input: Json, signal: AbortSignal): Promise<McpOutcome> {
    const tool = (await this.tools(signal)).find((listed) => listed.name === name);
    if (!tool) return { status: 'not_started', message: `MCP server "${this.server.name}" has no tool "${name}".` };
    if (typeof input !== 'object' || input === null || Array.isArray(input)) {
      return { status: 'invalid', message: 'The input must be an object.' };
    }
    const mistake = violation(tool.inputSchema, input);
    if (mistake) return { status: 'invalid', message: `The input does not fit the tool's schema: ${mistake}` };

    signal.throwIfAborted();
    if (!this.usable) throw new Error('Connection closed');
    try {
      // Not `callTool`, which throws away a result that breaks the output schema.
      const result = await this.client.request(
        { method: 'tools/call', params: { name, arguments: input } },
        { signal, timeout: NO_LIMIT_MS },
      );
      const flaw = tool.outputSchema && !result.isError && violation(tool.outputSchema, result.structuredContent);
      return answered(result, flaw ? `The tool ran, but its result breaks its output schema: ${flaw}` : undefined);
    } catch (error) {
      if (this.link!.neverArrived(error)) throw error;
      if (isAnswer(error)) return answeredWithError(hideSecrets(this.server, messageOf(error)));
      return { status: 'lost', message: this.explain(`did not answer the call to "${name}"`, error) };
    }
  }

  /** A message that is safe to keep in history and to show a model. */
  explain(what: string, error: unknown): string {
    const { status, cause } = (error ?? {}) as { status?: number; cause?: unknown };
    const detail = status ? ` (HTTP ${status})` : cause ? ` (${messageOf(cause)})` : '';
    // Secrets go before the text is cut, as half of one would not be found.
    const reason = hideSecrets(this.server, messageOf(error) + detail).slice(0, LONGEST_EXPLANATION);
    const evidence = hideSecrets(this.server, this.link?.evidence() ?? '').slice(-LONGEST_EXPLANATION);
    return `MCP server "${this.server.name}" ${what}: ${reason}. ${evidence}`.trim();
  }

  close(): Promise<void> {
    this.state = 'ended';
    return (this.closing ??= this.link?.close() ?? Promise.resolve());
  }

  private async open(): Promise<void> {
    const { server } = this;
    this.link =
      server.url === undefined
        ? (await import('./stdio-link')).stdioLink(server)
        : (await import('./http-link')).httpLink(server);
    if (this.closing) throw new Error('Connection closed');
    const connected = this.client.connect(this.link.transport, { timeout: NO_LIMIT_MS });
    await untilAborted(connected, AbortSignal.timeout(SHARED_WORK_LIMIT_MS));
    if (!this.closing) this.state = 'open';
  }

  private async fetchTools(): Promise<Tool[]> {
    try {
      const { tools } = await this.client.listTools(undefined, { cacheMode: 'bypass', timeout: SHARED_WORK_LIMIT_MS });
      return [...new Map(tools.map((tool) => [tool.name, tool])).values()];
    } catch (error) {
      this.listing = undefined;
      throw error;
    }
  }
}

/** Whether the server did reply, with an error or with something that is not a result. */
function isAnswer(error: unknown): boolean {
  if (error instanceof ProtocolError) return error.code !== ANSWER_LOST;
  return (error as { code?: unknown } | undefined)?.code === SdkErrorCode.InvalidResult;
}

/** Stops waiting for `work`, which carries on for whoever else wants it. */
function untilAborted<T>(work: Promise<T>, signal: AbortSignal): Promise<T> {
  return new Promise((resolve, reject) => {
    const listener = addAbortListener(signal, () => reject(signal.reason));
    void work.then(resolve, reject).finally(() => listener[Symbol.dispose]());
  });
}
