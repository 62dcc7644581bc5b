"""What is usual for a kind of clip: when, where and which type. Each prior starts flat and learns from examples."""

from dataclasses import dataclass, replace

import numpy as np

from accident_lib import TYPES
from accident_lib.decide.mixture import Mixture, shares
from accident_lib.metrics import bell

DURATION_STEP = 0.1  # clips whose lengths are within about 10% share a prior
FLAT_EXAMPLES, LEARNED_EXAMPLES = 5.0, 20.0  # how many labels a flat start is worth, and one learned without labels


@dataclass(frozen=True)
class PlacePrior:
    """Fixed bumps over time or over the frame, whose weights depend on the clip's duration."""

    centres: np.ndarray  # (bumps, dimensions)
    widths: np.ndarray  # like centres
    weights: np.ndarray  # (duration groups, bumps)
    base: np.ndarray  # like weights: what learning starts from, in examples; 0 past the clip's end
    pooling: np.ndarray  # (groups, groups): how much an example in one group counts in another

    def groups(self, duration: np.ndarray) -> np.ndarray:
        return np.minimum(np.log1p(duration) / DURATION_STEP, len(self.weights) - 1).astype(int)

    def of(self, duration: np.ndarray) -> Mixture:
        shape = (len(duration), *self.centres.shape)
        means, variances = np.broadcast_to(self.centres, shape), np.broadcast_to(self.widths**2, shape)
        return Mixture(self.weights[self.groups(duration)], means, variances)

    def learned(self, duration: np.ndarray, places: np.ndarray, counts: np.ndarray) -> "PlacePrior":
        """One EM step towards `places` (clips, examples, dimensions), each of which counts as `counts` crashes."""
        per_bump = (counts[:, None] @ shares(self.of(duration).parts_at(places)))[:, 0]
        pooled = self.pooling[:, self.groups(duration)] @ per_bump
        return replace(self, weights=shares(pooled * (self.base > 0) + self.base))

    def as_base(self) -> "PlacePrior":
        """The same prior, which further learning starts from."""
        return replace(self, base=self.base + self.weights * LEARNED_EXAMPLES)


def flat_time_prior(longest: float, first_width: float, growth: float, duration_pooling: float) -> PlacePrior:
    """A bump at t seconds is `first_width + growth * t` wide, so an hour needs only three times the bumps of 30 s."""
    count = int(np.log1p(growth * longest / first_width) / growth) + 1
    centres = first_width / growth * np.expm1(growth * np.arange(count))
    widths = first_width + growth * centres
    log_ends = np.arange(1, np.log1p(longest) / DURATION_STEP + 2) * DURATION_STEP
    flat = shares(widths * (centres <= np.expm1(log_ends)[:, None]))
    pooling = bell(log_ends - log_ends[:, None], duration_pooling)
    return PlacePrior(centres[:, None], widths[:, None], flat, flat * FLAT_EXAMPLES, pooling)


def flat_point_prior(bumps_across: int) -> PlacePrior:
    across = (np.arange(bumps_across) + 0.5) / bumps_across
    centres = np.stack(np.meshgrid(across, across), axis=-1).reshape(-1, 2)
    flat = shares(np.ones((1, len(centres))))
    return PlacePrior(centres, np.full_like(centres, 0.7 / bumps_across), flat, flat * FLAT_EXAMPLES, np.ones((1, 1)))


def softmax(scores: np.ndarray) -> np.ndarray:
    return shares(np.exp(scores - scores.max(-1, keepdims=True)))


@dataclass(frozen=True)
class TypePrior:
    """Each fact about a clip, such as its layout or region, multiplies the odds of each type."""

    log_odds: np.ndarray  # (facts, types)
    base: np.ndarray  # like log_odds
    stiffness: float  # the precision of a Gaussian that holds them near the base

    def of(self, facts: np.ndarray) -> np.ndarray:
        return softmax(facts @ self.log_odds)

    def learned(self, facts: np.ndarray, surprise: np.ndarray) -> "TypePrior":
        """A step towards the examples. `surprise` is (clips, types): what was seen, less what was expected."""
        curvature = facts.T @ facts / 2 + self.stiffness * np.eye(facts.shape[1])  # Böhning's bound: no step overshoots
        step = np.linalg.solve(curvature, facts.T @ surprise - self.stiffness * (self.log_odds - self.base))
        return replace(self, log_odds=self.log_odds + step)

    def as_base(self) -> "TypePrior":
        """Halved, since the runs' answers make a sharper prior than labels bear out."""
        return replace(self, base=self.log_odds / 2)


def flat_type_prior(facts: int, stiffness: float) -> TypePrior:
    even = np.zeros((facts, len(TYPES)))
    return TypePrior(even, even, stiffness)
