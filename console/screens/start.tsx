import type { VNode } from 'preact';
import { useState } from 'preact/hooks';
import { Empty, Icon, Problem } from '../components/basics';
import { Fields } from '../components/fields';
import { Graph } from '../components/graph';
import { type DefinitionInfo, postAndOpen } from '../lib/api';
import { type Edits, fieldOf, type Schema, valueOf } from '../lib/form';
import { useAction, useTitle } from '../lib/hooks';

export function Start({ query, definitions }: { query: URLSearchParams; definitions?: DefinitionInfo[] }): VNode {
  useTitle('New run');
  const chosen = definitions?.find(({ name }) => name === query.get('name')) ?? definitions?.[0];
  return (
    <>
      <header class="page">
        <h1>New run</h1>
      </header>
      {definitions?.length === 0 && (
        <Empty icon="agent" title="Nothing to run">
          <p>Export an agent or a workflow from your module.</p>
        </Empty>
      )}
      {chosen && (
        <div class="start">
          <nav class="definitions" aria-label="Definitions">
            {definitions!.map(({ name, kind }) => (
              <a
                key={name}
                href={`#/new?${new URLSearchParams({ name })}`}
                aria-current={name === chosen.name}
                data-row
              >
                <Icon name={kind} />
                <b>{name}</b>
                <small>{kind}</small>
              </a>
            ))}
          </nav>
          <StartForm key={chosen.name} definition={chosen} />
        </div>
      )}
    </>
  );
}

function StartForm({ definition: { name, kind, description, input, nodes } }: { definition: DefinitionInfo }): VNode {
  const [edits, setEdits] = useState<Edits>({});
  const { busy, error, run } = useAction();
  const schema = (input ?? {}) as Schema;
  const field =
    kind === 'agent'
      ? fieldOf({ type: 'string' }, undefined, 'message')
      : fieldOf(schema, undefined, 'input', [], schema.type !== undefined);
  const submit = (event: Event): void => {
    event.preventDefault();
    run(async () => postAndOpen('/runs', { name, input: valueOf(field, edits) }));
  };
  return (
    <div>
      <form class={`card ${kind}`} onSubmit={submit}>
        <h2>{name}</h2>
        {description && <p class="muted">{description}</p>}
        <div class="fields">
          <Fields field={field} edits={edits} onEdit={setEdits} />
        </div>
        <Problem message={error} />
        <div class="actions">
          <button class="primary" aria-disabled={busy}>
            Start run
          </button>
          <span class="muted">
            <kbd>Ctrl</kbd> <kbd>Enter</kbd>
          </span>
        </div>
      </form>
      {!!nodes?.length && (
        <section class="card graph" aria-label="Graph">
          <Graph nodes={nodes} />
        </section>
      )}
    </div>
  );
}
