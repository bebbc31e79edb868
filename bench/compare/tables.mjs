import { figure, median, table } from '../harness/report.mjs';

/** Each is a key, a label, and the ratios that Perdure aims for with a `once` tool and with a `read` tool. */
const MEASURES = [
  ['heavy.rate', 'Heavy load, runs/s', 2, 3],
  ['light.rate', 'Light load, runs/s', 1.6, 2],
  ['single', 'One run of 10 turns, ms', undefined, 2],
  ['docs', 'The same, each as its docs start it, ms', 6],
  ['history.bytes', 'History of 50 turns of 4 KB, KB', 10, 10],
  ['history.stored', 'That history plus the store, KB'],
  ['history.time', 'That run, ms'],
  ['light.cpu', 'Worker CPU per light run, ms', 2, 2],
  ['heavy.cpu', 'Worker CPU per heavy run, ms', 2, 2],
  ['light.memory', 'Worker peak memory after the light load, MiB', 2, 2],
  ['heavy.memory', 'Worker peak memory after the heavy load, MiB', 2, 2],
  ['light.server', 'Temporal server CPU per light run, ms'],
  ['heavy.server', 'Temporal server CPU per heavy run, ms'],
  ['startup.ready', 'Process start to worker ready, ms', 4],
  ['startup.answer', 'Process start to first answer, ms'],
  ['actions.quick', 'Billable actions, 10 turns', 1, 1],
  ['actions.quick.unrecorded', 'Queries and heartbeats among them'],
  ['actions.slow', 'Billable actions, 2 turns at 5 s per model call', 1, 1],
  ['actions.slow.unrecorded', 'Queries and heartbeats among them'],
  ['light.sent', 'Sent to the model per light run, KB'],
  ['heavy.sent', 'Sent to the model per heavy run, KB'],
];

function cell(values = []) {
  const spread = values.length > 1 ? ` (${figure(Math.min(...values))}–${figure(Math.max(...values))})` : '';
  return Number.isFinite(values[0]) ? figure(median(values)) + spread : '';
}

/** How many times better than the better default peer. */
function verdict(key, values, peers, target) {
  const theirs = peers.flatMap(({ samples }) => (samples[key] ? [median(samples[key])] : []));
  if (!values || theirs.length === 0 || /\.(unrecorded|sent)$/.test(key)) return '';
  const ratio = key.endsWith('.rate') ? median(values) / Math.max(...theirs) : Math.min(...theirs) / median(values);
  if (!Number.isFinite(ratio)) return '';
  return `${ratio.toFixed(2)}x${target ? ` (target ${target}x: ${ratio >= target ? 'met' : '**missed**'})` : ''}`;
}

export function tablesOf(contenders) {
  const withRole = (...roles) =>
    contenders.filter(({ role, samples }) => roles.includes(role) && Object.keys(samples).length > 0);
  const tableOf = (columns, judged) => {
    const rows = MEASURES.filter(([key]) => columns.some(({ samples }) => samples[key])).map(
      ([key, label, once, read]) => [
        label,
        ...columns.map(({ samples }) => cell(samples[key])),
        ...judged.map(({ samples, options }) =>
          verdict(key, samples[key], withRole('peer'), { once, read }[options.effect]),
        ),
      ],
    );
    const ratios = judged.map(({ options }) => `Ratio, ${options.effect}`);
    return rows.length > 0 ? table(['Measure', ...columns.map(({ name }) => name), ...ratios], rows) : '';
  };
  return [
    'Medians, with the least and the most in brackets. A ratio above 1 means that Perdure beats the better default peer.',
    tableOf(withRole('perdure', 'peer'), withRole('perdure')),
    tableOf(withRole('variant', 'context'), []),
  ];
}
