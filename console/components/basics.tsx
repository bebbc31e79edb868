import type { ComponentChildren, VNode } from 'preact';
import { useMemo, useState } from 'preact/hooks';
import type { Json } from '../../src/agent/json';
import { download } from '../lib/api';
import { asText, count, fromNow, label, visible } from '../lib/format';

const FIRST_CHARACTERS = 8000;
const MORE_CHARACTERS = 50_000;

const ICONS = {
  runs: 'M2 8h2.5l2-5 3 10 2-5H14',
  inbox: 'M2 9l2-6h8l2 6v4H2zM2 9h3.5l1 1.5h3l1-1.5H14',
  plus: 'M8 3v10M3 8h10',
  external: 'M7 3H3v10h10V9M10 2h4v4M14 2L8 8',
  theme: 'M8 2a6 6 0 100 12A6 6 0 008 2zM8 2v12M8 6l3-3M8 9.5L13 5M8 13l6-5.5',
  agent: 'M8 2l1.6 4.4L14 8l-4.4 1.6L8 14l-1.6-4.4L2 8l4.4-1.6z',
  workflow: 'M2 2h5v5H2zM9 9h5v5H9zM4.5 7v4.5H9',
  tool: 'M5.5 4.5L2 8l3.5 3.5M10.5 4.5L14 8l-3.5 3.5',
  chevron: 'M6 4l4 4-4 4',
};

export function Icon({ name }: { name: keyof typeof ICONS }): VNode {
  return (
    <svg class={`icon icon-${name}`} viewBox="0 0 16 16" aria-hidden="true">
      <path d={ICONS[name]} />
    </svg>
  );
}

export function Status({ status }: { status: string }): VNode {
  return (
    <span class="status" data-status={status}>
      {label(status)}
    </span>
  );
}

export function When({ time }: { time: string }): VNode {
  return (
    <time dateTime={time} title={new Date(time).toLocaleString()}>
      {fromNow(time)}
    </time>
  );
}

export function Problem({ message }: { message?: string | null }): VNode | null {
  return message ? (
    <p class="problem" role="alert">
      {visible(message)}
    </p>
  ) : null;
}

export function Empty(props: { icon: keyof typeof ICONS; title: string; children: ComponentChildren }): VNode {
  return (
    <div class="empty">
      <Icon name={props.icon} />
      <h2>{props.title}</h2>
      {props.children}
    </div>
  );
}

/** Text or JSON of any size, of which only the start is put in the page until the reader asks for more. */
export function Value({
  value,
  prose,
  limit = FIRST_CHARACTERS,
}: {
  value: Json;
  prose?: boolean;
  limit?: number;
}): VNode {
  const text = useMemo(() => asText(value), [value]);
  const [shown, setShown] = useState(limit);
  const part = useMemo(() => visible(text.slice(0, shown)), [text, shown]);
  return (
    <div class="value">
      {prose && typeof value === 'string' ? <div class="prose">{part}</div> : <pre>{part}</pre>}
      {text.length > shown && (
        <p class="more">
          {count(text.length - shown)} more characters
          <button type="button" class="link" onClick={() => setShown(shown + MORE_CHARACTERS)}>
            Show more
          </button>
          <button type="button" class="link" onClick={() => download('value.txt', new Blob([text]))}>
            Download all
          </button>
        </p>
      )}
    </div>
  );
}

interface FoldProps {
  class: string;
  summary: ComponentChildren;
  /** Until the reader chooses. */
  open?: boolean;
  /** Called only while it is open. */
  children: () => ComponentChildren;
}

export function Fold(props: FoldProps): VNode {
  const [chosen, choose] = useState<boolean>();
  const open = chosen ?? props.open ?? false;
  return (
    <div class={`fold ${props.class}`}>
      <button type="button" class="summary" aria-expanded={open} onClick={() => choose(!open)}>
        <Icon name="chevron" />
        {props.summary}
      </button>
      {open && <div class="body">{props.children()}</div>}
    </div>
  );
}
