import { PerdureError } from '../agent/errors';
import { isPlainObject } from '../agent/json';
import type { Plan } from '../agent/plan';
import { childIdOf } from '../agent/protocol';
import { eachObject, isStoreRef, type RecordingContent } from './format';
import { plannedNodes } from './planned-nodes';

/**
 * Gives what a recording is to hold in place of some text. `key` is the name of the field that holds it, if any.
 * It must give the same answer for the same text, and leave its own answers as they are.
 */
export type Redact = (text: string, key: string | undefined) => string;

/** Puts every string of a JSON value to the hook: field names too, and those inside JSON text, such as a call's arguments. */
export function redactValue<T>(value: T, redact: Redact, fixed: ReadonlyMap<string, string> = new Map()): T {
  const text = (given: string, key?: string): string => {
    const kept = fixed.get(given);
    if (kept !== undefined) return kept;
    const inner = inside(given);
    const result: unknown = redact(inner, key);
    if (typeof result !== 'string')
      throw new PerdureError('invalid_input', 'The redact hook must return text, also when it changes nothing.');
    if (result === inner || jsonIn(inner) === undefined || jsonIn(result) !== undefined) return result;
    // The strings of this JSON are done, so the hook has only tripped on an escape, unless it minds what is around them.
    const frame = inner.replace(/"(?:[^"\\]|\\.)*"/g, '""');
    return redact(frame, key) === frame ? inner : result;
  };
  const inside = (given: string): string => {
    const parsed = jsonIn(given);
    const redacted = JSON.stringify(walk(parsed));
    return redacted === JSON.stringify(parsed) ? given : redacted;
  };
  const walk = (item: unknown, key?: string): unknown => {
    if (typeof item === 'string') return text(item, key);
    if (Array.isArray(item)) return item.map((element) => walk(element, key));
    if (!isPlainObject(item)) return item;
    return Object.fromEntries(Object.entries(item).map(([name, field]) => [text(name), walk(field, name)]));
  };
  return walk(value) as T;
}

function jsonIn(text: string): unknown {
  try {
    return /^\s*[[{]/.test(text) ? JSON.parse(text) : undefined;
  } catch {
    return undefined;
  }
}

/** Of Temporal's own fields, those that can hold users' text. */
const TEXT_FIELDS = ['workflowId', 'message', 'reason', 'cause'];

export function redactRecording(content: RecordingContent, hook: Redact): RecordingContent {
  const found = new Map<string, string>();
  redactWith(content, (text, key) => {
    const replacement = hook(text, key);
    // A plain word could be one of Perdure's own, such as a status.
    if (replacement !== text && /[^a-z_.]/.test(text) && text.length > 2 && hook(text, undefined) === text) {
      found.set(text, replacement);
      found.set(JSON.stringify(text).slice(1, -1), String(JSON.stringify(replacement)).slice(1, -1));
    }
    return text;
  });
  if (found.size === 0) return redactWith(content, hook);
  // What the hook knows only by its field can also stand in a prompt or an answer, where it has none.
  const longestFirst = [...found.keys()].sort((a, b) => b.length - a.length);
  const choice = longestFirst.map((text) => text.replace(/[\\^$.*+?()[\]{}|/]/g, '\\$&')).join('|');
  const anywhere = new RegExp(`(?:(?<![\\p{L}\\d])|(?<=\\\\[nrt]))(?:${choice})(?![\\p{L}\\d])`, 'gu');
  return redactWith(content, (text, key) => {
    const own = hook(text, key);
    return typeof own === 'string' ? own.replace(anywhere, (match) => found.get(match)!) : own;
  });
}

function redactWith(content: RecordingContent, redact: Redact): RecordingContent {
  const fixed = fixedNames(content, redact);
  const clean = <T>(value: T): T => redactValue(value, redact, fixed);
  const event = (item: unknown, key = ''): unknown => {
    if (typeof item === 'string') return TEXT_FIELDS.includes(key) ? clean(item) : item;
    if (Array.isArray(item)) return item.map((element) => event(element));
    if (!isPlainObject(item)) return item;
    if ('$json' in item) return { $json: clean(item.$json) };
    return Object.fromEntries(Object.entries(item).map(([name, field]) => [name, event(field, name)]));
  };
  return {
    ...content,
    id: clean(content.id),
    redacted: true,
    result: clean(content.result),
    missing: clean(content.missing),
    executions: content.executions.map(({ id, events }) => ({ id: clean(id), events: event(events) as typeof events })),
    values: Object.fromEntries(Object.entries(content.values).map(([hash, value]) => [hash, clean(value)])),
  };
}

/**
 * A workflow derives ids from hashes, and on replay must find the same ids in history. So hashes are kept from the
 * hook, to which they can look like card numbers or keys, and a child's id changes only as its root's does.
 */
function fixedNames(content: RecordingContent, redact: Redact): Map<string, string> {
  const fixed = new Map<string, string>();
  const keep = (name: unknown): unknown => typeof name === 'string' && fixed.set(name, name);
  eachObject([content.executions, content.values], (object) => {
    if (isStoreRef(object)) keep(object.$ref);
    if ('firstExecutionRunId' in object && 'workflowType' in object) keep(object.firstExecutionRunId);
    if ('since' in object && 'request' in object) keep(object.id);
    if ('op' in object && 'at' in object) keep(object.approved);
    // The marker by which Temporal matches a local activity.
    if ('activity_type' in object && 'seq' in object) keep(object.activity_id);
    if (typeof object.digest === 'string' && /^[\da-f]{16}$/.test(object.digest)) keep(object.digest);
    if ('policy' in object) keep(object.fingerprint);
    keep((object.workflowType as { name?: string } | undefined)?.name);
    if ('entry' in object && 'settings' in object && isPlainObject(object.plan))
      namesIn(object.plan as unknown as Plan).forEach(keep);
  });
  const clean = (id: string): string => redactValue(id, redact);
  for (const id of [...content.executions.map((execution) => execution.id), ...content.missing]) {
    const [, root, hash] = /^(.*)~([\da-f]{16})$/s.exec(id) ?? [];
    fixed.set(id, root === undefined ? clean(id) : childIdOf(clean(root), hash!));
  }
  return fixed;
}

/** Replay finds today's code by these. */
function namesIn(plan: Plan): (string | undefined)[] {
  if (plan.kind === 'agent')
    return Object.entries(plan.tools).flatMap(([name, { child, handoff }]) => [name, child?.name, handoff?.name]);
  return [...plannedNodes(plan.nodes).values()].flatMap(({ plan: node }) => [
    node.name,
    'target' in node ? node.target.name : undefined,
  ]);
}
