import { setTimeout as sleep } from 'node:timers/promises';
import type { Payload } from '@temporalio/common';
import { type Duration, milliseconds } from '../agent/duration';
import { isPerdureError, messageOf, PerdureError } from '../agent/errors';
import { ownerOf, type Store } from '../store';
import { payloadCodec } from '../store/encryption';
import { type Backend, type ClientOptions, openBackend } from './backend';

export interface PruneOptions extends ClientOptions {
  /** Only count what would be removed. Default: false. */
  dryRun?: boolean;
  /** Values written within this time are kept. Under an hour is safe only while nothing is running. Default: 24 hours. */
  grace?: Duration;
}

export interface PruneReport {
  /** The store's URL. */
  store: string;
  dryRun: boolean;
  /** In a dry run, what would be removed. */
  removed: { values: number; bytes: number };
  kept: { values: number; bytes: number };
}

/** How long Temporal's listing gets to show a run that has just started. */
const LISTING_LAG_MS = 30_000;
const MOST_PASSES = 6;
const READERS = 8;
/** Any hash counts as a reference, wherever it stands. A mistake can then only keep too much. */
const HASH = /\b[\da-f]{64}\b/g;
const READABLE = /^(json\/(plain|protobuf)|binary\/(null|plain|protobuf))$/;

/** Removes the stored values that no retained run, thread or schedule of the namespace needs. */
export async function prune({ dryRun = false, grace = '24h', ...options }: PruneOptions = {}): Promise<PruneReport> {
  const graceMs = milliseconds(grace, 'grace', 'invalid_input');
  const backend = await openBackend(options);
  try {
    const { store } = backend.values;
    if (!store) throw new PerdureError('invalid_config', 'There is no store to prune. Set PERDURE_STORE.');
    const cutoff = Date.now() - graceMs;
    const { sizes, unneeded } = await mark(backend, store, cutoff, graceMs).catch((cause: unknown) => {
      const code = isPerdureError(cause) ? cause.code : 'store';
      throw new PerdureError(code, `Nothing was removed. ${messageOf(cause)}`, { cause });
    });

    const report = { store: store.url, dryRun, removed: { values: 0, bytes: 0 }, kept: { values: 0, bytes: 0 } };
    await inParallel([...sizes], async ([hash, bytes]) => {
      // A run may have written the same bytes again since they were listed.
      const remove = unneeded.has(hash) && Number(await store.writtenAt(hash)) <= cutoff;
      if (remove && !dryRun) await store.delete(hash);
      const tally = remove ? report.removed : report.kept;
      tally.values++;
      tally.bytes += bytes;
    });
    return report;
  } finally {
    await backend.close();
  }
}

async function mark(
  backend: Backend,
  store: Store,
  cutoff: number,
  graceMs: number,
): Promise<{ sizes: Map<string, number>; unneeded: Set<string> }> {
  await requireSoleOwner(backend, store);
  const sizes = new Map<string, number>();
  const unneeded = new Set<string>();
  const unread: string[] = [];
  const keep = (text: string): void => {
    for (const [hash] of text.matchAll(HASH)) if (unneeded.delete(hash)) unread.push(hash);
  };
  // What is too young to remove may not have reached any history yet, and neither may the values that it refers to.
  const survey = async (): Promise<void> => {
    for await (const { hash, bytes, writtenAt } of store.list()) {
      if (writtenAt.getTime() > cutoff) {
        if (!sizes.has(hash) || unneeded.delete(hash)) unread.push(hash);
      } else if (!sizes.has(hash)) unneeded.add(hash);
      sizes.set(hash, bytes);
    }
  };

  // A new run can take old values only from a run or a schedule that was there when it began. If that one goes before
  // it is read, a later pass finds the new run. So the last pass is one in which nothing went missing.
  const closed = new Set<string>();
  await survey();
  for (let pass = 1; unneeded.size > 0; pass++) {
    const whole = await readNamespace(backend, closed, keep);
    if (pass > 1) await survey();
    for (let hash; unneeded.size > 0 && (hash = unread.pop());) keep(await backend.values.read(hash));
    if ((whole && pass > 1) || unneeded.size === 0) break;
    if (pass === MOST_PASSES)
      throw new PerdureError('conflict', 'Runs kept being deleted while they were read. Try again later.');
    await sleep(Math.min(LISTING_LAG_MS, graceMs));
  }
  return { sizes, unneeded };
}

async function requireSoleOwner(backend: Backend, store: Store): Promise<void> {
  const { namespace, address } = backend.settings;
  const own = await backend.call(() => ownerOf(backend.client), { subject: `namespace "${namespace}"` });
  const others = (await store.owners()).filter((owner) => owner !== own);
  if (others.length === 0) return;
  throw new PerdureError(
    'conflict',
    `The store at ${store.url} has values from another namespace than "${namespace}" at ${address}, whose runs cannot ` +
      `be seen from here. Check TEMPORAL_ADDRESS and TEMPORAL_NAMESPACE. If it is gone for good, delete its marker ` +
      `from the store: ${others.join(', ')}`,
  );
}

/** Gives `keep` the text of every payload. `closed` has what cannot change, and is not read again. False if something went missing. */
async function readNamespace(backend: Backend, closed: Set<string>, keep: (text: string) => void): Promise<boolean> {
  const { client, settings, cipher } = backend;
  const { namespace } = settings;
  const service = client.workflowService;
  const codec = payloadCodec(cipher);
  let whole = true;
  const read = async (subject: string, pages: AsyncIterable<unknown> | Promise<unknown>[]): Promise<void> => {
    try {
      for await (const page of pages) {
        for (const { metadata, data } of await codec.decode([...payloadsIn(page)])) {
          const encoding = Buffer.from(metadata?.encoding ?? []).toString();
          if (!READABLE.test(encoding))
            throw new PerdureError('invalid_config', `It has a payload in the encoding ${JSON.stringify(encoding)}.`);
          keep(Buffer.from(data ?? []).toString());
        }
      }
    } catch (cause) {
      const code = isPerdureError(cause) ? cause.code : 'store';
      if (code === 'not_found') whole = false;
      else throw new PerdureError(code, `The ${subject} cannot be read. ${messageOf(cause)}`, { cause });
    }
  };
  async function* paged<Page extends { nextPageToken: Uint8Array }>(
    request: (nextPageToken?: Uint8Array) => Promise<Page>,
  ): AsyncGenerator<Page> {
    for (let token: Uint8Array | undefined; token?.length !== 0;) {
      const page: Page = await backend.call(() => request(token), { patient: true });
      yield page;
      token = page.nextPageToken ?? new Uint8Array();
    }
  }

  for await (const { schedules } of paged((nextPageToken) => service.listSchedules({ namespace, nextPageToken }))) {
    await inParallel(schedules, async ({ scheduleId }) => {
      const described = backend.call(() => service.describeSchedule({ namespace, scheduleId }), { patient: true });
      await read(`schedule "${scheduleId}"`, [described]);
    });
  }
  const listing = paged((nextPageToken) => service.listWorkflowExecutions({ namespace, nextPageToken }));
  for await (const { executions } of listing) {
    await inParallel(executions, async ({ execution, closeTime }) => {
      if (closed.has(execution!.runId!)) return;
      if (closeTime) closed.add(execution!.runId!);
      const history = paged((nextPageToken) =>
        service.getWorkflowExecutionHistory({ namespace, execution, nextPageToken }),
      );
      await read(`run "${execution!.workflowId}"`, history);
    });
  }
  return whole;
}

/** The payloads anywhere in one of Temporal's messages. */
function* payloadsIn(message: unknown): Generator<Payload> {
  if (typeof message !== 'object' || message === null || ArrayBuffer.isView(message)) return;
  if (ArrayBuffer.isView((message as Payload).metadata?.encoding)) yield message as Payload;
  else for (const field of Object.values(message)) yield* payloadsIn(field);
}

async function inParallel<T>(items: T[], each: (item: T) => Promise<void>): Promise<void> {
  for (let start = 0; start < items.length; start += READERS)
    await Promise.all(items.slice(start, start + READERS).map(each));
}
