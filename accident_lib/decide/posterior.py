"""From a clip's claims, the priors and the trust in each run to a posterior over its time, point and type.

A claim is either right, and then near the truth, or wild, and then says nothing about it.
"""

from dataclasses import dataclass

import numpy as np

from accident_lib import TYPES
from accident_lib.decide.claims import Claims
from accident_lib.decide.mixture import Mixture, overlap
from accident_lib.decide.priors import PlacePrior, TypePrior, softmax

DOUBT = 1e-4  # no claim is surer than 1 - DOUBT, so two sure runs can still disagree


def logit(chance: np.ndarray) -> np.ndarray:
    chance = chance.clip(DOUBT, 1 - DOUBT)
    return np.log(chance / (1 - chance))


@dataclass(frozen=True)
class Trust:
    """How the runs answer one of the three questions."""

    assumed: float  # the chance that a bare answer is right
    correction: np.ndarray  # (runs, 2): a claim's log odds of being right gain correction @ (1, log odds)
    sigma: np.ndarray  # (runs, dimensions): the error of a right answer. A type has no dimensions.
    bias: np.ndarray  # like sigma
    calibrated: bool = False

    def corrected(self, chance: np.ndarray, run: np.ndarray) -> np.ndarray:
        shift, slope = self.correction[run].T
        return 1 / (1 + np.exp(-(shift + (1 + slope) * logit(chance))))

    def supported(self, claims: Claims) -> np.ndarray:
        """The assumed chance, raised towards 1 by whatever else backs each answer."""
        return self.assumed + (1 - self.assumed) * claims.support


def assumed_trust(runs: int, chance: float, *sigma: float) -> Trust:
    return Trust(chance, np.zeros((runs, 2)), np.tile(sigma, (runs, 1)), np.zeros((runs, len(sigma))))


@dataclass(frozen=True)
class Model:
    time_prior: PlacePrior
    decoy_prior: PlacePrior  # when candidates that are not the crash occur
    point_prior: PlacePrior
    type_prior: TypePrior
    time: Trust
    point: Trust
    type: Trust
    type_weights: np.ndarray  # (runs,): below 1 where a run's type repeats what the others or the prior say
    confusion: TypePrior  # how naming one type changes the odds of the others; even, unless labels say otherwise
    moment_power: float  # a point's chance c is c ** (1 / power) at the right moment and c ** power at a wrong one


@dataclass(frozen=True)
class Belief:
    """The posterior of a time or a point: a Gaussian for each claim, and the prior for "none of them"."""

    claimed: Mixture
    prior: Mixture
    start: np.ndarray  # (clips, slots): each claim's chance before its run's correction, the prior and the other runs
    together: np.ndarray  # (clips, slots, slots): the chance that the second claim is right if the first is

    @property
    def right(self) -> np.ndarray:
        """(clips, slots): the chance that each claim is right."""
        return (self.claimed.weights[:, None] @ self.together)[:, 0]

    @property
    def mixture(self) -> Mixture:
        return self.claimed + self.prior.scaled(1 - self.claimed.weights.sum(1).clip(0, 1))


@dataclass(frozen=True)
class TypeBelief:
    prior: np.ndarray  # (clips, types)
    evidence: np.ndarray  # (clips, runs, types): log likelihoods
    probabilities: np.ndarray  # (clips, types)
    start: np.ndarray  # (clips, slots), as in Belief
    chance: np.ndarray  # after the run's correction; 0 for all but plainly named types


def join(odds: np.ndarray, backing: np.ndarray, claims: Claims) -> tuple[np.ndarray, np.ndarray]:
    """Sum over every set of claims, one a run at most, that could be right together. Returns each claim's share of
    the posterior, and `Belief.together`. `backing[clip, j, k]` is the odds of claim k, given that j is right.
    """
    # A set of n claims is met once from each member, so it counts 1/n = ∫ uⁿ⁻¹ du. Quadrature spares listing the sets.
    nodes, node_weights = np.polynomial.legendre.leggauss(claims.run.max() // 2 + 1)
    nodes = (nodes[:, None, None, None] + 1) / 2
    factors = 1 + nodes * (backing @ claims.owners)  # (nodes, clips, slots, runs)
    log_products = np.log(factors).sum(-1) + np.log(node_weights / 2)[:, None, None]
    log_totals = np.logaddexp.reduce(log_products)
    together = backing * (np.exp(log_products - log_totals)[..., None] * nodes / factors).sum(0)[..., claims.run]
    with np.errstate(divide="ignore"):
        weights = softmax(np.pad(np.log(odds) + log_totals, [(0, 0), (1, 0)]))  # the first is for the empty set
    return weights[:, 1:], together + np.eye(len(claims.run))


def believe(
    claims: Claims, places: np.ndarray, start: np.ndarray, trust: Trust, prior: Mixture, wild: np.ndarray | None = None
) -> Belief:
    """`wild` is the density of wild answers; without it they fall where crashes usually do."""
    chance = np.where(claims.is_plain | trust.calibrated, trust.corrected(start, claims.run), start) * claims.present
    odds = chance / np.maximum(1 - chance @ claims.owners, DOUBT)[:, claims.run]
    places, variance = places - trust.bias[claims.run], trust.sigma[claims.run] ** 2
    usual = prior.density(places)
    if wild is not None:
        odds = odds * usual / wild
    nearness = overlap(places[:, :, None] - places[:, None], variance[:, None] + variance)
    surprise = nearness / np.sqrt(usual[:, :, None] * usual[:, None])  # agreeing on an unusual place counts for more
    weights, together = join(odds, odds[:, None] * surprise * (claims.run[:, None] != claims.run), claims)
    precision = together @ (1 / variance)
    claimed = Mixture(weights, together @ (places / variance) / precision, 1 / precision)
    # Only measured errors justify moving a right answer.
    return Belief(claimed.drawn_to(prior) if trust.calibrated else claimed, prior, start, together)


def when(claims: Claims, model: Model) -> Belief:
    """A wild answer is any moment of the clip. A candidate gains where crashes are commoner than false candidates."""
    start = np.where(claims.is_plain, model.time.supported(claims) * claims.sincerity, claims.probability)
    wild = np.broadcast_to(1 / claims.duration[:, None], start.shape)
    if claims.is_candidate.any():
        wild = np.where(claims.is_plain, wild, model.decoy_prior.of(claims.duration).density(claims.time))
    return believe(claims, claims.time, start, model.time, model.time_prior.of(claims.duration), wild)


def where(claims: Claims, model: Model, saw: np.ndarray) -> Belief:
    """`saw` is the chance that each claim had the right moment. A wild point is on some other vehicle."""
    chance = model.point.supported(claims)
    plain = saw * chance ** (1 / model.moment_power) + (1 - saw) * chance**model.moment_power
    prior = model.point_prior.of(claims.duration)
    return believe(claims, claims.point, np.where(claims.is_plain, plain, saw), model.point, prior)


def what(claims: Claims, model: Model, saw: np.ndarray) -> TypeBelief:
    """A wild type is any of the five. A candidate's types count as far as it is the crash."""
    prior, start = model.type_prior.of(claims.facts), model.type.supported(claims)
    chance = model.type.corrected(start, claims.run) * (claims.present & claims.is_answer & ~claims.has_types)
    stated = claims.has_types * np.where(claims.types_if_right, saw, claims.is_answer)
    lift = stated[..., None] * (claims.types / prior[:, None] - 1) + chance[..., None] * (claims.types * len(TYPES) - 1)
    evidence = np.log(np.maximum(1 + claims.owners.T @ lift, DOUBT))
    log_odds = np.log(prior) + model.type_weights @ evidence + claims.votes @ model.confusion.log_odds
    return TypeBelief(prior, evidence, softmax(log_odds), start, chance)
