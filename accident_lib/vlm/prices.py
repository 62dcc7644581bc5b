"""What a model's tokens cost: PRICE, or else the list price that came with genai-prices. Nothing is fetched."""

import math
from contextlib import suppress
from functools import cache
from importlib import import_module
from typing import NamedTuple

from accident_lib import settings
from accident_lib.errors import RunError
from accident_lib.runtime import extras
from accident_lib.vlm.providers import split_name

TYPICAL_REQUEST = 10_000  # tokens: some prices rise with a request's size


class Price(NamedTuple):
    prompt: float  # dollars a million tokens
    reply: float

    def of(self, prompt_tokens: float, reply_tokens: float) -> float:
        return (self.prompt * prompt_tokens + self.reply * reply_tokens) / 1e6


def dollars_in(name: str, count: int, example: str) -> list[float]:
    """The amounts in a variable; none if it is not set."""
    text = settings.variable(name)
    with suppress(ValueError):
        amounts = [float(part.removeprefix("$")) for part in text.split()]
        if len(amounts) in (0, count) and all(0 <= each < math.inf for each in amounts):
            return amounts
    raise RunError(f"{name} takes dollars, as in {name}={example}, not '{text}'.")


def budget() -> float | None:
    return next(iter(dollars_in("BUDGET", 1, "2.50")), None)


@cache
def list_price(name: str, provider_id: str, url: str) -> Price | None:
    extras.require(["genai_prices"], name)
    # Not a plain import, or every stage with a model would seem to need this library.
    prices = import_module("genai_prices")
    usage = prices.Usage(input_tokens=TYPICAL_REQUEST, output_tokens=TYPICAL_REQUEST)
    try:
        found = prices.calc_price(
            usage, name, **({"provider_id": provider_id} if provider_id else {"provider_api_url": url})
        )
    except LookupError:
        return None
    return Price(*(float(amount) * 1e6 / TYPICAL_REQUEST for amount in (found.input_price, found.output_price)))


def price_of(model: str) -> Price | None:
    """None if it is unknown. A provider's server on this machine is free."""
    if given := dollars_in("PRICE", 2, '"0.30 2.50" for a million tokens in and out'):
        return Price(*given)
    provider, name = split_name(model)
    if provider and provider.local_url:
        return Price(0, 0)
    if provider and provider.price_list:
        return list_price(name, provider.price_list, "")
    url = settings.variable("ENDPOINT")
    return list_price(name, "", url) if url.startswith("https://") else None


def may_cost_money(model: str) -> bool:
    """An ENDPOINT with no known price is taken to be the user's own server."""
    price = price_of(model)
    return any(price) if price else bool(split_name(model)[0])
