import { describeProviders } from '../../src/activities/providers';
import { caller, useLoopback } from './harness';

const loopback = useLoopback();
const without = (variable: string, value?: string) => ({ ...loopback.server.env, [variable]: value });

test.each([
  ['openai', 'OPENAI_API_KEY', undefined],
  ['anthropic', 'ANTHROPIC_API_KEY', ' \r\n'],
  ['groq', 'GROQ_API_KEY', 'two\nlines'],
  ['compatible', 'COMPATIBLE_BASE_URL', ''],
  ['ollama', 'OLLAMA_BASE_URL', 'not a URL'],
  ['openai', 'PERDURE_STREAM_IDLE_TIMEOUT_MS', 'long'],
])('%s with %s set to %j is a config fault that names the variable', async (provider, variable, value) => {
  const fault = await caller({ env: without(variable, value) }).fault(provider);
  expect(fault).toMatchObject({ kind: 'config', message: expect.stringContaining(variable) });
});

test.each(['opnai', 'constructor', ''])('the unknown provider %j is answered with the known ones', async (provider) => {
  expect(await loopback.fault(provider)).toMatchObject({
    kind: 'config',
    message: expect.stringMatching(/openai, anthropic/),
  });
});

test('variables are trimmed, and read at each call', async () => {
  const env = without('OPENAI_API_KEY', 'an-old-key');
  const { fault, reply } = caller({ env });
  expect((await fault('openai')).kind).toBe('auth');
  env.OPENAI_API_KEY = ` ${loopback.server.env.OPENAI_API_KEY}\r\n`;
  expect((await reply('openai')).stop).toBe('end');
});

test('the idle timeout can be set by its variable', async () => {
  loopback.server.respond(() => ({ fault: 'stall' }));
  const fault = await caller({ env: without('PERDURE_STREAM_IDLE_TIMEOUT_MS', '50') }).fault('openai');
  expect(fault.message).toContain('50 ms');
});

test.each(['chat', 'responses', 'messages'] as const)(
  "a keyless %s server gets its own headers, and nothing of OpenAI's or Anthropic's",
  async (protocol) => {
    const original = { ...process.env };
    const ambient = {
      ...loopback.server.env,
      OPENAI_ORG_ID: 'ambient-org',
      OPENAI_PROJECT_ID: 'ambient-project',
      OPENAI_ADMIN_KEY: 'ambient-admin',
      OPENAI_CUSTOM_HEADERS: 'X-Gateway: ambient-openai\nauthorization: Bearer ambient',
      ANTHROPIC_AUTH_TOKEN: 'ambient-token',
      ANTHROPIC_CUSTOM_HEADERS: 'X-Gateway: ambient-anthropic',
    };
    Object.assign(process.env, ambient);
    try {
      const baseUrl = `${loopback.server.url}/ollama${protocol === 'messages' ? '' : '/v1'}`;
      const { reply } = caller({ providers: { local: { protocol, baseUrl, headers: { 'X-Team': 'blue' } } } });
      await reply('local');
      await reply('openai');
    } finally {
      for (const name of Object.keys(ambient)) delete process.env[name];
      Object.assign(process.env, original);
    }
    const [local, openai] = loopback.server.requests.map(({ headers }) => headers);
    expect(local).toMatchObject({ 'x-team': 'blue' });
    expect(JSON.stringify(local)).not.toMatch(/ambient|loopback-key|authorization/);
    expect(openai).toMatchObject({ 'openai-organization': 'ambient-org', 'x-gateway': 'ambient-openai' });
  },
);

test('a secret header and a partly masked key are kept out of a fault', async () => {
  loopback.server.respond(() => ({ fault: { status: 400, message: 'Saw hunter2 and sk-ab****yz.' } }));
  const providers = { openai: { headers: { 'X-Gateway-Token': 'hunter2' } } };
  const fault = await caller({ env: loopback.server.env, providers }).fault('openai');
  expect(fault.message).toMatch(/Saw \[redacted\] and \[redacted\]\.$/);
});

describe('a provider function', () => {
  const faultOf = (provider: () => unknown) =>
    caller({ env: { OTHER_API_KEY: 'other-secret' }, providers: { mine: provider as never } }).fault('mine');

  test('stands in for a built-in', async () => {
    const reply = { type: 'reply' as const, parts: [], stop: 'end' as const, usage: null };
    expect(await caller({ env: {}, providers: { openai: async () => reply } }).reply('openai')).toBe(reply);
  });

  test('that throws gives a fault without keys, retried only for a passing status', async () => {
    expect(await faultOf(() => Promise.reject(new Error('Broke on other-secret')))).toMatchObject({
      kind: 'rejected',
      message: 'The provider mine threw: Broke on [redacted]',
    });
    const busy = Object.assign(new Error('Busy'), { status: 503 });
    expect(await faultOf(() => Promise.reject(busy))).toMatchObject({
      kind: 'passing',
      message: expect.stringMatching(/Busy/),
    });
  });

  test('that returns something else gives a config fault', async () => {
    expect((await faultOf(() => 'Hello')).kind).toBe('config');
  });
});

test('providers are described without a call', () => {
  const described = describeProviders({ env: { GROQ_API_KEY: 'a', OPENAI_API_KEY: ' ' }, providers: { 'my-lab': {} } });
  expect(described.filter(({ configured }) => configured).map(({ name }) => name)).toEqual(['groq', 'ollama']);
  expect(described.at(-1)).toEqual({ name: 'my-lab', keyVariable: 'MY_LAB_API_KEY', configured: false });
});
