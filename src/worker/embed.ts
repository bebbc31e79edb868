import type { WorkerOptions } from '@temporalio/worker';
import { Registry } from '../agent/registry';
import { openBackend } from '../client/backend';
import { requiredOptions } from './launch';
import type { LaunchOptions } from './options';
import { serve } from './serve';
import { resolveWorkerSettings } from './settings';

export interface WorkerParts {
  /** Spread these into `Worker.create`, and merge `activities` and `sinks` with your own. */
  options: Required<Pick<WorkerOptions, 'activities' | 'sinks' | 'dataConverter' | 'namespace'>> &
    Pick<
      WorkerOptions,
      | 'shutdownGraceTime'
      | 'maxHeartbeatThrottleInterval'
      | 'stickyQueueScheduleToStartTimeout'
      | 'workerDeploymentOptions'
    >;
  /** Call it once your worker has stopped. */
  close(): Promise<void>;
}

export async function createWorkerParts(options: LaunchOptions): Promise<WorkerParts> {
  const registry = new Registry(options?.definitions);
  const settings = await resolveWorkerSettings(options);
  const backend = await openBackend({ ...options, onWarning: settings.onWarning });
  try {
    const serving = await serve(backend, registry, options, settings);
    return {
      options: requiredOptions(backend, serving, settings),
      close: () => serving.close().then(() => backend.close()),
    };
  } catch (error) {
    await backend.close();
    throw error;
  }
}
