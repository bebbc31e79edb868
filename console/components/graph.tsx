import type { VNode } from 'preact';
import { nodeId, type NodePlan } from '../../src/agent/plan';
import { count, label } from '../lib/format';
import type { Transcript } from '../lib/transcript';

/** Of a node with several executions, the state that matters most comes first. */
const PRECEDENCE = ['running', 'undo_failed', 'failed', 'cancelled', 'undone', 'completed'] as const;

interface Props {
  nodes: NodePlan[];
  /** Without it, the graph is of the definition alone. */
  transcript?: Transcript;
  /** The chosen node's id. */
  selected?: string;
  onSelect?: (id: string | undefined) => void;
  prefix?: string;
}

function stateOf(id: string, transcript: Transcript): { status: string; text: string } {
  const tally = transcript.nodes.get(id) ?? {};
  const waits = [...transcript.open.values()].some(
    ({ request }) => request.runId === transcript.root.id && nodeId(request.node ?? '') === id,
  );
  const unreached = transcript.result ? 'not_run' : 'not_started';
  const status = waits ? 'waiting' : (PRECEDENCE.find((each) => tally[each]) ?? unreached);
  const total = Object.values(tally).reduce((sum, each) => sum + each, 0);
  const progress = total > 1 ? ` · ${count(tally.completed ?? 0)} of ${count(total)} done` : '';
  return { status, text: label(status) + progress };
}

function kindOf(node: NodePlan): string {
  if ('target' in node) return `${node.type} ${node.target.name}`;
  return node.type === 'tool' ? `tool ${node.tool}` : node.type;
}

/** A flow as a column of boxes, with nested flows side by side inside their node. */
export function Graph(props: Props): VNode {
  const { nodes, transcript, selected, onSelect, prefix = '' } = props;
  return (
    <ol class="flow">
      {nodes.map((node) => {
        const id = prefix + node.name;
        const state = transcript && stateOf(id, transcript);
        const repeats = node.type === 'map' || node.type === 'loop';
        return (
          <li key={id} class={'flows' in node ? 'nest' : undefined} data-status={state?.status ?? 'plan'}>
            <button
              type="button"
              class="node"
              disabled={!onSelect}
              aria-pressed={selected === id}
              onClick={() => onSelect?.(selected === id ? undefined : id)}
            >
              <b>{node.name}</b>
              <small>
                {kindOf(node)}
                {state && <span> · {state.text}</span>}
              </small>
            </button>
            {'flows' in node && (
              <div class="lanes">
                {Object.entries<NodePlan[]>(node.flows).map(([key, inner]) => (
                  <div key={key} class="lane">
                    {!repeats && <span class="case">{key}</span>}
                    <Graph {...props} nodes={inner} prefix={repeats ? `${id}/` : `${id}/${key}/`} />
                  </div>
                ))}
              </div>
            )}
          </li>
        );
      })}
    </ol>
  );
}
