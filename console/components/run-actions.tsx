import type { VNode } from 'preact';
import { useRef } from 'preact/hooks';
import type { RunStatus } from '../../src/client/types';
import { download, post, postAndOpen, request, runPath } from '../lib/api';
import { useAction } from '../lib/hooks';
import type { Transcript } from '../lib/transcript';
import { Icon, Problem } from './basics';

interface Props {
  run: RunStatus;
  transcript: Transcript;
  /** The node that is chosen in the graph. */
  selected?: string;
  temporalUrl?: string;
}

export function RunActions({ run, transcript, selected, temporalUrl }: Props): VNode {
  const dialog = useRef<HTMLDialogElement>(null);
  const exporting = useAction();
  const asked = useAction();
  const path = runPath(run.id);
  const open = run.endedAt === null;
  const save = async (): Promise<void> => download(`${run.id}.json`, await (await request(`${path}/export`)).blob());
  const confirm = (event: Event): void => {
    event.preventDefault();
    const from = new FormData(event.target as HTMLFormElement).get('from') as string | null;
    asked.run(async () => {
      if (open) await post(`${path}/cancel`);
      else await postAndOpen(`${path}/fork`, from ? { from } : {});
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
      <button type="button" class={open ? 'danger' : undefined} onClick={() => dialog.current!.showModal()}>
        {open ? 'Cancel' : 'Fork'}
      </button>
      {/* The key closes the dialog if the run ends, so that a click meant to cancel cannot fork. */}
      <dialog key={String(open)} ref={dialog} class="card" aria-labelledby="dialog-title">
        <form onSubmit={confirm}>
          <h2 id="dialog-title">{open ? 'Cancel this run?' : 'Fork this run'}</h2>
          {open ? (
            <p>It stops, with everything beneath it. A workflow undoes the nodes that have an undo.</p>
          ) : (
            <ForkPoint run={run} transcript={transcript} selected={selected} />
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

function ForkPoint({ run, transcript, selected }: Props): VNode {
  const workflow = run.kind === 'workflow';
  return (
    <>
      <p>
        A new run keeps what came before this point, and goes on with today’s code. Calls from this point on are made
        again, side effects included.
      </p>
      <div class="field">
        <label for="from">{workflow ? 'From node' : 'From turn'}</label>
        {workflow ? (
          <select id="from" name="from">
            {[...transcript.nodes.keys()].map((id) => (
              <option key={id} selected={id === selected}>
                {id}
              </option>
            ))}
          </select>
        ) : (
          <input id="from" name="from" type="number" min={1} max={transcript.root.turn?.turn} />
        )}
      </div>
    </>
  );
}
