import type { RunResult } from 'perdure';
import type { Recorded } from './histories';
import type { Line } from './ledger';
import type { Bill } from './model';

/** One run as four witnesses saw it: its client, the ledger, the provider and Temporal. */
export interface Witnessed {
  id: string;
  name: string;
  /** Undefined if none came. */
  result?: RunResult;
  /** What the client threw instead. */
  thrown?: string;
  lines: Line[];
  bills: Bill[];
  record: Recorded;
}

const EVERYTHING = {
  calls: ['paid', 'mailed'],
  agent: 'Done',
  child: 'booked',
  map: ['item 0', 'item 1', 'item 2'],
  loop: 2,
  attempt: 'Out of stock.',
  waits: ['went', 'fine'],
  way: 'left',
};
const UNDOS: Record<string, string[]> = {
  saga: ['seats[1]/seat', 'seats[0]/seat', 'card', 'hotel'],
  everything: ['all/attempt/tried/body/held'],
};

const same = (one: unknown, other: unknown) => JSON.stringify(one) === JSON.stringify(other);
const repeated = (items: string[]) => items.filter((item, index) => items.indexOf(item) !== index);
const tokensOf = (calls: Omit<Bill, 'run'>[]) =>
  (['inputTokens', 'outputTokens'] as const).map((key) => calls.reduce((sum, call) => sum + call[key], 0));

function endedRight(name: string, result: RunResult) {
  if ('success' in result) {
    const verdicts = result.verdicts.map(({ met }) => met);
    return result.success && result.text.startsWith('Done') && same(verdicts, name === 'manager' ? [false, true] : []);
  }
  return name === 'saga' ? result.error?.node === 'ship' : same(result.output, EVERYTHING);
}

/** Each gives the ways in which a run broke it. */
export const INVARIANTS = {
  'no run is lost or stuck': ({ result, thrown }) => (result ? [] : [thrown ?? 'It gave no result.']),

  'every run ends as it would have in peace': ({ name, result }) =>
    !result || endedRight(name, result) ? [] : [JSON.stringify([result.error, result.output])],

  'no workflow task fails': ({ record }) => record.taskFailures,

  'no once effect happens twice': ({ lines }) =>
    repeated(lines.filter(({ type, kind }) => type === 'effect' && kind === 'once').map(({ site }) => site)),

  'an idempotent call has one key, which no other call has': ({ lines }) => {
    const keyed = lines.filter(({ kind }) => kind === 'idempotent' || kind === 'undo');
    return keyed
      .filter((line) => keyed.some(({ site, key }) => (site === line.site) !== (key === line.key)))
      .map(({ site }) => site);
  },

  'no call runs again once its result is in history': ({ lines, record }) => {
    const recordedAt = ({ site, receipt }: Line) => record.receipts[receipt] ?? record.undos[site] ?? Infinity;
    const starts = lines.filter(({ type }) => type === 'start');
    // A worker whose workflow task has timed out does not know it, and may still run a quick read. Nothing records that.
    const late = starts.filter(
      ({ site, at, local }) => !local && starts.some((it) => it.site === site && recordedAt(it) < at),
    );
    const recorded = starts.filter(({ receipt }) => receipt in record.receipts);
    return [...late.map(({ site }) => site), ...repeated(recorded.map(({ site }) => site))];
  },

  'no node starts or ends twice': ({ record }) => repeated(record.nodes),

  'a tool result is that of the attempt in history': ({ result, record }) =>
    (result && 'success' in result ? result.toolCallResults : [])
      .filter(({ toolName, isError }) => toolName !== 'helper' && !isError)
      .filter(({ output }) => !((output as { receipt: string }).receipt in record.receipts))
      .map(({ toolName }) => toolName),

  'undos run in reverse, one at a time': ({ name, result, lines }) => {
    if (!result || 'success' in result) return [];
    const sites = lines.filter(({ kind }) => kind === 'undo').map(({ site }) => site.slice('undo '.length));
    const order = sites.filter((site, index) => site !== sites[index - 1]);
    return same(order, UNDOS[name]) && same(result.undone, order) ? [] : [JSON.stringify([order, result.undone])];
  },

  'usage is the sum of the calls in history': ({ result, record }) => {
    const [reported, recorded] = [tokensOf(result ? [result.tokensUsed] : record.calls), tokensOf(record.calls)];
    return same(reported, recorded) ? [] : [JSON.stringify({ reported, recorded })];
  },

  'complete usage is what the provider billed': ({ result, bills }) => {
    if (!result?.usageComplete) return [];
    const [reported, billed] = [tokensOf([result.tokensUsed]), tokensOf(bills)];
    return same(reported, billed) ? [] : [JSON.stringify({ reported, billed })];
  },
} satisfies Record<string, (run: Witnessed) => string[]>;

export type Invariant = keyof typeof INVARIANTS;

export function violationsOf(invariant: Invariant, runs: Witnessed[]) {
  return runs.flatMap((run) => INVARIANTS[invariant](run).map((how) => `${run.id} (${run.name}): ${how}`));
}
