import { structuredPatch } from 'diff';
import { canonicalJson, isPlainObject } from '../agent/json';

/** What a difference concerns. `history` means that Perdure's own workflow code does not replay the run. */
export type DifferenceKind =
  | 'history'
  | 'definition'
  | 'instructions'
  | 'tools'
  | 'model'
  | 'settings'
  | 'nodes'
  | 'input'
  | 'arguments'
  | 'route'
  | 'output';

/** One place where today's code parts from a recording. */
export interface Difference {
  kind: DifferenceKind;
  runId: string;
  /** The agent or workflow that differs. */
  definition: string;
  /** The agent's turn, from 1. */
  turn?: number;
  /** The node's path. For an agent, that of the node which ran it. */
  node?: string;
  /** A sentence that names the place and what differs. */
  message: string;
  /** Lines that begin with `-` are recorded, and those with `+` are today's. */
  diff: string;
}

/** Something as it was recorded and as it is today. They may be equal. */
export interface Comparison {
  kind: DifferenceKind;
  /** Such as `the instructions`. */
  subject: string;
  recorded: unknown;
  today: unknown;
  /** If the operation itself concerns no node. */
  node?: string;
}

export function differs({ recorded, today }: Comparison): boolean {
  return canonicalJson(recorded) !== canonicalJson(today);
}

const DIFF_LINES = 80;
const LINE_CHARACTERS = 400;
const SHOWN_DIFFERENCES = 20;

export function diffOf(recorded: unknown, today: unknown): string {
  const [before, after] = [linesOf(recorded), linesOf(today)];
  const patch = structuredPatch('', '', before, after, '', '', { context: 3, maxEditLength: 2000 });
  const marked = (mark: string, text: string): string[] => text.split('\n', DIFF_LINES / 2).map((line) => mark + line);
  const lines = patch
    ? patch.hunks.flatMap((hunk, index) => (index > 0 ? [' ...', ...hunk.lines] : hunk.lines))
    : [...marked('-', before), ...marked('+', after)];
  const shown = lines.slice(0, DIFF_LINES).map((line) => `${line[0]} ${line.slice(1)}`);
  return [...shown, ...(lines.length > DIFF_LINES ? [`  (${lines.length - DIFF_LINES} more lines)`] : [])].join('\n');
}

/** Long lines are folded, so that a diff shows the part of one that changed. */
function linesOf(value: unknown): string {
  if (value === undefined) return '';
  // Text that reads as JSON keeps its quotes, or "1" and 1 would look alike.
  const isProse = typeof value === 'string' && !/^(-?[\d.]+|true|false|null|)$/.test(value);
  const text = isProse ? value : JSON.stringify(sorted(value), null, 2);
  return `${text.replace(new RegExp(`.{${LINE_CHARACTERS}}(?=.)`, 'gu'), '$&\n')}\n`;
}

function sorted(value: unknown): unknown {
  return isPlainObject(value) || Array.isArray(value) ? JSON.parse(canonicalJson(value)) : value;
}

/** The differences as text for a person. */
export function formatDifferences(differences: readonly Difference[]): string {
  const shown = differences
    .slice(0, SHOWN_DIFFERENCES)
    .map(({ message, diff }) => (diff ? `${message}\n${diff.replace(/^/gm, '  ')}` : message));
  const rest = differences.length - shown.length;
  return [...shown, ...(rest > 0 ? [`And ${rest} more.`] : [])].join('\n\n');
}
