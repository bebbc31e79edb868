/** What `GET /api/dev` gives. */
export interface DevStatus {
  module: string;
  /** The process that serves the module, which changes with each reload. */
  workerId?: number;
  loading: boolean;
  /** Why the latest version does not serve. */
  error?: string;
  /** The list of workflows in Temporal's UI. */
  temporalUrl?: string;
}

/** Which Temporal a module's `config` and the environment name. */
export interface Destination {
  /** Undefined means the embedded server. */
  address?: string;
  home: string;
  namespace: string;
  retention?: number;
}

/** From a worker's process. After `loaded` it waits for `Go`, and it stops when the channel closes. */
export type Report =
  | { type: 'file'; path: string }
  | { type: 'loaded'; destination: Destination }
  | { type: 'ready'; url: string; names: string[] }
  | { type: 'failed'; error: string };

export interface Go {
  token: string;
}
