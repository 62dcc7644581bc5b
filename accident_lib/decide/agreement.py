"""How far two runs, or a run and the labels, agree beyond chance."""

import numpy as np

from accident_lib.decide.claims import Claims

SHIFTS = (-3, -2, -1, 1, 2, 3)
UNSURE_CLIPS = 5.0  # how many clips the fallback is worth


def agreement(first: Claims, second: Claims, reach: float, order: np.ndarray, fallback: float) -> float:
    """Cohen's kappa, 0-1, on the clips that both answer. With few such clips it tends to `fallback`.

    Answers agree if they lie within `reach` of each other. Chance is how often they do on different but similar
    clips: neighbours in `order`. So a run that only follows the clips' lengths or layouts agrees with nobody.
    """
    rows = order[(first.answered & second.answered)[order]]
    if len(rows) <= len(SHIFTS):
        return fallback
    ours, our_weights = answers_and_weights(first[rows])
    theirs, their_weights = answers_and_weights(second[rows])

    def hit_rate(shift: int) -> float:
        hits = np.linalg.norm(ours - np.roll(theirs, shift, axis=0), axis=1) < reach
        return np.average(hits, weights=our_weights * np.roll(their_weights, shift))

    chance = np.mean([hit_rate(shift) for shift in SHIFTS])
    evidence = len(rows) * (1 - chance)  # clips that could have shown a disagreement
    kappa = (len(rows) * (hit_rate(0) - chance) + UNSURE_CLIPS * fallback) / (evidence + UNSURE_CLIPS)
    return float(np.clip(kappa, 0, 1))


def answers_and_weights(claims: Claims) -> tuple[np.ndarray, np.ndarray]:
    """Stock answers count less. A stated probability does not: the whole run is being judged."""
    return claims.answers, np.where(claims.stated, 1, claims.share[:, 0])
