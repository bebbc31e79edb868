import { messageOf, PerdureError } from '../agent/errors';
import type { Cipher } from '../store/encryption';
import type { Channel, Delta } from './channel';

const BACKLOG_SECONDS = 600;

export interface RedisChannel extends Channel {
  close(): void;
}

/** Text goes out by publish, and into a list for readers who join late. An outage of Redis only delays text. */
export async function openRedis(
  url: string,
  cipher: Cipher | undefined,
  warn: (message: string) => void,
): Promise<RedisChannel> {
  const { createClient } = await import('redis').catch(() => {
    throw new PerdureError(
      'invalid_config',
      'PERDURE_REDIS_URL is set, but the "redis" package is not installed. Run: npm install redis',
    );
  });
  const commands = createClient({ url, disableOfflineQueue: true, commandsQueueMaxLength: 10_000 });
  const subscriptions = commands.duplicate();
  const ignore = (): void => undefined;
  let down = false;
  await Promise.all(
    [commands, subscriptions].map((client) => {
      client.on('ready', () => (down = false));
      return new Promise<unknown>((settle) => {
        client.on('error', (error: unknown) => {
          if (!down)
            warn(`Redis cannot be reached (${messageOf(error)}). Until it can, text arrives only in whole messages.`);
          down = true;
          settle(undefined);
        });
        client.connect().then(settle, settle);
      });
    }),
  );

  const encode = (deltas: Delta[]): string => {
    const json = JSON.stringify(deltas);
    return cipher ? Buffer.from(cipher.seal(Buffer.from(json))).toString('base64') : json;
  };
  const decode = (message: string): Delta[] => {
    try {
      return JSON.parse(
        cipher ? Buffer.from(cipher.open(Buffer.from(message, 'base64'))).toString() : message,
      ) as Delta[];
    } catch {
      return [];
    }
  };
  const keyOf = (call: string): string => `perdure:1:text:${call}`;

  const batches = new Map<string, Delta[]>();
  const flush = (): void => {
    for (const [key, deltas] of batches) {
      const message = encode(deltas);
      commands
        .multi()
        .rPush(key, message)
        .expire(key, BACKLOG_SECONDS)
        .publish(key, message)
        .execAsPipeline()
        .catch(ignore);
    }
    batches.clear();
  };

  return {
    publish(call, delta) {
      if (batches.size === 0) setImmediate(flush);
      const batch = batches.get(keyOf(call)) ?? [];
      const last = batch.at(-1);
      if (last?.type === delta.type) last.text += delta.text;
      else batches.set(keyOf(call), [...batch, { ...delta }]);
    },

    subscribe(call, listener) {
      const key = keyOf(call);
      let early: string[] | undefined = [];
      const deliver = (message: string): void => (early ? void early.push(message) : decode(message).forEach(listener));
      const subscribed = subscriptions.subscribe(key, deliver).catch(ignore);
      void subscribed
        .then(() => commands.lRange(key, 0, -1))
        .catch(() => [])
        .then((backlog) => {
          const messages = [...backlog, ...early!];
          early = undefined;
          messages.forEach(deliver);
        });
      return () => void subscribed.then(() => subscriptions.unsubscribe(key, deliver)).catch(ignore);
    },

    close() {
      for (const client of [commands, subscriptions]) if (client.isOpen) client.destroy();
    },
  };
}
