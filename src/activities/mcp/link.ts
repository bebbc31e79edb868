import type { Transport } from '@modelcontextprotocol/client';

/** A transport, with what only its kind can know about a failure. */
export interface Link {
  transport: Transport;
  /** False once it is certain that nothing sent from now on would reach the server. */
  usable(): boolean;
  /** Whether a request that failed with `error` certainly never ran. */
  neverArrived(error: unknown): boolean;
  /** What the server said or did that may explain a failure. It may hold secrets. */
  evidence(): string;
  /** Resolves when the process, or the session and its sockets, are gone. */
  close(): Promise<void>;
}

/** The code of the error that a link puts in place of an answer that can no longer come. Outside JSON-RPC's range. */
export const ANSWER_LOST = -1_032_000;

export function withoutUndefined(values: Record<string, string | undefined> = {}): Record<string, string> {
  return Object.fromEntries(
    Object.entries(values).filter((entry): entry is [string, string] => entry[1] !== undefined),
  );
}
