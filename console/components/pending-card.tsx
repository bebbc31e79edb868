import type { ComponentChildren, VNode } from 'preact';
import { useMemo, useState } from 'preact/hooks';
import type { Action, Pending } from '../../src/agent/events';
import { post, runPath } from '../lib/api';
import { type Edits, type Field, fieldOf, isEdited, type Schema, valueOf } from '../lib/form';
import { useAction } from '../lib/hooks';
import { Problem, Value, When } from './basics';
import { Fields } from './fields';

const TITLES = { approval: 'Approve a call to', question: 'Question from', unknown_outcome: 'Unknown outcome of' };

export function subjectOf(item: Pending): string {
  return item.kind === 'approval' ? item.toolName : item.node;
}

function formOf(item: Pending): Field {
  if (item.kind === 'approval') return fieldOf((item.schema ?? {}) as Schema, item.input, 'arguments');
  return item.kind === 'question'
    ? fieldOf(item.schema as Schema, undefined, 'answer')
    : fieldOf({}, undefined, 'value');
}

/** A settled card gives its place to the next, which the second half of a double click would then settle unread. */
function ignoreRepeat(event: MouseEvent): void {
  if (event.detail < 2) return;
  event.preventDefault();
  event.stopPropagation();
}

interface Props {
  item: Pending;
  /** Says where it comes from. */
  children?: ComponentChildren;
  onDecided?: () => void;
}

/** Something that waits for a person, with the form that settles it. */
export function PendingCard({ item, children, onDecided }: Props): VNode {
  const field = useMemo(() => formOf(item), [item.id]);
  const [edits, setEdits] = useState<Edits>({});
  const [reason, setReason] = useState('');
  const { busy, error, run } = useAction();
  const edited = isEdited(field, edits);
  const decide = (action: Action, body: () => object): void =>
    run(async () => {
      await post(`${runPath(item.runId)}/pending/${encodeURIComponent(item.id)}/${action}`, body());
      onDecided?.();
    });
  const submit = (event: Event): void => {
    event.preventDefault();
    if (item.kind === 'approval') decide('approve', () => (edited ? { input: valueOf(field, edits) } : {}));
    else decide('answer', () => ({ value: valueOf(field, edits) }));
  };
  const reject = (): void => decide('reject', () => (reason ? { reason } : {}));
  const rejectOnEnter = (event: KeyboardEvent): void => {
    // Left alone, Enter would submit the form, which approves.
    if (event.key !== 'Enter' || event.isComposing) return;
    event.preventDefault();
    reject();
  };
  const verbs = {
    approval: edited ? 'Approve with edits' : 'Approve',
    question: 'Send answer',
    unknown_outcome: 'Use this value',
  };

  return (
    <section class="card pending" aria-label={`${TITLES[item.kind]} ${subjectOf(item)}`}>
      <header>
        <h2>
          {TITLES[item.kind]} <code>{subjectOf(item)}</code>
        </h2>
        <span class="muted">
          {children} <When time={item.since} />
          {item.expiresAt && (
            <>
              {' · expires '}
              <When time={item.expiresAt} />
            </>
          )}
        </span>
      </header>
      <form onSubmit={submit} noValidate={item.kind === 'approval' && !edited}>
        {item.kind !== 'approval' && <Value value={item.prompt} prose />}
        <div class="fields">
          <Fields field={field} edits={edits} onEdit={setEdits} />
        </div>
        <Problem message={error} />
        <div class="actions" onClickCapture={ignoreRepeat}>
          <button class="primary" aria-disabled={busy}>
            {verbs[item.kind]}
          </button>
          {item.kind === 'unknown_outcome' && (
            <button type="button" aria-disabled={busy} onClick={() => decide('approve', () => ({}))}>
              Run it again
            </button>
          )}
          <input
            class="reason"
            aria-label="Reason to reject"
            placeholder="Reason to reject (optional)"
            value={reason}
            onInput={({ currentTarget }) => setReason(currentTarget.value)}
            onKeyDown={rejectOnEnter}
          />
          <button type="button" class="danger" aria-disabled={busy} onClick={reject}>
            Reject
          </button>
        </div>
      </form>
    </section>
  );
}
