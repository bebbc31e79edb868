import { Worker } from '@temporalio/worker';
import { globalHandlers } from '@temporalio/worker/lib/workflow/vm-shared';

type Bundle = Parameters<(typeof Worker)['createWorkflowCreator']>[0];
type Options = Parameters<(typeof Worker)['createWorkflowCreator']>[1];
type Logger = Parameters<(typeof Worker)['createWorkflowCreator']>[2];
type Sandbox = Awaited<ReturnType<(typeof Worker)['createWorkflowCreator']>>;

export const PREBUILT_BUNDLE = { codePath: require.resolve('#workflow-bundle') };

let prebuilt: Promise<Bundle | undefined> | undefined;
const sandboxes = new Map<string, Promise<Sandbox>>();

/**
 * A Temporal worker for the prebuilt bundle. Its workflows run in this thread, in a sandbox that is made once. It
 * leaves out two safeguards against users' workflow code, of which there is none: a watchdog thread for each call into
 * the sandbox, and a stack trace for each promise. This rests on the exactly pinned SDK. With workflows of the user's
 * own, it is an ordinary worker.
 */
export class LightWorker extends Worker {
  protected static override getOrCreateBundle(options: Options, logger: Logger): Promise<Bundle | undefined> {
    if (!isPrebuilt(options)) return super.getOrCreateBundle(options, logger);
    return (prebuilt ??= super.getOrCreateBundle(options, logger));
  }

  protected static override createWorkflowCreator(bundle: Bundle, options: Options, logger: Logger): Promise<Sandbox> {
    if (!isPrebuilt(options)) return super.createWorkflowCreator(bundle, options, logger);
    const create = async (): Promise<Sandbox> => {
      const formatter: unknown = Reflect.get(Error, 'prepareStackTrace');
      const light = { ...options, debugMode: true, isolateExecutionTimeoutMs: undefined as never };
      const sandbox = await super.createWorkflowCreator(bundle, light, logger);
      for (const listener of process.listeners('unhandledRejection'))
        if (/UnhandledRejectionError/.test(String(listener))) confine(listener);
      globalHandlers.uninstall();
      Reflect.set(Error, 'prepareStackTrace', formatter);
      return { createWorkflow: (workflow) => sandbox.createWorkflow(workflow), destroy: async () => undefined };
    };
    // A sandbox knows the activities of the worker that it was made for.
    const key = [...options.activities.keys()].join();
    if (!sandboxes.has(key)) sandboxes.set(key, create());
    return sandboxes.get(key)!;
  }
}

function isPrebuilt({ workflowBundle }: Options): boolean {
  return workflowBundle === PREBUILT_BUNDLE;
}

/** The SDK takes every unhandled rejection for a workflow's. The program's own must go the way they did before. */
function confine(listener: NodeJS.UnhandledRejectionListener): void {
  process.off('unhandledRejection', listener);
  process.on('unhandledRejection', (reason, promise) => {
    if (!(promise instanceof Promise)) listener(reason, promise);
    else if (process.listenerCount('unhandledRejection') === 1) throw reason;
  });
}
