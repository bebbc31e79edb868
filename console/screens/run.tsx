import type { VNode } from 'preact';
import { useState } from 'preact/hooks';
import { nodeId } from '../../src/agent/plan';
import { failureOf, outcomeOf, type RunResult } from '../../src/agent/result';
import type { RunStatus } from '../../src/client/types';
import { Empty, Icon, Problem, Status, Value, When } from '../components/basics';
import { Graph } from '../components/graph';
import { Items } from '../components/log';
import { PendingCard } from '../components/pending-card';
import { RunActions } from '../components/run-actions';
import { type DefinitionInfo, runPath } from '../lib/api';
import { cost, count, elapsed, tokens } from '../lib/format';
import { usePoll, useTitle } from '../lib/hooks';
import type { Item, Transcript } from '../lib/transcript';
import { useFollowEnd, useTranscript } from '../lib/use-transcript';

const MOST_CARDS = 10;

interface Props {
  id: string;
  definitions: DefinitionInfo[];
  temporalUrl?: string;
}

function itemsOf({ root: { items }, result }: Transcript, node?: string): Item[] {
  if (node) return items.filter((item) => item.type === 'node' && `${nodeId(item.path)}/`.startsWith(`${node}/`));
  const last = items.at(-1);
  // The result shows the final answer.
  return last?.type === 'text' && last.text === result?.output ? items.slice(0, -1) : items;
}

export function Run({ id, definitions, temporalUrl }: Props): VNode {
  const { transcript, error } = useTranscript(id);
  const { open, result } = transcript;
  const [selected, select] = useState<string>();
  const [ended, setEnded] = useState(false);
  const status = usePoll<RunStatus>(runPath(id), ended ? null : 1500, `${open.size > 0} ${!!result}`);
  const run = status.data;
  if (run?.endedAt && !ended) setEnded(true);
  useTitle(run?.name ?? 'Run');
  useFollowEnd(transcript.received, run?.endedAt === null);

  if (status.error?.status === 404) {
    return (
      <Empty icon="runs" title="No such run">
        <p>{status.error.message}</p>
        <a href="#/runs">Show all runs</a>
      </Empty>
    );
  }
  if (!run) return <Problem message={status.error?.message} />;
  const nodes = definitions.find(({ name }) => name === run.name)?.nodes;

  return (
    <>
      <div class="masthead">
        <header class="page">
          <div class="title">
            <Icon name={run.kind ?? 'runs'} />
            <h1>{run.name}</h1>
            <span role="status">
              <Status status={run.status} />
            </span>
            <code class="muted">{run.id}</code>
          </div>
          <RunActions run={run} transcript={transcript} selected={selected} temporalUrl={temporalUrl} />
        </header>
        <Facts run={run} />
      </div>
      <div class={nodes?.length ? 'split' : 'narrow'}>
        {!!nodes?.length && (
          <section class="card graph" aria-label="Graph">
            <Graph nodes={nodes} transcript={transcript} selected={selected} onSelect={select} />
          </section>
        )}
        <section class="transcript" aria-label="Transcript">
          {selected && (
            <p class="more">
              Only <code>{selected}</code>
              <button type="button" class="link" onClick={() => select(undefined)}>
                Show all
              </button>
            </p>
          )}
          <Items key={selected} items={itemsOf(transcript, selected)} ended={!!result} />
          <Problem message={error ?? run.blocked} />
          {[...open.values()].slice(0, MOST_CARDS).map(({ request }) => (
            <PendingCard key={request.id} item={request} />
          ))}
          {open.size > MOST_CARDS && <a href="#/inbox">{count(open.size - MOST_CARDS)} more in the inbox</a>}
          {result ? <Result result={result} /> : open.size === 0 && <div class="working" aria-hidden="true" />}
        </section>
      </div>
    </>
  );
}

function Facts({ run }: { run: RunStatus }): VNode {
  const { tokensUsed: used, rootId } = run;
  const facts = {
    Started: <When time={run.startedAt} />,
    Duration: elapsed(run),
    Tokens: (
      <>
        {tokens(used)}
        {!!used?.inputTokens && (
          <span class="muted">
            {' '}
            ({count(used.inputTokens)} in, {count(used.outputTokens)} out)
          </span>
        )}
      </>
    ),
    Cost: cost(run.estimatedCostUsd),
    ...(rootId && { 'Part of': <a href={`#${runPath(rootId)}`}>{rootId}</a> }),
  };
  return (
    <dl class="facts">
      {Object.entries(facts).map(([name, value]) => (
        <div key={name}>
          <dt>{name}</dt>
          <dd>{value}</dd>
        </div>
      ))}
    </dl>
  );
}

function Result({ result }: { result: RunResult }): VNode {
  const failure = failureOf(result);
  return (
    <section class="card result" data-status={outcomeOf(failure)} aria-label="Result">
      <header>
        <h2>Result</h2>
        {failure && <code class="muted">{failure.code}</code>}
        <Status status={outcomeOf(failure)} />
      </header>
      {failure && <Value value={failure.node ? `${failure.node}: ${failure.message}` : failure.message} prose />}
      {(!failure || result.output !== null) && <Value value={result.output} prose />}
      {'goalMet' in result && result.goalMet === false && <p class="notice">The goal was not met.</p>}
      {'failedUndos' in result &&
        result.failedUndos.map(({ node, message }) => (
          <Problem key={node} message={`Could not undo ${node}: ${message}`} />
        ))}
      {!result.usageComplete && <p class="muted">Some call’s usage was lost, so tokens and cost are a lower bound.</p>}
    </section>
  );
}
