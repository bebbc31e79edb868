import { mkdtempSync, writeFileSync } from 'node:fs';
import path from 'node:path';
import { type AgentResult, connect, type LaunchOptions } from 'perdure';
import { Ledger } from '../chaos/ledger';
import { envOf, eventually, freshQueue } from '../support/harness';
import { type LoopbackRequest, type Respond, startLoopbackProvider } from '../support/loopback-provider';
import { startWorker, type WorkerProcess } from '../support/processes';

export interface Call {
  name: string;
  run: string;
  key: string;
  worker: string;
  at: number;
}

export interface Settings {
  label: string;
  /** Its calls act and never return. */
  hang?: boolean;
  release?: 1 | 2;
  options?: Partial<LaunchOptions>;
}

export const NO_EAGER = { worker: { maxEagerActivityReservationsPerWorkflowTask: 0 } };

/** Calls the tools that the prompt names, one a turn, and then answers with their results. */
export function followPrompt({ prompt, turn, toolResults }: LoopbackRequest) {
  const name = prompt.split(' ')[turn];
  return name ? { calls: [{ name, input: { n: turn } }] } : JSON.stringify(toolResults.map(({ text }) => text));
}

/** A queue, a provider and a ledger for one test. `embedded` gives it a server of its own too. */
export async function openScene(respond: Respond = followPrompt, { embedded = false } = {}) {
  const home = mkdtempSync(path.join(process.env.TEST_HOME!, 'scene-'));
  const ledger = new Ledger<Call>(path.join(home, 'ledger.jsonl'));
  const queue = freshQueue();
  const provider = await startLoopbackProvider(respond);
  const app = await connect({ ...(embedded ? { home } : queue), onWarning: () => undefined });
  const env = { ...provider.env, ...(embedded ? { PERDURE_HOME: home } : envOf(queue)) };
  const workers: WorkerProcess[] = [];
  const calls = (run: string) => ledger.read().filter((call) => call.run === run);
  return {
    app,
    home,
    provider,
    calls,
    /** What ran for a run, and where. */
    trail: (run: string) => calls(run).map(({ name, worker }) => `${name} by ${worker}`),
    reached: (run: string, name: string) => eventually(() => calls(run).some((call) => call.name === name)),
    ask: (id: string, prompt: string, name = 'doer') =>
      app.start<AgentResult>(name, prompt, { id: `${queue.taskQueue}-${id}` }),
    openGate: () => writeFileSync(`${ledger.file}.gate`, ''),
    async worker(settings: Settings) {
      const worker = await startWorker(path.join(__dirname, 'worker.ts'), env, { ...settings, ledger: ledger.file });
      workers.push(worker);
      return worker;
    },
    async close() {
      await Promise.all(workers.map((worker) => worker.kill()));
      await app.close();
      await provider.close();
      expect(provider.rejections).toEqual([]);
    },
  };
}

export type Scene = Awaited<ReturnType<typeof openScene>>;

export function inScene(play: (scene: Scene) => Promise<void>, ...args: Parameters<typeof openScene>) {
  return async () => {
    const scene = await openScene(...args);
    await play(scene).finally(() => scene.close());
  };
}
