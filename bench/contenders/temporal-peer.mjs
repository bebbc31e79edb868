import { createHash } from 'node:crypto';
import { readFile, writeFile } from 'node:fs/promises';
import path from 'node:path';
import { Client, Connection } from '@temporalio/client';
import { ExternalStorage, StorageDriverClaim } from '@temporalio/common';
import proto from '@temporalio/proto';
import { NativeConnection, Worker } from '@temporalio/worker';
import { lookup } from '../harness/workload.mjs';

const { Payload } = proto.temporal.api.common.v1;

/** Perdure's own threshold. At Temporal's default of 256 KiB, these workloads would store next to nothing. */
const THRESHOLD_BYTES = 32 * 1024;

/** Temporal ships drivers for S3 and GCS only. Local files cost the peers less than either. */
function fileStorage(folder) {
  const put = async (payload) => {
    const bytes = Payload.encode(payload).finish();
    const key = createHash('sha256').update(bytes).digest('hex');
    await writeFile(path.join(folder, key), bytes, { flag: 'wx' }).catch((error) => {
      if (error.code !== 'EEXIST') throw error;
    });
    return new StorageDriverClaim({ key });
  };
  const get = async ({ claimData }) => Payload.decode(await readFile(path.join(folder, claimData.key)));
  const driver = {
    name: 'files',
    type: 'files',
    store: (_context, payloads) => Promise.all(payloads.map(put)),
    retrieve: (_context, claims) => Promise.all(claims.map(get)),
  };
  return new ExternalStorage({ drivers: [driver], payloadSizeThreshold: THRESHOLD_BYTES });
}

/** A worker and a client with Temporal's defaults, for the workflows in the named file. */
export async function startPeer(options, file, { worker: workerOptions, client: clientOptions }) {
  const { address, namespace, store, external, local } = options;
  const shared = { namespace, dataConverter: external ? { externalStorage: fileStorage(store) } : undefined };
  const taskQueue = options.module;
  const worker = await Worker.create({
    ...shared,
    connection: await NativeConnection.connect({ address }),
    taskQueue,
    workflowsPath: path.join(import.meta.dirname, file),
    activities: { lookup },
    ...workerOptions,
  });
  const stopped = worker.run();
  const client = new Client({ ...shared, connection: await Connection.connect({ address }), ...clientOptions });
  return {
    run: (prompt, workflowId) =>
      client.workflow.execute('researcher', { taskQueue, workflowId, args: [prompt, local] }),
    async close() {
      worker.shutdown();
      await stopped;
    },
  };
}
