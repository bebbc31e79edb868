import type * as Library from '@pydantic/genai-prices';
import { PerdureError } from '../agent/errors';
import type { Price, TokenUsage } from '../agent/model';

/** Every model is named as `provider:model`. */
export interface Pricing {
  /** The price of one call in US dollars, or null if the model's price is unknown. */
  cost(model: string, usage: TokenUsage): number | null;
  knows(model: string): boolean;
  /** In tokens. For an unknown model, a size that is safe for its provider. */
  contextWindow(model: string): number;
}

interface Listing {
  info: Library.ModelInfo;
  /** The provider with this model alone, which spares a search on each call. */
  provider: Library.Provider;
  name: string;
  priced: boolean;
}

/** The providers that the price list covers, each with the context window assumed for a model that it lacks. */
const LISTED_PROVIDERS = new Map([
  ['openai', 128_000],
  ['anthropic', 200_000],
  ['google', 128_000],
  ['groq', 128_000],
  ['openrouter', 128_000],
  ['deepseek', 64_000],
]);
/** Ollama cuts a longer prompt without a word, unless its server is set up for more. */
const OLLAMA_WINDOW = 4096;
const DEFAULT_WINDOW = 32_000;
/** What may follow a model's name without making it another model. */
const SNAPSHOT = /(-preview)?([-@](\d{4}-\d\d-\d\d|\d{8}|\d\d-\d\d|\d\d-\d{4}|00\d|latest))?$/;

let loaded: typeof Library | undefined;
const library = (): typeof Library => (loaded ??= require('@pydantic/genai-prices') as typeof Library);

/** The list also matches by prefix, which would give a new `x-pro` the price of `x`. */
function namesExactly(match: Library.MatchLogic, name: string): boolean {
  if ('or' in match) return match.or.some((inner) => namesExactly(inner, name));
  if ('and' in match) return false;
  if ('regex' in match) return new RegExp(`^(?:${match.regex})$`).test(name);
  return Object.values(match).some((text) => text.toLowerCase() === name);
}

function lookUp(model: string): Listing | undefined {
  const [providerId = ''] = model.split(':');
  if (!LISTED_PROVIDERS.has(providerId)) return undefined;
  const name = model.slice(providerId.length + 1).toLowerCase();
  const found = library().calcPrice({ input_tokens: 1 }, name, { providerId });
  if (!found) return undefined;
  const { model: info, provider } = found;
  const spellings = [name, name.replace(SNAPSHOT, '')];
  if (!spellings.some((spelling) => spelling === info.id || namesExactly(info.match, spelling))) return undefined;
  const priced = found.total_price > 0 || name.endsWith(':free');
  return { info, provider: { ...provider, models: [{ ...info, match: { equals: name } }] }, name, priced };
}

function checkPrice(model: string, price: Price | undefined): void {
  if (!/^[^:]+:./.test(model))
    throw new PerdureError('invalid_config', `The key "${model}" in prices must have the form provider:model.`);
  const rates = [price?.input, price?.output, price?.cacheRead ?? 0, price?.cacheWrite ?? 0];
  if (!rates.every((rate) => Number.isFinite(rate) && Number(rate) >= 0))
    throw new PerdureError(
      'invalid_config',
      `prices["${model}"] needs input and output in US dollars per million tokens, and no rate may be negative.`,
    );
}

/** Prices from the bundled list of `@pydantic/genai-prices`, under the given overrides. */
export function createPricing(overrides: Record<string, Price> = {}): Pricing {
  const prices = new Map(Object.entries(overrides));
  for (const [model, price] of prices) checkPrice(model, price);
  const listings = new Map<string, Listing | undefined>();
  const listingOf = (model: string): Listing | undefined => {
    if (!listings.has(model)) listings.set(model, lookUp(model));
    return listings.get(model);
  };

  return {
    cost(model, { inputTokens, outputTokens, cacheReadTokens, cacheWriteTokens }) {
      const fresh = Math.max(0, inputTokens - cacheReadTokens - cacheWriteTokens);
      const price = prices.get(model);
      if (price) {
        const { input, output, cacheRead = input, cacheWrite = input } = price;
        return (
          (fresh * input + cacheReadTokens * cacheRead + cacheWriteTokens * cacheWrite + outputTokens * output) / 1e6
        );
      }
      const listing = listingOf(model);
      if (!listing?.priced) return null;
      const usage = {
        input_tokens: fresh + cacheReadTokens + cacheWriteTokens,
        cache_read_tokens: cacheReadTokens,
        cache_write_tokens: cacheWriteTokens,
        output_tokens: outputTokens,
      };
      return library().calcPrice(usage, listing.name, { provider: listing.provider })?.total_price ?? null;
    },
    knows: (model) => prices.has(model) || listingOf(model)?.priced === true,
    contextWindow(model) {
      const [provider = ''] = model.split(':');
      const assumed = LISTED_PROVIDERS.get(provider) ?? (provider === 'ollama' ? OLLAMA_WINDOW : DEFAULT_WINDOW);
      return listingOf(model)?.info.context_window ?? assumed;
    },
  };
}
