import { Worker } from '@temporalio/worker';
import { globalHandlers } from '@temporalio/worker/lib/workflow/vm-shared';

type Bundle = Parameters<(typeof Worker)['createWorkflowCreator']>[0];
type Options = Parameters<(typeof Worker)['createWorkflowCreator']>[1];
type Logger = Parameters<(typeof Worker)['createWorkflowCreator']>[2];
type Sandbox = Awaited<ReturnType<(typeof Worker)['createWorkflowCreator']>>;

const bundles = new Map<string, Promise<Bundle | undefined>>();
const sandboxes = new WeakMap<Bundle, Map<string, Promise<Sandbox>>>();

/**
 * A Temporal worker for tests and replays, where workers are many and short-lived. Its workflows run in this thread,
 * in a sandbox that is made once. It leaves out two safeguards against users' workflow code, of which there is none:
 * a watchdog thread for each call, and a stack trace for each promise. This rests on the exactly pinned SDK.
 */
export class LightWorker extends Worker {
  protected static override getOrCreateBundle(options: Options, logger: Logger): Promise<Bundle | undefined> {
    const { workflowBundle } = options;
    if (!workflowBundle || !('codePath' in workflowBundle)) return super.getOrCreateBundle(options, logger);
    const { codePath } = workflowBundle;
    if (!bundles.has(codePath)) bundles.set(codePath, super.getOrCreateBundle(options, logger));
    return bundles.get(codePath)!;
  }

  protected static override createWorkflowCreator(bundle: Bundle, options: Options, logger: Logger): Promise<Sandbox> {
    if (options.workflowsPath) return super.createWorkflowCreator(bundle, options, logger);
    const create = async (): Promise<Sandbox> => {
      const formatter: unknown = Reflect.get(Error, 'prepareStackTrace');
      const light = { ...options, debugMode: true, isolateExecutionTimeoutMs: undefined as never };
      const sandbox = await super.createWorkflowCreator(bundle, light, logger);
      globalHandlers.uninstall();
      Reflect.set(Error, 'prepareStackTrace', formatter);
      return { createWorkflow: (workflow) => sandbox.createWorkflow(workflow), destroy: async () => undefined };
    };
    // A sandbox knows the activities of the worker that it was made for.
    const key = [...options.activities.keys()].join();
    const made = sandboxes.get(bundle) ?? new Map<string, Promise<Sandbox>>();
    sandboxes.set(bundle, made);
    if (!made.has(key)) made.set(key, create());
    return made.get(key)!;
  }
}
