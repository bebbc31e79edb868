/** How soon every part of the server sees a change to a namespace. */
export const NAMESPACE_REFRESH_MS = 200;

const UNLIMITED = 1_000_000;

/** The server's defaults protect a cluster that many tenants share. These suit one user on one machine. */
export const DYNAMIC_CONFIG: Record<string, string | number | boolean> = {
  // Hands an activity straight to the worker that scheduled it.
  'system.enableActivityEagerExecution': true,
  // The default puts up to 50 ms before every task.
  'history.transferProcessorMaxPollRPS': 10_000,
  // Lets a worker stop without dropping a task that is on its way to it.
  'frontend.enableCancelWorkerPollsOnShutdown': true,
  // The default makes every timer last at least a second. Lifting the limit on timer polls too would fire short
  // timers about 200 ms sooner still, but slows all runs, since every activity sets timers.
  'history.timerProcessorMaxTimeShift': '20ms',
  // The default holds back a run that continues as new within a second of starting.
  'history.workflowIdReuseMinimalInterval': '0s',
  // With several partitions, a task and an idle poller can wait in different ones.
  'matching.numTaskqueueReadPartitions': 1,
  'matching.numTaskqueueWritePartitions': 1,

  'frontend.rps': UNLIMITED,
  'frontend.namespaceRPS': UNLIMITED,
  'frontend.namespaceRPS.visibility': UNLIMITED,
  // Open long polls, of which every awaited result is one.
  'frontend.namespaceCount': UNLIMITED,
  'frontend.persistenceMaxQPS': UNLIMITED,
  'history.rps': UNLIMITED,
  'history.persistenceMaxQPS': UNLIMITED,
  'matching.rps': UNLIMITED,
  'matching.persistenceMaxQPS': UNLIMITED,

  // A server that lives for seconds must still clear its finished tasks, or each start would go through them again.
  'history.transferProcessorUpdateAckInterval': '1s',
  'history.timerProcessorUpdateAckInterval': '1s',
  'history.visibilityProcessorUpdateAckInterval': '1s',

  'system.namespaceCacheRefreshInterval': `${NAMESPACE_REFRESH_MS}ms`,
  // Otherwise the server reports to Temporal's version service.
  'frontend.enableServerVersionCheck': false,
};
