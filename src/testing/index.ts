import { replayer } from '../recording/replayer';
import { matchers } from './matchers';

// `perdure/testing`. The functions work under any runner.

interface Runner {
  expect?: { extend?(added: object): void; getState?(): { currentTestName?: string } };
  afterAll?(hook: () => Promise<void>): void;
}

const runner = globalThis as Runner;
runner.expect?.extend?.(matchers);
// An idle replay worker stops by itself a moment later, which jest would report as an open handle.
if (!runner.expect?.getState?.().currentTestName) runner.afterAll?.(() => replayer.close());

export { checkDeploy, type DeployProblem, type DeployReport } from '../client/check';
export type { Recording, RecordingSource } from '../recording/format';
export type { Redact } from '../recording/redact';
export type { CrashPoint } from './crashes';
export { type Difference, type DifferenceKind, formatDifferences } from './differences';
export { matchers, type PerdureMatchers } from './matchers';
export { replay, type ReplayOptions, type ReplayReport } from './replay';
export {
  type ScriptedCall,
  type ScriptedFault,
  type ScriptedModel,
  scriptedModel,
  type ScriptedReply,
  type ScriptStep,
} from './scripted-model';
export { type TestApp, testApp, type TestAppOptions } from './test-app';
