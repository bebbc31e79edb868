import { appendFile, readdir, readFile } from 'node:fs/promises';
import path from 'node:path';
import { agent, tool } from 'perdure';
import { z } from 'zod';
import { scripted } from './scripted';

const INVOICES = path.join(__dirname, 'invoices');
const LEDGER = process.env.LEDGER ?? 'ledger.jsonl';

const listInvoices = tool({
  name: 'list_invoices',
  description: 'List the files of the unpaid invoices.',
  input: z.object({}),
  effect: 'read',
  run: () => readdir(INVOICES),
});

const readInvoice = tool({
  name: 'read_invoice',
  description: 'Read one invoice.',
  input: z.object({ file: z.string() }),
  effect: 'read',
  run: ({ file }) => readFile(path.join(INVOICES, path.basename(file)), 'utf8'),
});

const pay = tool({
  name: 'pay',
  description: 'Pay an invoice.',
  input: z.object({ invoice: z.string(), supplier: z.string(), usd: z.number().positive() }),
  // A payment must never be made twice, whatever happens to the process.
  effect: 'once',
  approval: ({ usd }) => usd > 1000,
  async run(payment, { idempotencyKey }) {
    await appendFile(LEDGER, `${JSON.stringify({ ...payment, worker: process.pid, idempotencyKey })}\n`);
    return 'paid';
  },
  // If a worker dies in the middle of a payment, the ledger says whether it went through.
  async recover(_payment, { idempotencyKey }) {
    const ledger = await readFile(LEDGER, { encoding: 'utf8', flag: 'a+' });
    return ledger.includes(idempotencyKey) ? { outcome: 'done', value: 'paid' } : { outcome: 'not_done' };
  },
});

export const bookkeeper = agent({
  name: 'bookkeeper',
  model: process.env.MODEL ?? 'scripted:bookkeeper',
  instructions: 'You keep the books. Read each invoice, pay it once, and report what you paid.',
  tools: [listInvoices, readInvoice, pay],
  output: z.object({ paid: z.array(z.string()), totalUsd: z.number() }),
});

export const config = { providers: { scripted } };
