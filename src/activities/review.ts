import type { ReplyEntry } from '../agent/entries';
import { messageOf } from '../agent/errors';
import { guard } from '../agent/guardrails';
import { clone, type Json } from '../agent/json';
import { textOf } from '../agent/messages';
import { type Handler } from './context';
import { jsonIn, parseToJson } from '../agent/validation';
import { zodOf } from './zod-of';

export const review: Handler<'review'> = async (request, operation) => {
  const { values } = operation.host;
  const agent = await operation.agent();
  const prompt = await values.load((await operation.plan()).prompt!);
  const reply = await operation.journal.at<'reply'>(request.reply);
  const call = await operation.checkContext();
  const active = await operation.agent(request.active);

  let text = textOf(await values.load(reply.parts));
  let rewritten: ReplyEntry | undefined;
  // After a handoff, the answer must satisfy both the agent that gave it and the one that was asked.
  const checks = [active.guardrails?.output ?? [], active === agent ? [] : (agent.guardrails?.output ?? [])].flat();
  const verdict = await guard(checks, text, (value) => value, call);
  if (verdict.action !== 'allow')
    return { status: verdict.action === 'deny' ? 'denied' : 'halted', message: verdict.reason };
  if (verdict.rewritten) {
    text = String(verdict.value);
    rewritten = { ...reply, parts: await operation.pack([{ type: 'text' as const, text }], 'The rewritten answer') };
  }
  const reviewed = { rewritten, passed: request.withheld && (await operation.pack(text, 'The answer')) };

  let output: Json = text;
  if (prompt.output) {
    const schema = (prompt.outputPerRun ? undefined : agent.output) ?? (await zodOf(prompt.output));
    const json = jsonIn(text);
    const parsed = json.ok ? await parseToJson(schema, json.value) : json;
    if (!parsed.ok) return { status: 'invalid', message: parsed.message, ...reviewed };
    output = parsed.value ?? null;
  }
  if (request.gated && active.accept) {
    try {
      const accepted = await active.accept({ text, output: clone(output), model: reply.model }, call);
      if (!accepted) return { status: 'rejected', message: 'accept turned the answer down.' };
    } catch (error) {
      return { status: 'rejected', message: `accept failed: ${messageOf(error)}` };
    }
  }
  return { status: 'done', structured: prompt.output && (await operation.pack(output, 'The output')), ...reviewed };
};
