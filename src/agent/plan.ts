import type { DefinitionId } from './definition';
import type { Policy, RetryPolicy } from './effect';
import type { Json, JsonObject, JsonSchema } from './json';
import type { ToolSpec } from './model';
import type { Budget } from './usage';

// A plan is a definition as plain data. A run's first activity returns it, so history pins it across deploys.

export interface ToolPlan {
  policy: Policy;
  /** Of its schema and effect, to notice a change between an approval and the call. */
  fingerprint: string;
  permission?: 'deny' | 'ask';
  /** The call goes through a `check` first: it may need approval, meet a guardrail, or start a child. */
  check?: true;
  /** How long an approval may take. */
  waitMs?: number;
  polling?: true;
  child?: DefinitionId;
  handoff?: DefinitionId;
  mcp?: { server: string; tool: string };
}

export interface AgentPlan {
  kind: 'agent';
  models: string[];
  tools: Record<string, ToolPlan>;
  maxToolIterations: number;
  retry: { attempts?: number; forMs: number };
  /** An answer goes through a `review`: there is a schema, an `accept` or an output guardrail. */
  review?: true;
  /** No text is shown until an output guardrail has passed it. */
  withhold?: true;
  /** Tool results meet a guardrail. */
  screen?: true;
  onInvalidOutput: 'fail' | 'text';
  goal?: { judge: 'function' | 'model'; model?: string; maxContinuations: number };
}

/** The part of an agent's plan that only model calls need. It can be large, so it lives in the journal. */
export interface Prompt {
  instructions?: string;
  /** `instructions` came from a function that had to be waited for, which a replay therefore does not call. */
  retrieved?: true;
  tools: ToolSpec[];
  output?: JsonSchema;
  /** `output` came with the run, not from the definition. */
  outputPerRun?: true;
  temperature?: number;
  maxTokens?: number;
  contextWindow?: number;
  providerOptions?: Record<string, JsonObject>;
  goal?: { objective: string; criteria: readonly string[] };
}

export interface NodeBase {
  name: string;
  timeoutMs?: number;
  undo?: true;
}

export interface Waiting {
  waitMs?: number;
  fallback?: { value?: Json };
}

export type NodePlan = NodeBase &
  (
    | { type: 'step'; policy: Policy }
    | { type: 'tool'; tool: string; policy: Policy; waitMs?: number }
    | { type: 'agent' | 'workflow'; target: DefinitionId; retry: RetryPolicy }
    | { type: 'parallel' | 'branch'; flows: Record<string, NodePlan[]> }
    | { type: 'map'; concurrency: number; collect: boolean; as: string; flows: { body: NodePlan[] } }
    | { type: 'loop'; max: number; until: boolean; onMax: 'fail' | 'continue'; flows: { body: NodePlan[] } }
    | { type: 'sleep'; wake?: { ms: number } | { at: number } }
    | ({ type: 'waitFor'; event: string } & Waiting)
    | ({ type: 'human' } & Waiting)
    | { type: 'attempt'; bodyTimeoutMs?: number; flows: { body: NodePlan[]; fallback: NodePlan[] } }
    | { type: 'output' }
  );

export interface WorkflowPlan {
  kind: 'workflow';
  nodes: NodePlan[];
}

export type Plan = AgentPlan | WorkflowPlan;

/** What a run takes from its options, its definition and the worker that planned it. */
export interface RunSettings {
  budget?: Budget;
  timeoutMs?: number;
  store?: true;
  /** Payloads are encrypted. */
  encrypted?: true;
  /** The server has Perdure's search attributes. */
  searchable?: true;
  /** Workers drop no task when they stop, so `once` calls need no claim. */
  lossless?: true;
  /** Continue as new after about this many history events. */
  historyEvents?: number;
  /** In tests: time can be advanced by signal, and with `sleeps`, pauses take no time. */
  skip?: { sleeps: boolean };
}

/** A node's id is its path with no map indexes or loop rounds. */
export function nodeId(path: string): string {
  return path.replace(/\[\d+]/g, '');
}
