import type { Message, ModelReply, Provider } from 'perdure';

/** Stands in for a model, so that the example needs no key. It acts on what the tools really returned. */
export const scripted: Provider = async ({ messages }) => {
  const [listing, invoices, receipts] = messages.filter((message) => message.role === 'tool').map(textsOf);
  if (!listing) return call('list_invoices', [{}]);
  const files = (JSON.parse(listing[0]!) as string[]).map((file) => ({ file }));
  if (!invoices) return call('read_invoice', files);
  const payments = invoices.map((text) => ({
    invoice: /Invoice (\d+)/.exec(text)?.[1],
    supplier: /Supplier: (.+)/.exec(text)?.[1],
    usd: Number(/Total: ([\d.]+)/.exec(text)?.[1]),
  }));
  if (!receipts) return call('pay', payments);
  const paid = payments.filter((_payment, index) => receipts[index] === 'paid');
  const report = { paid: paid.map(({ invoice }) => invoice), totalUsd: paid.reduce((sum, { usd }) => sum + usd, 0) };
  return reply([{ type: 'text', text: JSON.stringify(report) }]);
};

function textsOf({ results }: Message & { role: 'tool' }): string[] {
  return results.map(({ content }) => content.map((part) => (part.type === 'text' ? part.text : '')).join(''));
}

function call(name: string, inputs: object[]): ModelReply {
  return reply(
    inputs.map((input, index) => ({
      type: 'tool_call',
      id: `${name}_${index}`,
      name,
      arguments: JSON.stringify(input),
    })),
  );
}

function reply(parts: ModelReply['parts']): ModelReply {
  const usage = { inputTokens: 0, outputTokens: 0, cacheReadTokens: 0, cacheWriteTokens: 0, reasoningTokens: 0 };
  return { type: 'reply', parts, stop: 'end', usage };
}
