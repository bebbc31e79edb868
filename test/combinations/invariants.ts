import type { RunEvent } from 'perdure';
import { replay } from 'perdure/testing';
import { collect, textFrom } from '../support/harness';
import { impliedCode } from './features';
import type { Played } from './play';
import { LARGE, type Scenario } from './scenario';

const codeOf = (result) => ('success' in result ? result.errorCode : (result.error?.code ?? null));
const labels = (deeds: { label: string }[]) => deeds.map(({ label }) => label).sort();
const only = <Type extends RunEvent['type']>(events: RunEvent[], type: Type) =>
  events.filter((event): event is RunEvent & { type: Type } => event.type === type);
const clerkText = (events: RunEvent[], { clerk }: Scenario) =>
  textFrom(events.filter(({ name }) => name === clerk.name).map((event) => ({ ...event, depth: 0 })));

export const INVARIANTS: Record<string, (played: Played, scenario: Scenario) => unknown> = {
  'the outcome is the one that the features imply'({ result, cancelled, events }, { features, expected }) {
    if (!cancelled || codeOf(result) !== 'cancelled')
      expect({ code: codeOf(result), error: result.error }).toMatchObject({ code: impliedCode(features) });
    expect(only(events, 'end').map((event) => event.result)).toEqual([result]);
    if (codeOf(result) !== null) return;
    expect(result.output).toEqual(expected.output);
    if (!('success' in result)) return;
    expect(result.modelName).toMatch(features.handoff ? /closer$/ : /main$/);
    expect(result.goalMet).toBe(features.goal ? features.goal !== 'never met' : null);
    expect(result.toolCallResults[0].output === LARGE).toBe(features.large);
  },

  'usage is what was billed'({ result, cancelled, events }, { billed }) {
    const sum = ({ tokensUsed }) => tokensUsed.inputTokens + tokensUsed.outputTokens;
    if (!cancelled && billed.brokenStreams === 0) expect(result.usageComplete).toBe(true);
    if (result.usageComplete || !cancelled) expect(sum(result)).toBe(billed.tokens);
    else expect(sum(result)).toBeLessThanOrEqual(billed.tokens);
    expect(only(events, 'usage').reduce((total, event) => total + sum(event), 0)).toBe(sum(result));
  },

  'each tool call has exactly one result'({ events }) {
    const ids = (type: 'tool_call' | 'tool_result') =>
      only(events, type).map(({ runId, toolCallId }) => `${runId} ${toolCallId}`);
    expect(ids('tool_result').sort()).toEqual([...new Set(ids('tool_call'))].sort());
    expect(ids('tool_call')).toHaveLength(ids('tool_result').length);
  },

  'an effect happens once, and only as it was approved'({ result }, { features, payments, deeds }) {
    const payees = features.approval === 'reject' ? [] : features.subAgent ? ['clerk', 'helper'] : ['clerk'];
    const due = payees.map((payee) => ({ payee, cents: features.approval === 'edit' ? 500 : 900 }));
    const cutShort = ['cancelled', 'budget_exceeded'].includes(codeOf(result));
    expect(payments).toEqual(cutShort ? due.slice(0, payments.length) : due);
    expect(labels(deeds.done)).toEqual([...new Set(labels(deeds.done))]);
  },

  "the reader's text ends with the result's"({ result, events }, scenario) {
    const { features, expected } = scenario;
    const text = clerkText(events, scenario);
    if (features.guardrails) expect(text).not.toContain('secret');
    if (codeOf(result) !== null) return;
    expect(result.text ?? expected.text).toBe(expected.text);
    expect(text.slice(-expected.text.length)).toBe(expected.text);
    expect(text).not.toMatch(/breaks|Oops|will not|Well/);
  },

  async 'a reader who comes after the end gets the same'({ handle, events, result }, scenario) {
    const late = await collect(handle.events());
    const recorded = (all: RunEvent[]) =>
      all
        .filter(({ type }) => !['turn', 'text', 'reasoning', 'reset'].includes(type))
        .map(({ type, runId }) => `${runId} ${type}`)
        .sort();
    expect(recorded(events)).toEqual(recorded(late));
    if (codeOf(result) === null) expect(clerkText(events, scenario)).toBe(clerkText(late, scenario));
  },

  async 'nothing is left pending'({ handle, events }) {
    expect(await handle.pending()).toEqual([]);
    const ids = (type: 'approval' | 'decision') => only(events, type).map(({ id }) => id);
    expect(ids('decision').sort()).toEqual(ids('approval').sort());
  },

  'a workflow that fails undoes all it did, in reverse'({ result, cancelled }, { deeds }) {
    const { done, undone, takenBack } = deeds;
    if (codeOf(result) === null) return expect(undone).toEqual([]);
    const ranks = undone.map(({ rank }) => rank);
    expect(ranks).toEqual([...ranks].sort((a, b) => b - a));
    // A step that a cancel cut short is undone even if it had not begun.
    const reversed = labels([...undone, ...takenBack]);
    expect(reversed).toEqual(cancelled ? expect.arrayContaining(labels(done)) : labels(done));
  },

  async 'the exported recording replays clean'({ handle, result }, { target }) {
    const report = await replay(await handle.export(), { definitions: [target] });
    expect(report.differences).toEqual([]);
    expect(report.result).toEqual(result);
  },
};
