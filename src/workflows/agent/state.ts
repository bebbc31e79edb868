import type { DefinitionId } from '../../agent/definition';
import type { Stored } from '../../agent/entries';
import type { Failure } from '../../agent/errors';
import type { CallSummary } from '../../agent/operations';
import type { AgentPlan } from '../../agent/plan';
import type { Override } from '../../agent/protocol';
import type { Verdict } from '../../agent/result';
import type { Tries } from '../state';

/** What the loop does next. */
export type Step =
  | { type: 'ask'; tries: Tries; compactions?: number }
  | { type: 'compact'; tries: Tries; compactions: number; window?: number }
  | ToolsStep
  | { type: 'hand_off'; to: DefinitionId; override?: Override }
  | { type: 'review'; reply: number; op: number }
  | { type: 'judge'; tries: Tries; structured?: Stored }
  | { type: 'done'; structured?: Stored };

export interface ToolsStep {
  type: 'tools';
  reply: number;
  calls: CallState[];
  /** Ends the run once the calls are over. No further call starts. */
  closing: { stopped?: Failure };
  /** The same, and calls in flight are aborted too. */
  stopped?: Failure;
}

export interface CallState extends CallSummary {
  id: string;
  tries: Tries;
  checked?: true;
  /** The item in `pending()`, while the call waits there. */
  pendingId?: string;
  approved?: true;
  admitted?: true;
  startedAt?: number;
  childId?: string;
  /** Entries: changed arguments, the child's input, and the child's result before the guardrails. */
  input?: number;
  childInput?: number;
  unscreened?: number;
  /** A digest of the result, once the call has one. */
  outcome?: string;
}

export interface AgentState {
  /** Of the agent that has the conversation, which a handoff changes. */
  plan: AgentPlan;
  planEntry: number;
  /** The run's own agent sets the terms for the answer, whoever gives it. */
  terms: Pick<AgentPlan, 'review' | 'withhold' | 'onInvalidOutput'>;
  goal?: AgentPlan['goal'];
  step: Step;
  /** Entries: the user's request, the latest summary, and the reply whose text is the run's. */
  task: number;
  summary?: number;
  answer?: number;
  turn: number;
  iterations: number;
  repairs: number;
  /** The cascade's current model. */
  tier: number;
  modelName?: string;
  toolCallsMade: number;
  verdicts: Verdict[];
  /** Digests of recent calls with their results, and the turns in a row that brought no new one. */
  seen: string[];
  staleTurns: number;
}

export function agentState(plan: AgentPlan, planEntry: number, task: number): AgentState {
  const { review, withhold, onInvalidOutput, goal } = plan;
  return {
    plan,
    planEntry,
    terms: { review, withhold, onInvalidOutput },
    goal,
    step: ask(),
    task,
    turn: 0,
    iterations: 0,
    repairs: 0,
    tier: 0,
    toolCallsMade: 0,
    verdicts: [],
    seen: [],
    staleTurns: 0,
  };
}

export function ask(): Step {
  return { type: 'ask', tries: {} };
}
