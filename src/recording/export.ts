import { PerdureError } from '../agent/errors';
import type { Json } from '../agent/json';
import { MEMO, THREAD_TYPE } from '../agent/protocol';
import type { Backend } from '../client/backend';
import { describeRun, ifFound } from '../client/describe';
import { awaitResult } from '../client/result';
import { eachObject, type Execution, isStoreRef, type Recording, recordingOf } from './format';
import { activitiesOf, childrenOf, readExecutions } from './histories';
import { type Redact, redactRecording } from './redact';

export interface ExportOptions {
  /** Replaces text that must not leave production. Default: nothing is replaced. */
  redact?: Redact;
}

/** Records a run or a thread as it stands, with its children, continuations and stored values. It needs no worker. */
export async function exportRun(backend: Backend, id: string, { redact }: ExportOptions = {}): Promise<Recording> {
  const { description, open } = await describeRun(backend, id);
  const name = description.type;
  const executions = await readExecutions(backend, id);
  const ours = description.memo?.[MEMO.run] || executions.flatMap(activitiesOf).every(({ request }) => request?.at);
  if (!ours) throw new PerdureError('not_found', `The workflow "${id}" is not a Perdure run.`);
  const result = open || name === THREAD_TYPE ? null : await awaitResult(backend, id);

  const missing: string[] = [];
  const children = new Set(executions.flatMap(childrenOf));
  for (const child of children) {
    const found = await readExecutions(backend, child).catch(ifFound);
    if (!found) missing.push(child);
    executions.push(...(found ?? []));
    for (const below of found?.flatMap(childrenOf) ?? []) children.add(below);
  }
  const values = await storedValues(backend, executions);
  const content = { id, name, redacted: false, result, missing, executions, values };
  return recordingOf(redact ? redactRecording(content, redact) : content);
}

/** Sealed segments hold references too, so the search goes on through what it finds. */
async function storedValues(backend: Backend, executions: Execution[]): Promise<Recording['values']> {
  const values: Recording['values'] = {};
  const wanted = new Set<string>();
  const search = (value: unknown): void => eachObject(value, (object) => isStoreRef(object) && wanted.add(object.$ref));
  search(executions);
  for (const hash of wanted) search((values[hash] = JSON.parse(await backend.values.read(hash)) as Json));
  return values;
}
