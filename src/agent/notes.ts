import { parseArguments } from './ending';
import type { Stored } from './entries';
import type { EventBody, Pending } from './events';
import { callsOf, textOf } from './messages';
import type { Content, Note, PendingItem } from './protocol';

type Fetch = <T>(stored: Stored<T>) => Promise<T>;

/** The events that a note stands for. `content` is the reply that it refers to. */
export async function eventsOf(
  note: Note,
  content: Content | undefined,
  runId: string,
  load: Fetch,
): Promise<EventBody[]> {
  switch (note.type) {
    case 'start':
      return [{ type: 'start', kind: note.kind, input: (content?.input && (await load(content.input))) ?? null }];
    case 'reply': {
      if (content?.entry?.kind !== 'reply') return [];
      const { ids = [] } = content.entry;
      const parts = await load(content.entry.parts);
      const said = (['reasoning', 'text'] as const).map((type) => ({
        type,
        text: note.withheld ? '' : textOf(parts, type),
      }));
      const calls = callsOf(parts).map((call, index): EventBody => {
        return {
          type: 'tool_call',
          toolCallId: ids[index]!,
          toolName: call.name,
          input: parseArguments(call) ?? call.arguments,
        };
      });
      return [...said, ...calls];
    }
    case 'release':
      return content?.passed ? [{ type: 'text', text: await load(content.passed) }] : [];
    case 'result': {
      const entry = note.entry ?? content?.entry;
      if (entry?.kind !== 'result') return [];
      const { isError = false, durationMs } = entry;
      const outcome = {
        output: await load(entry.output),
        isError,
        executed: durationMs !== undefined,
        durationMs: durationMs ?? 0,
      };
      return [{ type: 'tool_result', toolCallId: note.id, toolName: note.name, ...outcome }];
    }
    case 'billed':
      return [{ type: 'usage', model: note.model, tokensUsed: note.usage!, estimatedCostUsd: note.cost ?? null }];
    case 'pending':
      return [{ type: 'approval', ...(await pendingOf(note.item, runId, load)) }];
    case 'withdraw':
      return [];
    default:
      return [note];
  }
}

export async function pendingOf(
  { id, request, since, expiresAt }: PendingItem,
  runId: string,
  load: Fetch,
): Promise<Pending> {
  const times = {
    since: new Date(since).toISOString(),
    ...(expiresAt ? { expiresAt: new Date(expiresAt).toISOString() } : {}),
  };
  return { id, runId, ...(await load(request)), ...times };
}
