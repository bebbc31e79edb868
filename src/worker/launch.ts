import { NativeConnection, type Worker, type WorkerOptions } from '@temporalio/worker';
import { within } from '../activities/context';
import { messageOf } from '../agent/errors';
import { Registry } from '../agent/registry';
import { createApp } from '../client/app';
import { type Backend, openBackend } from '../client/backend';
import type { App } from '../client/types';
import type { WorkerParts } from './embed';
import { LightWorker, PREBUILT_BUNDLE } from './light-worker';
import type { Instruments, LaunchOptions } from './options';
import { isLoopback, pollingFor } from './polling';
import { closeOnSignal, exiting, installRuntime } from './runtime';
import { serve, type Serving } from './serve';
import { resolveWorkerSettings, type WorkerSettings } from './settings';

const CONNECT_TIMEOUT_MS = 8000;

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
  const settings = await resolveWorkerSettings(options, instruments?.env);
  if (instruments?.passing) settings.metrics = undefined;
  installRuntime(settings.log);
  const backend = await openBackend({ ...options, onWarning: settings.onWarning }, dial, instruments?.env);
  let serving: Serving | undefined;
  let worker: Worker;
  try {
    const polling = await pollingFor(backend, options.worker);
    if (settings.deployment) await warnOfFirstDeployment(backend, settings.deployment);
    serving = await serve(backend, registry, options, settings, instruments, polling.lossless);
    worker = await LightWorker.create({
      ...requiredOptions(backend, serving, settings),
      ...workerOptions(backend, options),
      ...polling.options,
      ...options.worker,
      activities: { ...serving.activities, ...options.worker?.activities },
      sinks: { ...serving.sinks, ...options.worker?.sinks },
    });
  } catch (error) {
    await serving?.close();
    await backend.close();
    throw error;
  }

  const stopped = worker.run();
  stopped.catch((error: unknown) => {
    backend.hasWorker = false;
    serving.drain('failed');
    backend.warn(`The worker has stopped: ${messageOf(error)}`);
  });
  // A versioned worker must not take the runs that its own client starts: they belong to the current build.
  Object.assign(backend, { hasWorker: !settings.deployment, exiting });
  const { address, namespace, taskQueue } = backend.settings;
  settings.log?.info(
    { address, namespace, taskQueue, ...(settings.deployment && { deployment: settings.deployment }) },
    'worker started',
  );
  let closing: Promise<void> | undefined;
  const shutDown = async (): Promise<void> => {
    backend.hasWorker = false;
    if (worker.getState() === 'RUNNING') worker.shutdown();
    serving.drain('stopping');
    await stopped.catch(() => undefined);
    await serving.close();
    await backend.close();
    release();
    settings.log?.info('worker stopped');
  };
  const close = (): Promise<void> => (closing ??= shutDown());
  const release = closeOnSignal(close);
  return { app: createApp(backend, close), backend, registry, worker, stopped };
}

/** Temporal's own attempt has no deadline, and waits for good on a port that accepts and says nothing. */
async function dial({ address, tls, apiKey }: Backend['settings']): Promise<NativeConnection> {
  // Compression costs both ends more than it saves when they share a machine.
  const grpcCompression = isLoopback(address) ? { codec: 'none' as const } : undefined;
  const connecting = NativeConnection.connect({ address, tls, apiKey, grpcCompression });
  const connection = await within(CONNECT_TIMEOUT_MS, connecting);
  if (connection) return connection;
  connecting.then((late) => late.close()).catch(() => undefined);
  throw new Error(`No answer came in ${CONNECT_TIMEOUT_MS / 1000} seconds.`);
}

/** Until a deployment has a current build, Temporal gives its workers no runs, and says nothing. */
async function warnOfFirstDeployment(
  { client, settings, warn }: Backend,
  { name, buildId }: NonNullable<LaunchOptions['deployment']>,
): Promise<void> {
  const described = await client.workflowService
    .describeWorkerDeployment({ namespace: settings.namespace, deploymentName: name })
    .catch(() => undefined);
  if (described?.workerDeploymentInfo?.routingConfig?.currentDeploymentVersion) return;
  warn(
    `The deployment "${name}" has no current build, so this worker gets no runs yet. Make it current with: ` +
      `temporal worker deployment set-current-version --deployment-name ${name} --build-id ${buildId}`,
  );
}

/** The options that Perdure's guarantees and settings rest on, for any worker that serves it. */
export function requiredOptions(
  { settings, dataConverter }: Backend,
  { activities, sinks }: Serving,
  { shutdownGraceMs, deployment }: WorkerSettings,
): WorkerParts['options'] {
  return {
    namespace: settings.namespace,
    dataConverter,
    activities,
    sinks,
    shutdownGraceTime: shutdownGraceMs,
    // Perdure paces its own heartbeats.
    maxHeartbeatThrottleInterval: 50,
    stickyQueueScheduleToStartTimeout: 3000,
    workerDeploymentOptions: deployment && {
      version: { deploymentName: deployment.name, buildId: deployment.buildId },
      useWorkerVersioning: true,
      defaultVersioningBehavior: deployment.behavior === 'auto-upgrade' ? 'AUTO_UPGRADE' : 'PINNED',
    },
  };
}

function workerOptions({ client, settings }: Backend, { worker }: LaunchOptions): WorkerOptions {
  return {
    connection: client.connection as NativeConnection,
    taskQueue: settings.taskQueue,
    workflowBundle: worker?.workflowsPath ? undefined : PREBUILT_BUNDLE,
    // Model calls mostly wait, so slots are cheap.
    maxConcurrentActivityTaskExecutions: 2000,
    maxConcurrentLocalActivityExecutions: 2000,
    maxConcurrentWorkflowTaskExecutions: 100,
    maxEagerActivityReservationsPerWorkflowTask: 100,
    maxCachedWorkflows: 1200,
  };
}
