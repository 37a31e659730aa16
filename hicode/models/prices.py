"""Prices and window sizes, from the data that genai-prices ships. No network is used."""

from hicode.events import Usage


def cost(model: str, provider: str | None, usage: Usage) -> float | None:
    import genai_prices  # slow, and not needed before the first reply

    cached = min(usage.cached_tokens, usage.input_tokens)
    tokens = genai_prices.Usage(
        input_tokens=usage.input_tokens,
        output_tokens=usage.output_tokens,
        cache_read_tokens=cached,
        cache_write_tokens=min(usage.cache_write_tokens, usage.input_tokens - cached),
    )
    try:
        return float(genai_prices.calc_price(tokens, model, provider_id=provider).total_price)
    except (LookupError, ValueError):
        return None


def window(model: str, provider: str | None) -> int | None:
    import genai_prices

    try:
        return genai_prices.calc_price(genai_prices.Usage(), model, provider_id=provider).model.context_window
    except (LookupError, ValueError):
        return None
