// The tests' Responses protocol with no validation and no memory. It also answers without streaming, as the peers ask.
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { createServer } from 'node:http';
import { buffer } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import { serve } from './processes.mjs';
import { load, ROOT } from './project.mjs';
import { now, promptFor } from './workload.mjs';

const jiti = load('jiti').createJiti(ROOT);
const { responses } = jiti('./test/support/loopback-provider/responses.ts');
const { textIn } = jiti('./test/support/loopback-provider/rules.ts');

const SCRIPT = /turns=(\d+) bytes=(\d+) delay=(\d+) deltas=(\d+) gap=(\d+)/;
const fresh = () => ({ requests: 0, bytes: 0, summaries: 0, peakOpen: 0, firstAt: null });
let counts = fresh();
let open = 0;

async function* timestamps(count, gap) {
  for (let index = 0; index < count; index++) {
    if (gap) await sleep(gap);
    yield `${now()};`;
  }
}

function replyTo({ input, instructions, tools }) {
  const prompt = input.findLast((item) => item.role === 'user' && SCRIPT.test(textIn(item.content)));
  const [script, ...numbers] = SCRIPT.exec(prompt ? textIn(prompt.content) : promptFor());
  if (instructions?.startsWith('You summarise')) {
    counts.summaries++;
    return { deltas: [`The task: ${script}`] };
  }
  const [turns, bytes, delay, deltas, gap] = numbers.map(Number);
  // Earlier turns may have been summarised away, so the last result's call id says how far the run has come.
  const step = Number(input.at(-1).call_id?.split('_')[1] ?? 0);
  if (step < turns) {
    const [{ name, parameters }] = tools;
    const [field] = Object.keys(parameters.properties);
    const given = field === 'step' ? { step, bytes } : { [field]: `${promptFor()} (${step})` };
    const id = `call_${step + 1}_${randomUUID().slice(0, 8)}`;
    return { delay, calls: [{ id, name, arguments: JSON.stringify(given) }] };
  }
  const sent = input.reduce((sum, item) => sum + textIn(item.output).length, 0);
  return { delay, live: gap > 0, deltas: deltas ? timestamps(deltas, gap) : [`${step} turns, ${sent} bytes`] };
}

async function answer(incoming, outgoing) {
  counts.firstAt ??= now();
  const raw = await buffer(incoming);
  counts.requests++;
  counts.bytes += raw.length;
  const body = JSON.parse(raw.toString());
  const { delay, live, deltas = [], calls = [] } = replyTo(body);
  if (delay) await sleep(delay);
  const inputTokens = Math.ceil(raw.length / 4);
  const usage = () => ({ inputTokens, outputTokens: 20, cacheReadTokens: 0, cacheWriteTokens: 0, reasoningTokens: 0 });
  outgoing.setHeader('content-type', body.stream ? 'text/event-stream' : 'application/json');
  let text = '';
  for await (const event of responses.stream({ reasoning: [], deltas, calls, usage }, body)) {
    if (body.stream) text += `event: ${event.type}\ndata: ${JSON.stringify(event)}\n\n`;
    else if (event.type === 'response.completed')
      text = JSON.stringify({ ...event.response, id: `resp_${randomUUID()}`, created_at: 0, model: body.model });
    if (!live) continue;
    outgoing.write(text);
    text = '';
  }
  outgoing.end(text);
}

const server = createServer({ keepAliveTimeout: 600_000 }, (incoming, outgoing) => {
  counts.peakOpen = Math.max(counts.peakOpen, ++open);
  answer(incoming, outgoing)
    .catch((error) => (outgoing.headersSent ? outgoing.destroy() : outgoing.writeHead(400).end(error.stack)))
    .finally(() => open--);
});
await once(server.listen({ port: 0, host: '127.0.0.1', backlog: 4096 }), 'listening');

function takeCounts() {
  const taken = counts;
  counts = fresh();
  return taken;
}
serve({ takeCounts }, `http://127.0.0.1:${server.address().port}/v1`);
