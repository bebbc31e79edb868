import { writeFileSync } from 'node:fs';
import path from 'node:path';
import { bundleWorkflowCode, DefaultLogger } from '@temporalio/worker';

/** Bundles workflow code for the exact SDK version that the package pins, so that no worker has to. */
export async function bundleWorkflows(workflowsPath, target) {
  const { code } = await bundleWorkflowCode({
    workflowsPath,
    payloadConverterPath: path.join(path.dirname(workflowsPath), 'payload-converter.js'),
    // Evaluated once for all runs, which is why workflow modules keep no state of their own.
    preloadModules: [workflowsPath],
    logger: new DefaultLogger('WARN'),
    webpackConfigHook: (config) => ({
      ...config,
      context: path.dirname(import.meta.dirname),
      // Every worker parses the source map at start-up. One that maps lines of the compiled code is far smaller.
      devtool: 'inline-nosources-cheap-source-map',
      module: { ...config.module, rules: [] },
      output: { ...config.output, devtoolModuleFilenameTemplate: 'perdure/[resource-path]' },
    }),
  });
  writeFileSync(target, code);
}
