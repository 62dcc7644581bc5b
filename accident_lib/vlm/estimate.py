"""What requests would cost, from a dry run: recipes run as usual, but a request that misses the cache is not sent."""

from collections.abc import Mapping
from dataclasses import astuple, dataclass

from accident_lib import settings
from accident_lib.errors import RunError
from accident_lib.vlm.bill import in_dollars
from accident_lib.vlm.model import Model
from accident_lib.vlm.prices import Price, price_of
from accident_lib.vlm.providers import split_name

MOST_WITHOUT_BUDGET = 5.0  # dollars
UNKNOWN_PRICE = Price(5, 25)  # stands in for a hosted model that is in no price list: dearer than most
BYTES_PER_PIXEL = 0.19  # of a JPEG at our quality, in base64
UPLOAD_RATE = 2.5e6  # bytes a second
HOSTED_SECONDS = 5.0  # for a request, until a trial has measured it
GPU_RATE = 2400  # prompt tokens a second: the winner's 13 hours for the benchmark


@dataclass(frozen=True)
class Estimate:
    requests: int = 0
    cache_hits: int = 0
    prompt_tokens: int = 0
    reply_tokens: int = 0
    upload_bytes: int = 0
    seconds: float = 0.0
    dollars: float = 0.0  # at known prices
    unpriced_dollars: float = 0.0  # at UNKNOWN_PRICE

    @classmethod
    def of(cls, model: Model, usage: Mapping[str, int]) -> "Estimate":
        """From the usage that a dry run's exchanges add up to."""
        requests = usage.get("requests", 0) - usage.get("cache_hits", 0)
        tokens = usage.get("unsent_prompt_tokens", 0), usage.get("unsent_reply_tokens", 0)
        provider, _ = split_name(model.name)
        price = price_of(model.name) if model.backend == "server" else None
        is_remote = bool(settings.variable("ENDPOINT") or (provider and not provider.local_url))
        upload = usage.get("unsent_bytes", 0) * is_remote
        seconds = tokens[0] / GPU_RATE
        if is_remote:
            each = model.connection.findings().seconds or HOSTED_SECONDS
            seconds = max(requests * each / settings.concurrency(), upload / UPLOAD_RATE)
        unpriced = UNKNOWN_PRICE.of(*tokens) if provider and not price else 0.0
        return cls(
            requests,
            usage.get("cache_hits", 0),
            *tokens,
            upload,
            seconds,
            price.of(*tokens) if price else 0.0,
            unpriced,
        )

    def __add__(self, other: "Estimate") -> "Estimate":
        return Estimate(*(own + added for own, added in zip(astuple(self), astuple(other))))

    def require_affordable(self) -> None:
        """For a run without a BUDGET. What a sweep's or an ablation's earlier runs have spent counts too."""
        dollars = self.dollars + float(settings.variable("ACCIDENT_SPENT", "0")) * bool(self.requests)
        if self.unpriced_dollars and dollars + self.unpriced_dollars > MOST_WITHOUT_BUDGET:
            raise RunError(
                f"This run would send {self.prompt_tokens:,} tokens to a model whose price we do not know. "
                'Give PRICE="IN OUT", in dollars a million tokens.'
            )
        if dollars > MOST_WITHOUT_BUDGET:
            raise RunError(
                f"This run would cost about {in_dollars(dollars)}, and above {in_dollars(MOST_WITHOUT_BUDGET)} it "
                "needs a BUDGET: the most that it may spend, in dollars. `make estimate` has the details."
            )
