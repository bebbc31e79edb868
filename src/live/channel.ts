/** A piece of a model call's text. The offset makes it harmless to get one twice, or from two channels. */
export interface Delta {
  type: 'text' | 'reasoning';
  offset: number;
  text: string;
}

/** Carries text as it is written. It may drop any of it: the completed message in history is the truth. */
export interface Channel {
  publish(call: string, delta: Delta): void;
  /** The listener first gets what has been published so far. Gives the way to stop. */
  subscribe(call: string, listener: (delta: Delta) => void): () => void;
}

/** Names one attempt at a model call. */
export function callKey(executionId: string, op: number): string {
  return `${executionId}/${op}`;
}
