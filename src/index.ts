import type { ClientOptions } from './client/backend';
import type { PruneOptions, PruneReport } from './client/prune';
import type { App } from './client/types';
import type { WorkerParts } from './worker/embed';
import type { LaunchOptions } from './worker/options';

// Temporal's packages load only when they are needed, so that a module of definitions is quick to import.

/** A client, and a worker for `definitions` in this process. With no `TEMPORAL_ADDRESS`, it uses the embedded server. */
export async function launch(options: LaunchOptions): Promise<App> {
  return (await (await import('./worker/launch')).launchWorker(options)).app;
}

/** The same client as `launch` gives, with no worker. */
export async function connect(options?: ClientOptions): Promise<App> {
  const [{ openBackend }, { createApp }] = await Promise.all([import('./client/backend'), import('./client/app')]);
  const backend = await openBackend(options);
  return createApp(backend, () => backend.close());
}

/** What a Temporal worker of your own needs to serve `definitions`. */
export async function workerParts(options: LaunchOptions): Promise<WorkerParts> {
  return (await import('./worker/embed')).createWorkerParts(options);
}

/** Removes the stored values that no retained run, thread or schedule needs. */
export async function prune(options?: PruneOptions): Promise<PruneReport> {
  return (await import('./client/prune')).prune(options);
}

export { agent } from './agent/agent';
export { isPerdureError, PerdureError } from './agent/errors';
export { mcp } from './agent/mcp';
export { tool } from './agent/tool';
export { workflow } from './agent/workflow';

export type { ProviderSettings } from './activities/providers';
export type { Agent, AgentOptions, Goal } from './agent/agent';
export type { Definition } from './agent/definition';
export type { Duration } from './agent/duration';
export type { CallContext, Effect, Recovery, RunContext } from './agent/effect';
export type { ErrorCode, Failure } from './agent/errors';
export type { NodeProgress, Pending, RunEvent } from './agent/events';
export type { Guardrail, Guardrails, Permission } from './agent/guardrails';
export type { Json, JsonObject } from './agent/json';
export type { McpServer } from './agent/mcp';
export type { AgentInput, ContentPart, Message } from './agent/messages';
export type { ModelFault, ModelReply, ModelRequest, Price, Provider, TokenUsage } from './agent/model';
export type { AgentResult, NodeRecord, RunResult, ToolCallRecord, Verdict, WorkflowResult } from './agent/result';
export type { Tool } from './agent/tool';
export type { Budget } from './agent/usage';
export type { Flow, RootScope, Settled, Workflow } from './agent/workflow-types';
export type { ForkOptions } from './client/fork';
export type { App, RunHandle, RunOptions, RunStatus, RunStream, RunSummary, Thread, ThreadEntry } from './client/types';
export type { ExportOptions } from './recording/export';
export type { Recording } from './recording/format';
export type { Redact } from './recording/redact';
export type { LifecycleEvent } from './worker/hooks';
export type { LogLevel, ModelLimit } from './worker/options';
export type { ClientOptions, LaunchOptions, PruneOptions, PruneReport, WorkerParts };
