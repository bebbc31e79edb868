import type { VNode } from 'preact';
import { useRef, useState } from 'preact/hooks';
import type { RunStatus } from '../../src/client/types';
import { download, post, postAndOpen, request, runPath } from '../lib/api';
import { type Edits, type Field, fieldOf, type Schema, valueOf } from '../lib/form';
import { useAction } from '../lib/hooks';
import type { Transcript } from '../lib/transcript';
import { Icon, Problem } from './basics';
import { Fields } from './fields';

const MOST_NODES = 2000;

interface Props {
  run: RunStatus;
  transcript: Transcript;
  /** The node that is chosen in the graph. */
  selected?: string;
  temporalUrl?: string;
}

export function RunActions(props: Props): VNode {
  const { run, temporalUrl } = props;
  const [form, setForm] = useState<Field>();
  const [edits, setEdits] = useState<Edits>({});
  const dialog = useRef<HTMLDialogElement>(null);
  const exporting = useAction();
  const asked = useAction();
  const path = runPath(run.id);
  const open = run.endedAt === null;
  const save = async (): Promise<void> => download(`${run.id}.json`, await (await request(`${path}/export`)).blob());
  const ask = (): void => {
    if (!open) setForm(forkForm(props));
    dialog.current!.showModal();
  };
  const confirm = (event: Event): void => {
    event.preventDefault();
    asked.run(async () => {
      if (open) await post(`${path}/cancel`);
      else await postAndOpen(`${path}/fork`, valueOf(form!, edits) as object);
      dialog.current?.close();
    });
  };

  return (
    <div class="actions">
      <Problem message={exporting.error} />
      {temporalUrl && (
        <a class="button" href={`${temporalUrl}/${encodeURIComponent(run.id)}`} target="_blank" rel="noreferrer">
          Temporal <Icon name="external" />
        </a>
      )}
      <button type="button" aria-disabled={exporting.busy} onClick={() => exporting.run(save)}>
        Export
      </button>
      <button type="button" class={open ? 'danger' : undefined} onClick={ask}>
        {open ? 'Cancel' : 'Fork'}
      </button>
      {/* The key closes the dialog if the run ends, so that a click meant to cancel cannot fork. */}
      <dialog key={String(open)} ref={dialog} class="card" aria-labelledby="dialog-title">
        <form onSubmit={confirm}>
          <h2 id="dialog-title">{open ? 'Cancel this run?' : 'Fork this run'}</h2>
          {open ? (
            <p>It stops, with everything beneath it. A workflow undoes the nodes that have an undo.</p>
          ) : (
            <>
              <p>
                A new run keeps what came before this point, and goes on with today’s code. Calls from this point on are
                made again, side effects included.
              </p>
              {form && <Fields field={form} edits={edits} onEdit={setEdits} />}
            </>
          )}
          <Problem message={asked.error} />
          <div class="actions">
            <button type="button" onClick={() => dialog.current!.close()}>
              Back
            </button>
            <button class={open ? 'danger' : 'primary'} aria-disabled={asked.busy}>
              {open ? 'Cancel run' : 'Start fork'}
            </button>
          </div>
        </form>
      </dialog>
    </div>
  );
}

/** The body of a fork's request, as a form. */
function forkForm({ run, transcript, selected: node }: Props): Field {
  const failed = run.status !== 'completed';
  const description = failed ? 'Left empty, the fork starts where the run stopped.' : undefined;
  const at: Schema =
    run.kind === 'workflow'
      ? { title: 'From node', description, enum: [...transcript.root.steps.keys()].slice(0, MOST_NODES) }
      : { title: 'From turn', description, type: 'integer', minimum: 1, maximum: transcript.root.turn?.turn };
  const overrides = {
    model: { type: 'string', description: 'Another provider:model for the agent that the fork starts at.' },
    instructions: { type: 'string' },
  };
  const schema = { properties: { at, ...overrides }, required: failed ? [] : ['at'] };
  return fieldOf(schema, node && at.enum?.includes(node) ? { at: node } : undefined, 'fork');
}
