import { NativeConnection, Worker, type WorkerOptions } from '@temporalio/worker';
import { milliseconds } from '../agent/duration';
import { messageOf } from '../agent/errors';
import { Registry } from '../agent/registry';
import { createApp } from '../client/app';
import { type Backend, openBackend } from '../client/backend';
import type { App } from '../client/types';
import type { Instruments, LaunchOptions } from './options';
import { closeOnSignal, exiting, installRuntime } from './runtime';
import { serve, type Serving } from './serve';

export interface Launched {
  app: App;
  backend: Backend;
  registry: Registry;
  worker: Worker;
  /** Settles when the worker has stopped, and rejects if it failed. */
  stopped: Promise<void>;
}

/** A client and a worker on one connection, which lets a run start without waiting for a poll. */
export async function launchWorker(options: LaunchOptions, instruments?: Instruments): Promise<Launched> {
  const registry = new Registry(options?.definitions);
  const shutdownGraceTime = milliseconds(options.shutdownGrace ?? '10m', 'shutdownGrace', 'invalid_config');
  installRuntime();
  const backend = await openBackend(
    options,
    ({ address, tls, apiKey }) => NativeConnection.connect({ address, tls, apiKey }),
    instruments?.env,
  );
  let serving: Serving;
  let worker: Worker;
  try {
    serving = await serve(backend, registry, options, instruments);
    worker = await Worker.create({
      ...workerOptions(backend, serving, options),
      shutdownGraceTime,
      ...options.worker,
      activities: { ...serving.activities, ...options.worker?.activities },
      sinks: { ...serving.sinks, ...options.worker?.sinks },
    });
  } catch (error) {
    await backend.close();
    throw error;
  }

  const stopped = worker.run();
  stopped.catch((error: unknown) => {
    backend.hasWorker = false;
    backend.warn(`The worker has stopped: ${messageOf(error)}`);
  });
  Object.assign(backend, { hasWorker: true, exiting });
  let closing: Promise<void> | undefined;
  const shutDown = async (): Promise<void> => {
    backend.hasWorker = false;
    if (worker.getState() === 'RUNNING') worker.shutdown();
    await stopped.catch(() => undefined);
    await serving.close();
    await backend.close();
    release();
  };
  const close = (): Promise<void> => (closing ??= shutDown());
  const release = closeOnSignal(close);
  return { app: createApp(backend, close), backend, registry, worker, stopped };
}

/** The settings that Perdure's guarantees rest on, for any worker that serves it. */
export const REQUIRED_OPTIONS = {
  // Perdure paces its own heartbeats.
  maxHeartbeatThrottleInterval: 50,
  stickyQueueScheduleToStartTimeout: 3000,
} satisfies Partial<WorkerOptions>;

function workerOptions(
  { client, settings, dataConverter }: Backend,
  serving: Serving,
  { deployment, worker }: LaunchOptions,
): WorkerOptions {
  return {
    ...REQUIRED_OPTIONS,
    connection: client.connection as NativeConnection,
    namespace: settings.namespace,
    taskQueue: settings.taskQueue,
    dataConverter,
    workflowBundle: worker?.workflowsPath ? undefined : { codePath: require.resolve('#workflow-bundle') },
    sinks: serving.sinks,
    // Model calls mostly wait, so slots are cheap.
    maxConcurrentActivityTaskExecutions: 2000,
    maxConcurrentLocalActivityExecutions: 2000,
    maxConcurrentWorkflowTaskExecutions: 100,
    maxEagerActivityReservationsPerWorkflowTask: 100,
    maxCachedWorkflows: 1200,
    workerDeploymentOptions: deployment && {
      version: { deploymentName: deployment.name, buildId: deployment.buildId },
      useWorkerVersioning: true,
      defaultVersioningBehavior: deployment.behavior === 'auto-upgrade' ? 'AUTO_UPGRADE' : 'PINNED',
    },
  };
}
