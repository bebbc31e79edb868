import type { Channel, Delta } from './channel';

export type Written = Record<Delta['type'], string>;

const writing = new Map<string, Written>();
const listeners = new Map<string, Set<(delta: Delta) => void>>();

/** The channel between a worker and the readers in its own process. */
export const memory: Channel & {
  /** Starts a call. The worker appends to what this gives, and ends the call with `close`. */
  open(call: string): Written;
  close(call: string): void;
  has(call: string): boolean;
} = {
  open(call) {
    const written = { text: '', reasoning: '' };
    writing.set(call, written);
    return written;
  },
  close: (call) => void writing.delete(call),
  has: (call) => writing.has(call),

  publish(call, delta) {
    for (const listener of listeners.get(call) ?? []) listener(delta);
  },

  subscribe(call, listener) {
    const set = listeners.get(call) ?? new Set();
    listeners.set(call, set.add(listener));
    for (const delta of deltasOf(writing.get(call))) listener(delta);
    return () => {
      if (set.delete(listener) && set.size === 0) listeners.delete(call);
    };
  },
};

/** What has been written, or the last `limit` characters of each kind. */
export function deltasOf(written: Written | undefined, limit = Infinity): Delta[] {
  return (['reasoning', 'text'] as const).flatMap((type) => {
    const whole = written?.[type] ?? '';
    const offset = Math.max(0, whole.length - limit);
    return whole === '' ? [] : { type, offset, text: whole.slice(offset) };
  });
}
