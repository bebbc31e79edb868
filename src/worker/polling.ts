import type { WorkerOptions } from '@temporalio/worker';
import type { Backend } from '../client/backend';

export interface Polling {
  options: Pick<WorkerOptions, 'maxConcurrentActivityTaskPolls'>;
  /** A graceful stop drops no task, so `once` calls need no claim. */
  lossless: boolean;
}

export function isLoopback(address: string): boolean {
  return /^(127\.|localhost\b|\[::1])/.test(address);
}

/**
 * A worker that stops can drop a task that Temporal has just handed to it: it hangs up on its polls or, where the server
 * ends them itself, leaves as soon as one comes back empty. With such a server and a single poll, nothing is dropped.
 * A single poll fetches one task for each round trip, so it is the default only on loopback.
 */
export async function pollingFor(backend: Backend, given: Partial<WorkerOptions> = {}): Promise<Polling> {
  const { address, namespace } = backend.settings;
  // Temporal's worker checks the namespace too, but its error names neither the setting nor the fix.
  const { namespaceInfo } = await backend.call(() => backend.client.workflowService.describeNamespace({ namespace }), {
    subject: `namespace "${namespace}"`,
  });
  const single = (given.maxConcurrentActivityTaskPolls ?? (isLoopback(address) ? 1 : undefined)) === 1;
  return namespaceInfo?.capabilities?.workerPollCompleteOnShutdown && single && !given.activityTaskPollerBehavior
    ? { options: { maxConcurrentActivityTaskPolls: 1 }, lossless: true }
    : { options: {}, lossless: false };
}
