import type { VNode } from 'preact';
import { useMemo, useState } from 'preact/hooks';
import { runPath } from '../lib/api';
import { cost, count, duration, preview, tokens, visible } from '../lib/format';
import type { Asked, Call, Item, Log, Notice, Step } from '../lib/transcript';
import { Fold, Icon, Problem, Status, Value } from './basics';
import { subjectOf } from './pending-card';

const WINDOW = 150;
const NESTED_WINDOW = 30;
const LONGEST_ANSWER = 200_000;
const DECIDED = {
  approve: 'Approved',
  reject: 'Rejected',
  answer: 'Answered',
  expire: 'Expired',
  withdraw: 'Withdrawn',
};

/** The latest items of a run. Earlier ones stay out of the page until they are asked for. */
export function Items({ items, ended, nested }: { items: Item[]; ended: boolean; nested?: boolean }): VNode {
  const [earlier, setEarlier] = useState(0);
  const from = Math.max(0, items.length - (nested ? NESTED_WINDOW : WINDOW) - earlier);
  return (
    <ol class="log">
      {from > 0 && (
        <li class="more">
          {count(from)} earlier entries
          <button type="button" class="link" onClick={() => setEarlier(earlier + WINDOW * 2)}>
            Show earlier
          </button>
        </li>
      )}
      {items.slice(from).map((item, index) => (
        <li key={from + index}>
          <Entry item={item} ended={ended} />
        </li>
      ))}
    </ol>
  );
}

function Entry({ item, ended }: { item: Item; ended: boolean }): VNode {
  switch (item.type) {
    case 'input':
      return (
        <div class="input">
          <h3>Input</h3>
          <Value value={item.input} prose limit={2000} />
        </div>
      );
    case 'turn':
      return (
        <div class="turn">
          <span>
            Turn {item.turn} · {item.model}
          </span>
          {item.usage && (
            <span>
              {tokens(item.usage.tokensUsed)} tokens
              {item.usage.estimatedCostUsd !== null && ` · ${cost(item.usage.estimatedCostUsd)}`}
            </span>
          )}
        </div>
      );
    case 'text':
      return <Value value={item.text} prose limit={LONGEST_ANSWER} />;
    case 'reasoning':
    case 'withdrawn': {
      const summary = (
        <>
          <b>{item.type === 'reasoning' ? 'Reasoning' : 'Withdrawn'}</b>
          <span class="preview">{preview(item.text)}</span>
        </>
      );
      return (
        <Fold class={`aside ${item.type}`} summary={summary}>
          {() => <Value value={item.text} prose limit={LONGEST_ANSWER} />}
        </Fold>
      );
    }
    case 'tool_call':
      return <ToolCall call={item} ended={ended} />;
    case 'node':
      return <NodeStep step={item} ended={ended} />;
    case 'log':
      return <Child log={item} ended={ended} />;
    case 'asked':
      return <Decision asked={item} />;
    default:
      return (
        <p class="notice" data-status={item.type === 'verdict' && item.met ? 'completed' : item.type}>
          {visible(describe(item))}
        </p>
      );
  }
}

function describe(notice: Notice): string {
  switch (notice.type) {
    case 'retry':
      return `Retrying ${notice.subject} in ${duration(notice.delayMs)} (attempt ${notice.attempt}): ${notice.error}`;
    case 'fallback':
      return `Moving from ${notice.from} to ${notice.to}: ${notice.reason}`;
    case 'handoff':
      return `Handed off to ${notice.to}`;
    case 'compaction':
      return 'Earlier turns were summarised to fit the context window';
    case 'verdict':
      return `Goal ${notice.met ? 'met' : 'not met'}: ${notice.reason}`;
    case 'blocked':
      return `Blocked: ${notice.reason}`;
    case 'warning':
      return notice.message;
  }
}

function Decision({ asked: { request, decision } }: { asked: Asked }): VNode {
  const good = decision?.action === 'approve' || decision?.action === 'answer';
  return (
    <p class="notice" data-status={!decision ? 'waiting' : good ? 'completed' : 'cancelled'}>
      {decision ? DECIDED[decision.action] : 'Waiting for a person'}: <code>{subjectOf(request)}</code>
      {decision?.by && visible(` by ${decision.by}`)}
      {decision?.reason && visible(` (${decision.reason})`)}
    </p>
  );
}

/** The status of a call or a node that has no outcome. */
function openStatus({ asked }: Call | Step, ended: boolean): string {
  if (ended) return 'cancelled';
  return asked && !asked.decision ? 'waiting' : 'running';
}

function ToolCall({ call, ended }: { call: Call; ended: boolean }): VNode {
  const { result, input, children } = call;
  const open = openStatus(call, ended);
  const status = !result ? open : !result.executed ? 'not_run' : result.isError ? 'failed' : 'completed';
  const summary = (
    <>
      <Icon name="tool" />
      <b>{visible(call.toolName)}</b>
      <code class="preview">{useMemo(() => preview(input), [input])}</code>
      {result?.executed && <span class="muted">{duration(result.durationMs)}</span>}
      <Status status={status} />
    </>
  );
  return (
    <>
      <Fold class="call" summary={summary}>
        {() => (
          <>
            <h3>Arguments</h3>
            <Value value={input} />
            {result && <h3>{result.isError ? 'Error' : 'Result'}</h3>}
            {result && <Value value={result.output} />}
          </>
        )}
      </Fold>
      {children.map((log) => (
        <Child key={log.id} log={log} ended={ended} />
      ))}
    </>
  );
}

function NodeStep({ step, ended }: { step: Step; ended: boolean }): VNode {
  const open = openStatus(step, ended);
  const nameAt = step.path.lastIndexOf('/') + 1;
  return (
    <>
      <div class="step">
        <b>
          <span class="muted">{step.path.slice(0, nameAt)}</span>
          {step.path.slice(nameAt)}
        </b>
        <small>{step.nodeType}</small>
        <Status status={step.status === 'running' ? open : step.status} />
      </div>
      {(step.error?.node ?? step.path) === step.path && <Problem message={step.error?.message} />}
      {step.children.map((log) => (
        <Child key={log.id} log={log} ended={ended} />
      ))}
    </>
  );
}

function Child({ log, ended }: { log: Log; ended: boolean }): VNode {
  const running = !ended && log.status === 'running';
  const summary = (
    <>
      <Icon name={log.steps.size > 0 ? 'workflow' : 'agent'} />
      <b>{log.name}</b>
      <span class="preview">{log.said.text && preview(log.said.text.text)}</span>
      <Status status={log.status === 'running' && ended ? 'cancelled' : log.status} />
    </>
  );
  return (
    <Fold class="child" summary={summary} open={running}>
      {() => (
        <>
          <Items items={log.items} ended={!running} nested />
          <a href={`#${runPath(log.id)}`}>Open this run</a>
        </>
      )}
    </Fold>
  );
}
