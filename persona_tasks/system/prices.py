"""What a model's tokens cost, by the offline table of `genai-prices`. Functions block."""

import functools
from typing import NamedTuple

from persona_tasks.contract.records import TokenUsage

# Some models cost more above a size of prompt. Each such size is a multiple of this.
_STEP_TOKENS = 4000


class _Rates(NamedTuple):
    """In dollars for a token."""

    fresh: float
    cached: float
    written: float
    written_for_an_hour: float
    output: float


def price_of(model: str, usage: TokenUsage, *, is_sum: bool) -> float | None:
    """None for a model that the table lacks. A sum of calls counts as many small ones."""
    steps = 1 if is_sum else max(1, -(-usage.input_tokens // _STEP_TOKENS))
    if (rates := _rates(model.rpartition("/")[2], steps * _STEP_TOKENS)) is None:
        return None
    fresh = usage.input_tokens - usage.cached_input_tokens - usage.cache_write_tokens
    return (
        rates.fresh * max(0, fresh)
        + rates.cached * usage.cached_input_tokens
        + rates.written * (usage.cache_write_tokens - usage.hour_write_tokens)
        + rates.written_for_an_hour * usage.hour_write_tokens
        + rates.output * usage.output_tokens
    )


@functools.lru_cache(4096)
def _rates(model: str, prompt_tokens: int) -> _Rates | None:
    import genai_prices  # it takes half a second, and many a task names no model

    def price(**counts: int) -> float:
        usage = genai_prices.Usage(input_tokens=prompt_tokens, **counts)
        return float(genai_prices.calc_price(usage, model).total_price) / prompt_tokens

    try:
        return _Rates(
            fresh=price(),
            cached=price(cache_read_tokens=prompt_tokens),
            written=price(cache_write_tokens=prompt_tokens),
            written_for_an_hour=price(
                cache_write_tokens=prompt_tokens, cache_write_1h_tokens=prompt_tokens
            ),
            output=price(output_tokens=prompt_tokens) - price(),
        )
    except (LookupError, ValueError):
        return None
