import assert from 'node:assert/strict';
import { researcher } from '../harness/definitions.mjs';
import { load } from '../harness/project.mjs';
import { median } from '../harness/report.mjs';
import { executionsSoFar, inPool, promptFor, range, timed, verifyResult } from '../harness/workload.mjs';

const definitions = [researcher];

export async function replays({ launch, scaled }) {
  const script = { turns: 10, bytes: 2048 };
  const app = await launch({ definitions });
  const handles = await inPool(range(scaled(100)), 20, async () => {
    const handle = await app.start(researcher, promptFor(script));
    await handle.result();
    return handle;
  });
  const exporting = await timed(() => inPool(handles, 1, (handle) => handle.export()));
  await app.close();

  const { replay } = load('perdure/testing');
  const executions = executionsSoFar();
  const { ms, value } = await timed(() =>
    inPool(exporting.value, 1, (recording) => timed(() => replay(recording, { definitions }))),
  );
  for (const { value: report } of value) {
    assert.deepEqual(report.differences, []);
    verifyResult(report.result, script);
  }
  assert.equal(executionsSoFar(), executions, 'A replay runs no tool.');
  return [
    [`Exporting ${handles.length} runs of 10 turns, s`, exporting.ms / 1000],
    ['Replaying them one by one, s', ms / 1000],
    ['The first replay, ms', value[0].ms],
    ['The median replay, ms', median(value.map((replayed) => replayed.ms))],
  ];
}

export async function scripted() {
  const test = async () => {
    const { scriptedModel, testApp } = load('perdure/testing');
    const call = (step) => ({ toolCalls: [{ name: 'lookup', input: { step, bytes: 64 } }] });
    const app = await testApp({ definitions, model: scriptedModel([call(0), call(1), 'Found it.']) });
    const { ms, value } = await timed(() => app.run(researcher, 'Find it.'));
    await app.close();
    assert.equal(value.output, 'Found it.');
    assert.equal(value.toolCallResults.length, 2);
    return ms;
  };
  const [first, ...later] = await inPool(range(8), 1, () => timed(test));
  return [
    ['The first scripted test of three turns, with its server, ms', first.ms],
    ['A later one, from `testApp` to `close`, median ms', median(later.map(({ ms }) => ms))],
    ['Its run alone, median ms', median(later.map(({ value }) => value))],
  ];
}
