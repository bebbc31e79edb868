// The same actions, through the library and through the command. Each command is a new process.
import { writeFileSync } from 'node:fs';
import path from 'node:path';
import { perdure } from '../harness/command.mjs';
import { scratch } from '../harness/processes.mjs';
import { load } from '../harness/project.mjs';
import { inPool } from '../harness/workload.mjs';
import { definitions } from './definitions.mjs';

const MODULE = path.join(import.meta.dirname, 'definitions.mjs');

function library(app) {
  return {
    run: (name, input, id) => app.run(name, input, { id }),
    async stream(name, input) {
      let text = '';
      for await (const event of app.stream(name, input)) if (event.type === 'text') text += event.text;
      return text;
    },
    async chat(name, id, messages) {
      const thread = app.thread(name, id);
      return inPool(messages, 1, async (message) => (await thread.run(message)).output);
    },
    approve: (id, item) => app.get(id).approve(item),
    answer: (id, item, value) => app.get(id).answer(item, value),
    signal: (id, event, payload) => app.get(id).signal(event, payload),
    list: (limit) => app.list({ limit }),
    export: (id) => app.get(id).export(),
    replay: async (recording) => (await load('perdure/testing').replay(recording, { definitions })).ok,
  };
}

function cli({ address, store }) {
  const env = { TEMPORAL_ADDRESS: address, PERDURE_STORE: store, PERDURE_TASK_QUEUE: 'cli' };
  const command = (...parameters) => perdure(parameters, { env });
  const json = async (...parameters) => JSON.parse(await command(...parameters, '--json'));
  return {
    run: (name, input, id) => json('run', MODULE, name, input, ...(id ? ['--id', id] : [])),
    stream: async (name, input) => (await command('run', MODULE, name, input)).trim(),
    async chat(name, id, messages) {
      const output = await perdure(['chat', MODULE, name, '--thread', id], { env, input: messages.join('\n') });
      return output.split('\n').filter(Boolean);
    },
    approve: (id, item) => command('approve', id, item),
    answer: (id, item, value) => command('answer', id, item, value),
    signal: (id, event, payload) => command('signal', id, event, payload),
    // A listing is of one task queue, and the runs to list are on the library's.
    list: async (limit) =>
      JSON.parse(await perdure(['runs', '--json', '--limit', limit], { env: { ...env, PERDURE_TASK_QUEUE: '' } })),
    async export(id) {
      const file = path.join(scratch(), 'recording.json');
      writeFileSync(file, await command('export', id));
      return file;
    },
    // A difference is a failed command.
    replay: (file) => command('replay', MODULE, file).then(() => true),
  };
}

export const DRIVERS = { library, cli: (_app, place) => cli(place) };
