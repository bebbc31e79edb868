import fc from 'fast-check';

const sometimes = <const T>(...values: T[]) =>
  fc.oneof(fc.constant(undefined), fc.constantFrom(...values)) as fc.Arbitrary<T | undefined>;

/** What a worker is launched with, which all the cases of a batch share. */
export const settings = fc.record({
  store: fc.boolean(),
  encrypted: fc.boolean(),
  historyEvents: fc.constantFrom(undefined, 12, 25, 60),
});

const flow = fc.record({
  before: fc.array(fc.constantFrom('step', 'parallel', 'map', 'loop', 'attempt', 'child'), { maxLength: 3 }),
  agentIn: fc.constantFrom('line', 'parallel', 'map', 'child'),
  failsAtTheEnd: fc.boolean(),
});

/** Values that fail a run are listed less often, so that most runs reach their later features. */
export const features = fc.record({
  host: fc.oneof(fc.constant('run' as const), fc.constant('thread' as const), flow),
  provider: fc.constantFrom('anthropic', 'openai', 'groq'),
  reconnectEvery: sometimes(2, 5, 11),
  cascade: sometimes('refusal', 'cut-off', 'bad request', 'not accepted'),
  structured: sometimes('valid', 'repaired', 'repaired', 'repaired', 'never valid'),
  goal: sometimes('met', 'met later', 'met later', 'met later', 'never met'),
  approval: sometimes('approve', 'edit', 'reject'),
  subAgent: fc.boolean(),
  handoff: fc.boolean(),
  guardrails: fc.boolean(),
  budget: sometimes('ample', 'ample', 'ample', 'ample', 'few tokens', 'few calls'),
  large: fc.boolean(),
  /** One for each of the first model requests. */
  faults: fc.array(sometimes('unavailable', 'drop', 'overloaded-midstream'), { maxLength: 5 }),
  cancelAtEvent: fc.option(fc.nat(40), { nil: undefined, freq: 2 }),
});

type Generated<T> = T extends fc.Arbitrary<infer Value> ? Value : never;
export type Settings = Generated<typeof settings>;
export type Features = Generated<typeof features>;
export type FlowShape = Generated<typeof flow>;

/** The error code that the features lead to if no cancel comes first, or null for a success. */
export function impliedCode({ host, budget, structured, goal }: Features) {
  if (budget === 'few tokens' || budget === 'few calls') return 'budget_exceeded';
  if (structured === 'never valid') return 'invalid_output';
  if (typeof host === 'string') return null;
  if (goal === 'never met') return 'goal_unmet';
  return host.failsAtTheEnd ? 'step_failed' : null;
}
