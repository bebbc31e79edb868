import { calcPrice } from '@pydantic/genai-prices';
import { createPricing } from '../../src/activities/pricing';

const usage = {
  inputTokens: 10_000,
  outputTokens: 500,
  cacheReadTokens: 6000,
  cacheWriteTokens: 1000,
  reasoningTokens: 200,
};
const pricing = createPricing();

test.each([
  'openai:gpt-6-luna',
  'openai:gpt-5-mini-2025-08-07',
  'anthropic:claude-sonnet-5-5',
  'anthropic:claude-haiku-4-5-20251001',
  'google:gemini-3.8-flash',
  'groq:openai/gpt-oss-120b',
  'openrouter:anthropic/claude-sonnet-4.5',
  'deepseek:deepseek-v4-pro',
])('%s costs what the price list says, for small and large calls', (model) => {
  const [providerId, name] = model.split(':');
  for (const inputTokens of [10_000, 400_000]) {
    const counts = { input_tokens: inputTokens, output_tokens: 500, cache_read_tokens: 6000, cache_write_tokens: 1000 };
    expect(pricing.cost(model, { ...usage, inputTokens })).toBe(calcPrice(counts, name!, { providerId })!.total_price);
  }
  expect(pricing.knows(model)).toBe(true);
});

test.each([
  'openai:gpt-99',
  'anthropic:claude-sonnet-4-6-turbo',
  'google:gemini-3.8-flash-ultra',
  'deepseek:deepseek-v4-pro-max',
  'ollama:gpt-6-luna',
  'compatible:gpt-6-luna',
  'constructor',
])('%s has no price, even where a known name resembles it', (model) => {
  expect([pricing.cost(model, usage), pricing.knows(model)]).toEqual([null, false]);
});

test('an override wins, and its cache prices default to its input price', () => {
  const custom = createPricing({
    'openai:gpt-6-luna': { input: 2, output: 10, cacheRead: 0.5 },
    'ollama:qwen3:8b': { input: 0, output: 0 },
  });
  expect(custom.cost('openai:gpt-6-luna', usage)).toBe((4000 * 2 + 6000 * 0.5 + 500 * 10) / 1e6);
  expect([custom.cost('ollama:qwen3:8b', usage), custom.knows('ollama:qwen3:8b')]).toEqual([0, true]);
});

test('a bad override is refused by name', () => {
  expect(() => createPricing({ 'gpt-6': { input: 1, output: 1 } })).toThrow(/"gpt-6".*provider:model/);
  expect(() => createPricing({ 'a:b': { input: 1 } as never })).toThrow(/"a:b".*output/);
});

test('more cached tokens than input tokens are still priced', () => {
  expect(pricing.cost('openai:gpt-6-luna', { ...usage, inputTokens: 1 })).toBeGreaterThan(0);
});

test("the context window is the list's, or a safe one for the provider", () => {
  const models = ['anthropic:claude-sonnet-5-5', 'anthropic:claude-next', 'ollama:qwen3', 'mine:model'];
  expect(models.map((model) => pricing.contextWindow(model))).toEqual([1_000_000, 200_000, 4096, 32_000]);
});
