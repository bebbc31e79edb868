import { setTimeout as sleep } from 'node:timers/promises';
import type { LoopbackRequest, ReplyObject, Respond } from '../support/loopback-provider';
import { type Ledger, newReceipt } from './ledger';
import { randomOf } from './random';

export interface Bill {
  run: string;
  inputTokens: number;
  outputTokens: number;
}

/** The tools that each model calls, turn by turn. */
const SCRIPTS: Record<string, string[][]> = {
  clerk: [['look'], ['save', 'send', 'pay']],
  manager: [['helper', 'helper', 'sign']],
  helper: [['send']],
  writer: [],
};
const FAULTS: ReplyObject['fault'][] = [
  { status: 429, retryAfter: 1 },
  { status: 500 },
  'overloaded-midstream',
  'drop',
];
const FAULT_RATE = 0.08;

/** The model of every chaos agent. A prompt is the top run's id, and then a name for the conversation. */
export function chaosModel(seed: number, ledger: Ledger) {
  const attempts = new Map<string, number>();
  const tally = { bills: [] as Bill[], faults: 0 };
  const respond: Respond = (request) => {
    const [, run = '', name = ''] = /(run-\d+) ([\w.]+)/.exec(request.prompt) ?? [];
    const judging = request.model === 'judge';
    const second = request.prompt.includes('Keep working');
    const site = judging ? `${name} verdict ${second ? 2 : 1}` : `${name} turn ${request.turn}`;
    const receipt = newReceipt();
    ledger.write({ type: 'start', kind: 'model', run, site, receipt });

    const attempt = (attempts.get(run + site) ?? 0) + 1;
    attempts.set(run + site, attempt);
    const random = randomOf(seed, `${run}/${site}/${attempt}`);
    const fault = random() < FAULT_RATE ? FAULTS[Math.floor(random() * FAULTS.length)] : undefined;
    const usage = { inputTokens: 1 + Math.floor(random() * 1000), outputTokens: 1 + Math.floor(random() * 100) };
    if (fault) tally.faults++;
    if (typeof fault !== 'object') tally.bills.push({ run, ...usage });

    if (judging) return { text: slowly(JSON.stringify({ met: second, reason: receipt })), usage, fault };
    const calls = callsOf(request, run, name);
    return { text: slowly(`${calls.length > 0 ? 'Working' : 'Done'} ${receipt}`), calls, usage, fault };
  };
  return { respond, tally };
}

function callsOf({ model, turn, messages }: LoopbackRequest, run: string, name: string) {
  const scripted = SCRIPTS[model]![turn];
  if (scripted) {
    return scripted.map((tool, index) => ({
      name: tool,
      input: tool === 'helper' ? { input: `${run} ${name}.${index}` } : { site: `${name} ${tool}` },
    }));
  }
  // Like a careless model, it makes a call again even when it is told that the outcome is unknown.
  const last = messages.findLastIndex(({ role }) => role === 'assistant');
  return (messages[last]?.calls ?? [])
    .filter((_call, index) => /The outcome is unknown|did not take effect/.test(messages[last + 1 + index]!.text))
    .map(({ name: tool, input }) => ({ name: tool, input }));
}

async function* slowly(text: string) {
  yield text.slice(0, 10);
  await sleep(40);
  yield text.slice(10);
}
