"""Without labels: the priors from the runs' own answers, and each run's reliability from how the runs agree (EM)."""

from dataclasses import replace

import numpy as np

from accident_lib import TYPES
from accident_lib.decide.claims import Claims
from accident_lib.decide.posterior import Belief, Model, Trust, logit, what, when, where

HOLD = np.diag([0.5, 5.0])  # precisions that keep a correction's shift and slope near 0 when clips are few
LEAD_GAIN = 2.0  # with less, the discount for shared errors lets a weak run's types outvote a near-perfect run's
TYPE_STEPS_PER_ROUND = 3  # they are cheap and short


def mean_by_run(claims: Claims, chances: np.ndarray, counted: np.ndarray) -> np.ndarray:
    """By Laplace's rule, so never 0 or 1."""
    return ((chances * counted).sum(0) @ claims.owners + 1) / (counted.sum(0) @ claims.owners + 2)


def recorrected(
    trust: Trust, claims: Claims, start: np.ndarray, right: np.ndarray, counted: np.ndarray, tied: bool
) -> Trust:
    """A Newton step of the logistic regression of `right` on `start`. Tied runs all take the same step."""
    members = np.ones((len(claims.run), 1)) if tied else claims.owners
    features, chance = np.stack([np.ones_like(start), logit(start)], axis=-1), trust.corrected(start, claims.run)
    held = trust.correction.mean(0) if tied else trust.correction
    gradient = members.T @ np.einsum("cs,csi->si", (right - chance) * counted, features) - held @ HOLD
    by_slot = np.einsum("cs,csi,csj->sij", chance * (1 - chance) * counted, features, features)
    step = np.linalg.solve(np.tensordot(members.T, by_slot, 1) + HOLD, gradient[..., None])[..., 0]
    return replace(trust, correction=trust.correction + step / np.abs(step).max(1, keepdims=True).clip(min=1))


def shifted(trust: Trust, log_odds: np.ndarray) -> Trust:
    return replace(trust, correction=trust.correction + np.outer(log_odds, [1, 0]))


def sharpened(trust: Trust, claims: Claims, belief: Belief) -> Trust:
    """Agreement shows only the runs' summed error. The run that is wild more often is given more of it."""
    wild = mean_by_run(claims, 1 - belief.right, claims.present & claims.is_answer)
    return replace(trust, sigma=trust.sigma * np.sqrt(wild / wild.mean())[:, None])


def learn_times(claims: Claims, model: Model, rounds: int, tied: bool = False) -> Model:
    several = claims.run.max() > 0
    for _ in range(rounds):
        belief = when(claims, model)
        counts = belief.claimed.weights * claims.sincerity
        if claims.is_candidate.any():
            decoys = (1 - belief.right) * claims.is_candidate
            model = replace(model, decoy_prior=model.decoy_prior.learned(claims.duration, claims.time, decoys))
        if several:
            # Only times that runs agree on shape the prior, or the run with the narrowest habits would look the best.
            counts = counts * (belief.together.sum(-1) - 1).clip(0, 1)
            model = replace(
                model, time=recorrected(model.time, claims, belief.start, belief.right, claims.is_plain, tied)
            )
        model = replace(model, time_prior=model.time_prior.learned(claims.duration, belief.claimed.means, counts))
    return model


def learn_points(claims: Claims, model: Model, saw: np.ndarray, rounds: int, tied: bool) -> Model:
    """Wild points fall where right ones do, so the prior is simply the density of the answers."""
    counts = (claims.present & claims.is_answer) / len(model.type_weights)
    model = replace(model, point_prior=model.point_prior.learned(claims.duration, claims.point, counts))
    for _ in range(rounds):
        belief = where(claims, model, saw)
        model = replace(
            model, point=recorrected(model.point, claims, belief.start, belief.right, claims.is_plain, tied)
        )
    return model


def learn_types(claims: Claims, model: Model, saw: np.ndarray, rounds: int, tied: bool | None = None) -> Model:
    """With `tied` None the trust stays as it is, and only the prior learns."""
    for _ in range(rounds * TYPE_STEPS_PER_ROUND):
        belief = what(claims, model, saw)
        model = replace(model, type_prior=model.type_prior.learned(claims.facts, belief.probabilities - belief.prior))
        if tied is not None:
            true = (claims.types @ belief.probabilities[..., None])[..., 0]
            right = true * belief.chance / (belief.chance + (1 - belief.chance) / len(TYPES))  # and not by luck
            model = replace(model, type=recorrected(model.type, claims, belief.start, right, belief.chance > 0, tied))
    return model


def discounted(claims: Claims, model: Model, saw: np.ndarray, shared_errors: float) -> Model:
    """Models confuse the same types, and an error that they share looks like a right answer."""
    chance = what(claims, model, saw).chance
    seeming = mean_by_run(claims, chance, chance > 0)
    trust = shifted(model.type, logit(seeming ** (1 / (1 - shared_errors))) - logit(seeming))
    return replace(model, type=trust, type_weights=model.type_weights / (1 + (len(seeming) - 1) * shared_errors))


def learn_from_one(claims: Claims, model: Model, rounds: int) -> Model:
    """The priors alone: nothing checks a single run."""
    model = learn_times(claims, model, rounds)
    saw = when(claims, model).right
    return learn_types(claims, learn_points(claims, model, saw, rounds=0, tied=False), saw, rounds)


def learn_from_several(claims: Claims, start: Model, rounds: int, least_lead: float, shared_errors: float) -> Model:
    """Agreement between two runs gives only the product of their reliabilities. How their times are spread tells
    which is the better, but roughly: a lead below `least_lead` in log odds is dropped, and a larger one is taken to
    hold for points and types too. Three runs or more can tell each other's reliability on every question.
    """
    model, tied = learn_times(claims, start, rounds), len(start.type_weights) == 2
    answered = (claims.present & claims.is_answer) * claims.sincerity
    lead = logit(mean_by_run(claims, when(claims, model).right, answered))
    if tied and np.ptp(lead) < least_lead:
        model, lead = learn_times(claims, start, rounds, tied), np.zeros(2)
    time, lead = when(claims, model), LEAD_GAIN * (lead - lead.mean())
    model = replace(model, point=shifted(model.point, lead), type=shifted(model.type, lead))
    model = learn_types(claims, learn_points(claims, model, time.right, rounds, tied), time.right, rounds, tied)
    model = learn_types(claims, discounted(claims, model, time.right, shared_errors), time.right, rounds)
    point = where(claims, model, time.right)
    return replace(model, time=sharpened(model.time, claims, time), point=sharpened(model.point, claims, point))
