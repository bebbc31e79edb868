import type { VNode } from 'preact';
import type { RunSummary } from '../../src/client/types';
import { Empty, Icon, Problem, Status, When } from '../components/basics';
import { type DefinitionInfo, runPath } from '../lib/api';
import { cost, elapsed, label, tokens } from '../lib/format';
import { usePoll, useTitle } from '../lib/hooks';

const PAGE_SIZE = 50;
const STATES = ['running', 'waiting', 'blocked', 'completed', 'failed', 'cancelled'];

/** The cursor that led to each page that has been seen, for going back. */
const previous = new Map<string, string>();

export function Runs({ query, definitions }: { query: URLSearchParams; definitions: DefinitionInfo[] }): VNode {
  useTitle('Runs');
  const [name = '', status = '', after = ''] = ['name', 'status', 'after'].map((key) => query.get(key) ?? '');
  const search = (changes: Record<string, string>): string =>
    new URLSearchParams(Object.entries({ name, status, ...changes }).filter(([, value]) => value)).toString();
  const link = (changes: Record<string, string>): string => `#/runs?${search(changes)}`;
  const { data, error } = usePoll<{ runs: RunSummary[]; next: string | null }>(
    `/runs?${search({ after, limit: String(PAGE_SIZE) })}`,
    2000,
  );
  if (data?.next) previous.set(data.next, after);
  const names = new Set([...definitions.map((definition) => definition.name), ...(name ? [name] : [])]);
  const open = (event: Event): void => {
    event.preventDefault();
    location.hash = runPath((new FormData(event.target as HTMLFormElement).get('id') as string).trim());
  };

  return (
    <>
      <header class="page">
        <h1>Runs</h1>
        <a class="button primary" href="#/new">
          <Icon name="plus" /> New run
        </a>
      </header>
      <div class="toolbar">
        <nav class="tabs" aria-label="Status">
          {['', ...STATES].map((each) => (
            <a key={each} href={link({ status: each })} aria-current={each === status}>
              {label(each || 'all')}
            </a>
          ))}
        </nav>
        <select
          aria-label="Definition"
          value={name}
          onChange={({ currentTarget }) => (location.hash = link({ name: currentTarget.value }))}
        >
          <option value="">All definitions</option>
          {[...names].map((each) => (
            <option key={each}>{each}</option>
          ))}
        </select>
        <form onSubmit={open}>
          <input name="id" required aria-label="Open a run by id" placeholder="Open a run by id" />
        </form>
      </div>
      <Problem message={error?.message} />
      {data?.runs.length === 0 &&
        (name || status || after ? (
          <Empty icon="runs" title={after ? 'No more runs' : 'No runs match'}>
            <a href="#/runs">Show all runs</a>
          </Empty>
        ) : (
          <Empty icon="runs" title="No runs yet">
            <p>
              <a href="#/new">Start one here</a>, or from your code. It shows up as it begins.
            </p>
          </Empty>
        ))}
      {!!data?.runs.length && <Table runs={data.runs} />}
      {data && (after || data.next) && (
        <nav class="actions pager" aria-label="Pages">
          {after && (
            <a class="button" href={link({ after: previous.get(after) ?? '' })}>
              {previous.has(after) ? 'Newer' : 'Newest'}
            </a>
          )}
          {data.next && (
            <a class="button" href={link({ after: data.next })}>
              Older
            </a>
          )}
        </nav>
      )}
    </>
  );
}

function Table({ runs }: { runs: RunSummary[] }): VNode {
  return (
    <div class="card table">
      <table>
        <thead>
          <tr>
            <th>Run</th>
            <th>Status</th>
            <th class="number">Tokens</th>
            <th class="number">Cost</th>
            <th class="number">Duration</th>
            <th class="number">Started</th>
          </tr>
        </thead>
        <tbody>
          {runs.map((run) => (
            <tr key={`${run.id} ${run.startedAt}`}>
              <td class="run">
                <a href={`#${runPath(run.id)}`} data-row>
                  <Icon name={run.kind ?? 'runs'} />
                  <b>{run.name}</b>
                  <code>{run.id}</code>
                </a>
              </td>
              <td>
                <Status status={run.status} /> {run.status === 'failed' && <code class="muted">{run.errorCode}</code>}
              </td>
              <td class="number">{tokens(run.tokensUsed)}</td>
              <td class="number">{cost(run.estimatedCostUsd)}</td>
              <td class="number">{elapsed(run)}</td>
              <td class="number muted">
                <When time={run.startedAt} />
              </td>
            </tr>
          ))}
        </tbody>
      </table>
    </div>
  );
}
