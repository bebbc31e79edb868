import { type Agent, handoffsOf } from '../agent/agent';
import type { Definition } from '../agent/definition';
import { END, type GraphNode, graphOf, START } from '../agent/graph';
import type { Workflow } from '../agent/workflow-types';

const SHAPES: Partial<Record<GraphNode['type'] | 'mcp', [string, string]>> = {
  agent: ['(', ')'],
  workflow: ['[[', ']]'],
  branch: ['{', '}'],
  attempt: ['{', '}'],
  parallel: ['{{', '}}'],
  map: ['{{', '}}'],
  loop: ['{{', '}}'],
  human: ['[/', '/]'],
  waitFor: ['[/', '/]'],
  mcp: ['[(', ')]'],
};

/** One flowchart. Several definitions each get a box of their own. */
export function mermaidOf(definitions: readonly Definition[]): string {
  const lines = definitions.flatMap((definition, index) => {
    const prefix = definitions.length > 1 ? `d${index}n` : 'n';
    const body = definition.kind === 'agent' ? agentLines(definition, prefix) : workflowLines(definition, prefix);
    return definitions.length > 1 ? [`subgraph d${index}[${label(definition.name)}]`, ...indent(body), 'end'] : body;
  });
  return ['flowchart TD', ...indent(lines)].join('\n');
}

function workflowLines(definition: Workflow, prefix: string): string[] {
  const { nodes, edges } = graphOf(definition.nodes.map(({ plan }) => plan));
  // Ids are made up, because a name such as `end` means something to Mermaid.
  const ids = new Map([START, ...nodes.map(({ id }) => id), END].map((id, index) => [id, prefix + index]));
  return [
    `${ids.get(START)}(["start"])`,
    ...nodes.map(({ id, name, type, detail, undo }) => box(ids.get(id)!, type, name, detail, undo ? 'undo' : '')),
    `${ids.get(END)}(["end"])`,
    ...edges.map((edge) => arrow(ids.get(edge.from)!, ids.get(edge.to)!, edge.label, edge.back)),
  ];
}

function agentLines(definition: Agent, prefix: string): string[] {
  const tools = definition.tools ?? [];
  const self = `${prefix}0`;
  return [
    box(self, 'agent', definition.name, ...definition.models),
    ...[...tools, ...handoffsOf(definition)].flatMap((item, index) => {
      const id = prefix + (index + 1);
      const handoff = index >= tools.length;
      const detail = item.kind === 'tool' ? item.policy.effect : '';
      return [box(id, item.kind, item.name, detail), arrow(self, id, handoff ? 'handoff' : undefined, handoff)];
    }),
  ];
}

function box(id: string, type: keyof typeof SHAPES, name: string, ...details: string[]): string {
  const [open, close] = SHAPES[type] ?? ['[', ']'];
  const caption = [type, details.filter(Boolean).join(', ')].filter(Boolean).join(': ');
  return id + open + (caption === name ? label(name) : label(name, caption)) + close;
}

function arrow(from: string, to: string, text?: string, dotted?: boolean): string {
  return `${from} ${dotted ? '-.->' : '-->'}${text ? `|${label(text)}|` : ''} ${to}`;
}

/** Whatever Mermaid could read as syntax, HTML or Markdown becomes an entity. */
function label(...lines: string[]): string {
  const markup = /[^\p{L}\p{N} ,.:_-]|(?<![\p{L}\p{N}])[_-]|_(?![\p{L}\p{N}])|(?<=^\d+)\.|:(?! )/gu;
  return `"${lines.map((line) => line.replace(markup, (character) => `#${character.codePointAt(0)};`)).join('<br>')}"`;
}

function indent(lines: string[]): string[] {
  return lines.map((line) => `  ${line}`);
}
