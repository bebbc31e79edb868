import { tool } from 'perdure';
import { scriptedModel, type ScriptStep, type TestApp, testApp, type TestAppOptions } from 'perdure/testing';
import { z } from 'zod';

export const model = 'openai:gpt-5';
export const input = z.object({ id: z.string() });
export const call = (name: string, given: Record<string, any> = { id: '7' }) => ({
  toolCalls: [{ name, input: given }],
});

/** What tools and steps have run, in order. It is emptied before each test. */
export const ran: string[] = [];

export function logged(name: string, more: object = {}) {
  const run = ({ id }: { id: string }) => ran.push(name) && `${name} ${id}`;
  return tool({ name, description: `Does ${name}.`, input, effect: 'read', run, ...more });
}

export function step<T>(name: string, value: T, more: object = {}) {
  return { effect: 'once' as const, run: () => (ran.push(name), value as any), ...more };
}

/** Test apps on the suite's server, which close after each test. */
export function useTestApps() {
  const apps: TestApp[] = [];
  beforeEach(() => void ran.splice(0));
  afterEach(() => Promise.all(apps.splice(0).map((app) => app.close())));
  return async (
    definitions: TestAppOptions['definitions'],
    script: ScriptStep[] = [],
    options: Partial<TestAppOptions> = {},
  ) => {
    const scripted = scriptedModel(script);
    const app = await testApp({ address: process.env.TEST_TEMPORAL_ADDRESS, definitions, model: scripted, ...options });
    apps.push(app);
    return Object.assign(app, { requests: scripted.requests });
  };
}
