import type { RunEvent } from '../agent/events';
import { nodeId } from '../agent/plan';
import { count, formatDuration, preview } from './format';
import { note, oneLine, paint, type Style } from './output';
import { isLively, screen } from './screen';

const FRAMES = '⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏';
const FRAME_MS = 100;
const DECIDED = {
  approve: 'approved',
  reject: 'rejected',
  answer: 'answered',
  expire: 'expired',
  withdraw: 'withdrawn',
};

type Line = [style: Style, mark: string, subject: string, detail?: string];

/** Tells on standard error what a run is doing: a line for each thing that happens, and a spinner on a terminal. */
export class Progress {
  readonly #lively = isLively(process.stderr);
  /** What is under way, by run and then by call or node. */
  readonly #active = new Map<string, Map<string, string>>();
  /** Nodes done inside each map and loop, which are counted and not listed. */
  readonly #repeats = new Map<string, number>();
  readonly #since = Date.now();
  #timer?: NodeJS.Timeout;

  resume(): void {
    if (this.#lively) this.#timer ??= setInterval(() => this.#spin(), FRAME_MS);
  }

  pause(): void {
    clearInterval(this.#timer);
    this.#timer = undefined;
    screen.clearStatus();
  }

  show(event: RunEvent): void {
    this.#track(event);
    const line = event.type === 'node' ? this.#nodeLine(event) : lineOf(event);
    if (!line) return;
    const [style, mark, subject, detail] = line;
    const origin = event.depth > 0 ? paint('dim', `${'  '.repeat(event.depth)}${oneLine(event.name)} › `) : '';
    const tail = detail ? ` ${paint(style === 'red' || style === 'yellow' ? style : 'dim', oneLine(detail))}` : '';
    note(`${origin}${paint(style, mark)} ${oneLine(subject)}${tail}`);
  }

  #track(event: RunEvent): void {
    const active = this.#active.get(event.runId) ?? new Map<string, string>();
    this.#active.set(event.runId, active);
    if (event.type === 'turn') active.set('', event.model);
    else if (event.type === 'tool_call') active.set(event.toolCallId, event.toolName).delete('');
    else if (event.type === 'tool_result') active.delete(event.toolCallId);
    else if (event.type === 'node' && event.status === 'running') active.set(event.path, event.path);
    else if (event.type === 'node') active.delete(event.path);
    else if (event.type === 'child' && event.status !== 'started') this.#active.delete(event.childId);
  }

  #nodeLine({ runId, path, nodeType, status, error }: RunEvent & { type: 'node' }): Line | undefined {
    if (status === 'failed') return ['red', '✗', path, error?.message];
    if (status === 'undo_failed') return ['red', '✗', path, `could not be undone: ${error?.message ?? ''}`];
    if (status === 'undone') return ['yellow', '↶', path, 'undone'];
    const key = `${runId} ${path.split('[')[0]}`;
    const repeats = this.#repeats.get(key) ?? 0;
    if (nodeId(path) !== path) return void this.#repeats.set(key, repeats + Number(status === 'completed'));
    if (nodeType === 'output') return undefined;
    if (status === 'running') return this.#lively ? undefined : ['dim', '→', path];
    if (status === 'cancelled') return ['dim', '-', path, 'cancelled'];
    return ['green', '✓', path, repeats > 0 ? `(${count(repeats, 'node')} inside)` : undefined];
  }

  #spin(): void {
    const elapsed = Date.now() - this.#since;
    const names = [...this.#active.values()].flatMap((active) => [...active.values()]);
    const doing = names.slice(-3).join(', ') + (names.length > 3 ? ` and ${names.length - 3} more` : '');
    const frame = FRAMES[Math.floor(elapsed / FRAME_MS) % FRAMES.length]!;
    const clock = elapsed < 1000 ? '' : formatDuration(elapsed - (elapsed % 1000));
    screen.status(`${paint('cyan', frame)} ${paint('dim', oneLine(`${doing} ${clock}`))}`);
  }
}

function lineOf(event: RunEvent): Line | undefined {
  switch (event.type) {
    case 'tool_call':
      return ['cyan', '→', event.toolName, preview(event.input)];
    case 'tool_result':
      if (event.isError) return ['red', '✗', event.toolName, preview(event.output, 200)];
      return ['green', '✓', event.toolName, `${preview(event.output, 60)} (${formatDuration(event.durationMs)})`];
    case 'retry':
      return [
        'yellow',
        '↻',
        event.subject,
        `will retry in ${formatDuration(event.delayMs)} (attempt ${event.attempt}): ${event.error}`,
      ];
    case 'fallback':
      return ['yellow', '↓', event.from, `gives way to ${event.to}: ${event.reason}`];
    case 'blocked':
      return ['yellow', '!', 'blocked:', event.reason];
    case 'warning':
      return ['yellow', '!', 'warning:', event.message];
    case 'decision':
      return ['dim', '·', DECIDED[event.action] + (event.by ? ` by ${event.by}` : ''), event.reason];
    case 'handoff':
      return ['cyan', '→', `handed to ${event.to}`];
    case 'compaction':
      return ['dim', '·', 'summarised the earlier turns'];
    case 'verdict':
      return event.met ? ['green', '✓', 'goal met', event.reason] : ['yellow', '↻', 'goal not met:', event.reason];
    default:
      return undefined;
  }
}
