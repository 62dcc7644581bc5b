"""How far to believe a model, from answers that can be checked without labels.

Each answer is sound with a chance r, the model's *reliability*, and is otherwise blind: it owes nothing to the
pictures. An answer that is L times likelier if sound than if blind has the likelihood r L + (1 - r). The trial's known
answers give the prior of r, and the model's agreement with `motion` on this run's clips gives the rest.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from accident_lib import TYPES
from accident_lib.metrics import bell, normalised

RELIABILITIES = np.linspace(0.005, 0.995, 100)
CAUTION, FEW_ANSWERS = 0.15, 8
FULL_MARKS = 4  # a flawless trial counts so many times: most models see either well or hardly at all
TRIAL_SLIP = 0.05  # the chance that a sound model misses a trial question
TRIAL_LUCK = {"point": 0.03, "box": 0.03, "time": 0.1, "nothing": 0.5}  # the chance that a blind one gets it right
TRIAL_MISLEADS = 0.03  # the chance that the trial says nothing of real footage
MOTION_IS_NEAR = 0.6, 0.92  # how often, at a real collision, for leads with probabilities of 0 and of 1
TIME_SIGMA = 0.3  # seconds: `motion`'s error when it is near
PLACE_SIGMA, BLIND_PLACE_SIGMA = 0.11, 0.22  # of a crop: that error, and the spread of a random box's centre
SAME_BOX_RATIO = 0.02  # for a box that the model also gave, number for number, for another clip
MOTION_SKILLS = np.linspace(0.2, 0.9, 8)  # how far `motion`'s type probabilities may hold
ONE_TYPE = 0.85  # a model that names one type more often than this, where `motion` does not, is not looking
TYPE_SPREAD = 0.2  # how far the reliability of types may lie from that of times and places


def trial_prior(passed: Mapping[str, bool]) -> np.ndarray:
    """The probability of each of RELIABILITIES. It is flat for a model that has not been tried."""
    likelihood = np.ones_like(RELIABILITIES)
    for name, was_passed in passed.items():
        chance = RELIABILITIES * (1 - TRIAL_SLIP) + (1 - RELIABILITIES) * TRIAL_LUCK[name]
        likelihood *= chance if was_passed else 1 - chance
    if all(passed.values()):
        likelihood **= FULL_MARKS
    return (1 - TRIAL_MISLEADS) * likelihood / likelihood.sum() + TRIAL_MISLEADS / len(RELIABILITIES)


def log_likelihoods(ratios: Sequence[float] | np.ndarray) -> np.ndarray:
    """Of each of RELIABILITIES, given each answer's L."""
    return np.log(np.outer(RELIABILITIES, ratios) + 1 - RELIABILITIES[:, None]).sum(1)


def cautious(weights: np.ndarray, answers: int) -> float:
    """A low quantile of r's posterior, as believing a poor model costs more than doubting a good one.

    A few answers cannot dispel that doubt, so for them it is nearer the median.
    """
    quantile = CAUTION + (0.5 - CAUTION) * np.exp(-answers / FEW_ANSWERS)
    return float(np.quantile(RELIABILITIES, quantile, weights=weights, method="inverted_cdf"))


def reliability(prior: np.ndarray, ratios: Sequence[float]) -> float:
    """A cautious value of r, given each answer's L."""
    logs = np.log(prior) + log_likelihoods(ratios)
    return cautious(np.exp(logs - logs.max()), len(ratios))


def time_ratio(gap: float, window: float) -> float:
    """L for a time `gap` seconds from `motion`'s, if that is near the truth. A blind one is anywhere in the window."""
    return float(bell(np.asarray(gap), TIME_SIGMA) / (np.sqrt(2 * np.pi) * TIME_SIGMA) * window)


def place_ratio(distance: float) -> float:
    """L for a box whose centre is this share of the crop from `motion`'s point, if that is near the truth."""
    exponent = -0.5 * distance**2 * (PLACE_SIGMA**-2 - BLIND_PLACE_SIGMA**-2)
    return float((BLIND_PLACE_SIGMA / PLACE_SIGMA) ** 2 * np.exp(exponent))


def joint_ratio(ratios: Iterable[float], probability: float) -> float:
    """L for some answers about a lead of this probability. If `motion` is off, as at a later blow, all differ."""
    is_near = float(np.interp(probability, [0, 1], MOTION_IS_NEAR))
    return is_near * math.prod(ratios) + 1 - is_near


def is_sound(reliability: float, ratio: float) -> bool:
    """Whether one answer is likelier sound than blind."""
    return reliability * ratio > 1 - reliability


def verdict_ratio(verdict: float, seeing: float, ratio: float, doubt: float) -> float:
    """By how much a verdict, the model's probability of "yes", multiplies a lead's odds.

    `ratio` is L for the time that came with a "yes". A blind verdict is a coin's toss, so half of the blind answers are
    missing among the confirmed leads on which `seeing` was measured.

    >>> [round(verdict_ratio(1.0, seeing, 1.0, 0.02), 1) for seeing in (0, 2 / 3, 1)]
    [1.0, 2.8, 49.0]
    """
    sound = seeing / (2 - seeing)
    yes = min(max(verdict, doubt), 1 - doubt)
    if_collision = sound * yes * (ratio if verdict >= 0.5 else 1) + (1 - sound) / 2
    return if_collision / (sound * (1 - yes) + (1 - sound) / 2)


def as_row(types: Mapping[str, float]) -> np.ndarray:
    """Even, where there are no probabilities."""
    return np.array([types.get(name, 0.0) if types else 1 / len(TYPES) for name in TYPES])


def type_priors(motion: np.ndarray, skill: float) -> np.ndarray:
    """`motion`'s probabilities, spread evenly as far as it lacks skill."""
    return skill * motion + (1 - skill) / len(TYPES)


def mix_of(rows: np.ndarray) -> np.ndarray:
    """(clips, types) to each type's share, which is never 0."""
    return (rows.sum(0) + 0.5) / (len(rows) + 0.5 * len(TYPES))


@dataclass(frozen=True)
class TypeBelief:
    """A sound type follows `motion`'s probabilities, as far as `motion` has skill. Both are fitted.

    A blind type falls as the model's types do on the whole, so naming a common type proves little.
    """

    reliability: float
    skill: float
    habit: np.ndarray  # (types,): how often the model names each

    @classmethod
    def fit(cls, seeing: float, pairs: Sequence[tuple[Mapping[str, float], Mapping[str, float]]]) -> "TypeBelief":
        """From (the model's types, `motion`'s types) of each clip, starting near the reliability of its `seeing`."""
        said, motion = (np.reshape([as_row(pair[side]) for pair in pairs], (-1, len(TYPES))) for side in (0, 1))
        habit = mix_of(said)
        if habit.max() > ONE_TYPE and (motion.argmax(1) == habit.argmax()).mean() < ONE_TYPE:
            return cls(0.0, 1.0, habit)
        logs = np.zeros((len(MOTION_SKILLS), len(RELIABILITIES))) + np.log(bell(RELIABILITIES - seeing, TYPE_SPREAD))
        for row, skill in zip(logs, MOTION_SKILLS):
            priors = type_priors(motion, skill)
            shifted = priors * habit / mix_of(priors)  # only what `motion` knows beyond the run's mix counts
            row += log_likelihoods((said * shifted).sum(1) / shifted.sum(1) / (said @ habit))
        weights = np.exp(logs - logs.max())
        return cls(
            cautious(weights.sum(0), len(pairs)), float(np.average(MOTION_SKILLS, weights=weights.sum(1))), habit
        )

    def posterior(self, said: Mapping[str, float], motion: Mapping[str, float], weight: float) -> dict[str, float]:
        """`weight` is the exponent of `motion`'s probabilities."""
        likelihood = self.reliability * as_row(said) + (1 - self.reliability) * (as_row(said) @ self.habit)
        return normalised(dict(zip(TYPES, type_priors(as_row(motion), self.skill) ** weight * likelihood)))
