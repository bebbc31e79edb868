import { type Agent, workflow } from 'perdure';
import type { FlowShape } from './features';

/** An effect. One of a lower `rank` always ends before one of a higher rank begins. */
export interface Deed {
  label: string;
  rank: number;
}

export interface Deeds {
  done: Deed[];
  undone: Deed[];
  /** The undos of attempts that fell back, which happen whether or not the workflow fails. */
  takenBack: Deed[];
}

const failing = {
  effect: 'once' as const,
  run: () => {
    throw new Error('Out of stock');
  },
};

/** A workflow of the given shape around an agent, whose steps and undos write to `deeds`. */
export function flowAround(name: string, shape: FlowShape, clerk: Agent, input: string, deeds: Deeds) {
  const deed = (label: string, stage: number, undos = deeds.undone) => {
    const of = ({ index = 0, round = 0 }) => ({ label: `${label}.${index}.${round}`, rank: stage * 10 + round });
    return {
      effect: 'once' as const,
      run: (scope) => deeds.done.push(of(scope)),
      undo: (scope) => undos.push(of(scope)),
    };
  };
  const ask = (flow) => flow.agent('answer', clerk, () => input);
  // Once a child has completed, only the undo of its node can reverse its step.
  const child = (flow, node: string, stage: number, rest = (inner) => inner) => {
    const step = deed(node, stage);
    const inner = rest(workflow({ name: `${name}-${node}` }).step('inner', step));
    return flow.workflow(node, inner, () => null, { undo: step.undo });
  };

  let flow: any = workflow({ name });
  for (const [stage, kind] of shape.before.entries()) {
    const node = `${kind}${stage}`;
    const step = (label: string) => (inner) => inner.step(label, deed(`${node}/${label}`, stage));
    const doomed = (inner) => inner.step('first', deed(node, stage, deeds.takenBack)).step('fail', failing);
    flow = {
      step: () => step(node)(flow),
      parallel: () => flow.parallel(node, { left: step('one'), right: step('other') }),
      map: () => flow.map(node, () => [1, 2, 3], step('each'), { concurrency: 2 }),
      loop: () => flow.loop(node, () => 0, step('again'), { max: 2 }),
      attempt: () => flow.attempt(node, doomed, step('instead')),
      child: () => child(flow, node, stage),
    }[kind]();
  }

  const stage = shape.before.length;
  flow = {
    line: () => ask(flow),
    parallel: () => flow.parallel('both', { ask, beside: (inner) => inner.step('work', deed('beside', stage)) }),
    map: () => flow.map('all', () => [1], ask),
    child: () => child(flow, 'nested', stage, ask),
  }
    [shape.agentIn]()
    .step('last', deed('last', stage + 1));
  if (shape.failsAtTheEnd) flow = flow.step('fail', failing);
  return flow.output(({ answer, both, all, nested }) => answer ?? both?.ask ?? all?.[0] ?? nested);
}
