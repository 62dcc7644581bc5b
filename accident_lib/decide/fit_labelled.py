"""With labels: the priors, and the trust in each run that makes the labels most likely under the joint posterior.

Fitting the runs jointly, rather than one by one, is what discounts a run that copies another.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pandas as pd

from accident_lib import TYPES, settings
from accident_lib.decide.claims import Claims
from accident_lib.decide.mixture import Mixture
from accident_lib.decide.posterior import Belief, Model, Trust, what, when, where
from accident_lib.decide.priors import PlacePrior
from accident_lib.errors import RunError
from accident_lib.metrics import SIGMA_X, SIGMA_Y
from accident_lib.tables import read_answers

TIME_TOLERANCE, POINT_TOLERANCE = np.array([1.0]), np.array([SIGMA_X, SIGMA_Y])
ASCENT_STEPS = 6
PRIOR_STEPS = 3
TYPE_STEPS = 60
UNBIASED_EXAMPLES = 3  # how many labels "no bias" is worth
NUDGE = 1e-4  # for numerical derivatives


def labels_for(file: str, keys: pd.Index) -> pd.DataFrame:
    """The file's labels for those of the clips that it has."""
    labels = read_answers(settings.resolve(file))
    if not labels.index.isin(keys).any():
        raise RunError(f"CALIBRATE {file} labels none of the clips. The metadata must list its clips too.")
    return labels[labels.index.isin(keys)]


def most_likely(log_likelihoods: Callable[[np.ndarray], np.ndarray], count: int) -> np.ndarray:
    """Maximise the sum over clips, with a unit Gaussian prior on each of `count` parameters (BHHH steps)."""
    values = np.zeros(count)
    for _ in range(ASCENT_STEPS):
        here = log_likelihoods(values)
        slopes = np.array([log_likelihoods(values + nudge) - here for nudge in np.eye(count) * NUDGE]) / NUDGE
        step = np.linalg.solve(slopes @ slopes.T + np.eye(count), slopes.sum(1) - values)
        trials = [values + length * step for length in (0, 1 / 16, 1 / 4, 1, 2)]
        values = max(trials, key=lambda trial: log_likelihoods(trial).sum() - trial @ trial / 2)
    return values


def measured(trust: Trust, claims: Claims, errors: np.ndarray, tolerance: np.ndarray) -> Trust:
    """Each run's own bias and sigma: the peak of its errors, which wild answers hardly move, and their spread."""
    errors = errors[:, claims.is_answer].swapaxes(0, 1)  # (runs, clips, dimensions)
    counted = (claims.present * claims.sincerity)[:, claims.is_answer].T
    peak = Mixture(counted, errors, np.zeros_like(errors)).best(tolerance, starts=100)
    gaps, sigma = errors - peak[:, None], trust.sigma
    for _ in range(PRIOR_STEPS):
        near = (counted * (np.abs(gaps) < 3 * np.minimum(sigma, tolerance)[:, None]).all(-1))[..., None]
        sigma = np.sqrt(((near * gaps**2).sum(1) + trust.sigma**2) / (near.sum(1) + 1))
    return replace(trust, bias=peak * near.sum(1) / (near.sum(1) + UNBIASED_EXAMPLES), sigma=sigma)


def fit_trust(trust: Trust, belief: Callable[[Trust], Belief], truth: np.ndarray, tolerance: np.ndarray) -> Trust:
    """Each run's correction, sigma and bias in the company of the others, starting from `trust`."""

    def adjusted(values: np.ndarray) -> Trust:
        # The factors set what one standard deviation of the prior means for each.
        shift, slope, width, *move = values.reshape(-1, len(trust.sigma))
        correction, sigma = np.stack([2 * shift, slope / 2], axis=1), trust.sigma * np.exp(width / 2)[:, None]
        return Trust(
            trust.assumed, correction, sigma, trust.bias + np.transpose(move) * tolerance / 10, calibrated=True
        )

    def log_likelihoods(values: np.ndarray) -> np.ndarray:
        # Half the score's tolerance: errors well below it cost nothing, so they should not steer the fit.
        return np.log(belief(adjusted(values)).mixture.expected_score(truth[:, None], tolerance / 2)[:, 0] + 1e-6)

    return adjusted(most_likely(log_likelihoods, len(trust.sigma) * (3 + len(tolerance))))


def fit_prior(prior: PlacePrior, claims: Claims, truth: np.ndarray) -> PlacePrior:
    prior = prior.as_base()
    for _ in range(PRIOR_STEPS):
        prior = prior.learned(claims.duration, truth[:, None], np.ones((len(claims), 1)))
    return prior


def fit_types(claims: Claims, model: Model, saw: np.ndarray, truth: np.ndarray) -> Model:
    """A logistic regression on the clip's facts and the runs' evidence. `truth` is (clips, types), with a 1 a row."""
    model = replace(model, type_prior=model.type_prior.as_base())
    for _ in range(TYPE_STEPS):
        surprise = truth - what(claims, model, saw).probabilities
        model = replace(model, type_prior=model.type_prior.learned(claims.facts, surprise))
        surprise = truth - what(claims, model, saw).probabilities
        model = replace(model, confusion=model.confusion.learned(claims.votes, surprise))
        belief = what(claims, model, saw)
        centred = belief.evidence - belief.evidence @ belief.probabilities[..., None]
        curvature = np.einsum("crt,ct,cst->rs", centred, belief.probabilities, centred) + np.eye(centred.shape[1])
        step = np.linalg.solve(curvature, np.einsum("crt,ct->r", centred, truth) - (model.type_weights - 1))
        model = replace(model, type_weights=model.type_weights + step.clip(-0.5, 0.5) / 2)  # short, as all parts move
    return model


def learn_from_labels(claims: Claims, untaught: Model, zero_shot: Model, labels: pd.DataFrame) -> Model:
    """`labels` has a row for each clip. The zero-shot priors are the start, which matters when labels are few."""
    times, points = labels[["accident_time"]].to_numpy(float), labels[["center_x", "center_y"]].to_numpy(float)
    model = replace(
        untaught,
        time_prior=fit_prior(zero_shot.time_prior, claims, times),
        decoy_prior=zero_shot.decoy_prior,
        point_prior=fit_prior(zero_shot.point_prior, claims, points),
        type_prior=zero_shot.type_prior,
    )
    alone = measured(model.time, claims, claims.time - times[:, None], TIME_TOLERANCE)
    time = fit_trust(alone, lambda trust: when(claims, replace(model, time=trust)), times, TIME_TOLERANCE)
    saw = when(claims, replace(model, time=time)).right
    alone = measured(model.point, claims, claims.point - points[:, None], POINT_TOLERANCE)
    point = fit_trust(alone, lambda trust: where(claims, replace(model, point=trust), saw), points, POINT_TOLERANCE)
    return fit_types(claims, replace(model, time=time, point=point), saw, labels[["type"]].to_numpy(str) == TYPES)
