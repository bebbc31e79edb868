import type { Context } from '@temporalio/activity';
import { Blocked } from '../activities/context';
import { messageOf } from '../agent/errors';
import { TIMING } from '../agent/limits';
import type { ModelCallContext } from '../agent/model';
import { callKey, type Channel, type Delta } from '../live/channel';
import { deltasOf, memory, type Written } from '../live/memory';

const TICK_MS = 100;
/** A worker's budget for heartbeats that carry text: 200 a second. Those that show it is alive come on top. */
const TEXT_BEATS_PER_TICK = 20;
const TEXT_WINDOW = 32_000;
/** Every heartbeat has details, since a timeout without any means that the call has not begun. */
const NO_TEXT: Delta[] = [];

interface Flight {
  context: Context;
  runId: string;
  abort: () => void;
  beatAt: number;
  written?: Written;
  watched?: boolean;
  /** There is text that no heartbeat has carried. */
  fresh?: boolean;
}

export interface Boarded {
  /** Makes the operation's text available to readers. */
  stream(watched: boolean): ModelCallContext['onDelta'];
  /** Sends a heartbeat, and waits until Temporal has stored it. */
  claim: () => Promise<void>;
  land(): void;
}

/** The regular activities at work on one worker: their heartbeats, their text, and a quick way to abort them. */
export class InFlight {
  readonly #flights = new Map<string, Flight>();
  #ticker?: NodeJS.Timeout;

  constructor(private readonly redis?: Channel) {}

  board(context: Context, runId: string, op: number, abort: () => void): Boarded {
    const key = callKey(runId, op);
    const flight: Flight = { context, runId, abort, beatAt: performance.now() };
    this.#flights.set(key, flight);
    this.#ticker ??= setInterval(() => this.#tick(), TICK_MS);
    return {
      stream: (watched) => {
        const written = memory.open(key);
        Object.assign(flight, { written, watched: watched || flight.watched });
        return (type, text) => {
          const delta = { type, offset: written[type].length, text };
          written[type] += text;
          flight.fresh = true;
          memory.publish(key, delta);
          this.redis?.publish(key, delta);
        };
      },
      claim: () =>
        context.client.activity.heartbeat(context.info.taskToken, NO_TEXT).catch((error: unknown) => {
          throw new Blocked(`Temporal did not let the call begin: ${messageOf(error)}`);
        }),
      land: () => {
        if (flight.written) memory.close(key);
        this.#flights.delete(key);
        if (this.#flights.size > 0) return;
        clearInterval(this.#ticker);
        this.#ticker = undefined;
      },
    };
  }

  abort(runId: string, op: number): void {
    this.#flights.get(callKey(runId, op))?.abort();
  }

  watch(runId: string): void {
    for (const flight of this.#flights.values()) if (flight.runId === runId) flight.watched = true;
  }

  #tick(): void {
    const now = performance.now();
    const flights = [...this.#flights.values()];
    const withText = flights.filter(({ fresh, watched }) => fresh && watched).sort((a, b) => a.beatAt - b.beatAt);
    const due = flights.filter(({ beatAt }) => now - beatAt >= TIMING.heartbeatMs - TICK_MS);
    for (const flight of new Set([...due, ...withText.slice(0, TEXT_BEATS_PER_TICK)])) {
      flight.beatAt = now;
      if (flight.watched) flight.fresh = false;
      flight.context.heartbeat(flight.watched ? deltasOf(flight.written, TEXT_WINDOW) : NO_TEXT);
    }
  }
}
