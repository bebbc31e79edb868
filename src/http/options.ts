import type { Definition } from '../agent/definition';
import type { RunContext } from '../agent/effect';
import type { Awaitable } from '../agent/tool';
import type { App } from '../client/types';

/** Who a caller is. */
export interface Identity {
  /** The caller reaches only the runs and threads of this owner: a user's id, or a team's. */
  owner: string;
  /** Whether the caller may approve, reject, answer and signal in those runs. Default: false. */
  canDecide?: boolean;
  /** Recorded with the caller's decisions. Default: `owner`. */
  by?: string;
}

export interface HandlerOptions<Caller extends Identity = Identity> {
  app: App;
  /** The only definitions that can be started, and whose runs can be reached. */
  expose: readonly Definition[];
  /** The master token, which reaches the runs of every owner. Default: `PERDURE_TOKEN`, or else a random one. */
  token?: string;
  /** Says whose any other bearer token is. Giving nothing, or throwing, refuses it. Default: all are refused. */
  authorize?: (token: string, request: Request) => Awaitable<Caller | null | undefined>;
  /** Gives the `context` of each run and message. `caller` is undefined for the master token. Default: none. */
  context?: (caller: Caller | undefined, request: Request) => Awaitable<RunContext | undefined>;
  /** Default: `/api`. */
  basePath?: string;
  /** Names that the `Host` header may have, with no port, beside `localhost`, `127.0.0.1` and `[::1]`. */
  allowedHosts?: readonly string[];
  /** Other origins whose pages may call, such as `https://app.example.com`. Default: none. */
  allowedOrigins?: readonly string[];
  /** Default: 4 MiB. */
  maxBodyBytes?: number;
  /** Lets the master token export runs, fork them and set `context`. Default: false. */
  operator?: boolean;
  /** Answers requests outside `basePath`, such as for pages. Host and Origin are checked; no token is asked for. */
  fallback?: (request: Request) => Awaitable<Response>;
}

/** A Web-standard fetch handler. */
export interface Handler {
  (request: Request): Promise<Response>;
  /** The master token. */
  readonly token: string;
  readonly basePath: string;
}
