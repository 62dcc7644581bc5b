"""Made-up labels, and runs of a known quality on them."""

import numpy as np
import pandas as pd

from accident_lib import TYPES
from accident_lib.predictions import Answer

TYPE_SHARES = {"highway": [0.02, 0.25, 0.15, 0.55, 0.03], "signalized_intersection": [0.1, 0.06, 0.1, 0.1, 0.64]}
ERRORS = np.array([0.7, 0.06, 0.06])  # of a right time (seconds), x and y, up to a quality of 0.5


def made_up_labels(count: int, longest: float = 30, seed: int = 0) -> pd.DataFrame:
    """With their metadata. The priors are strong, which is when a prior can do most harm."""
    random = np.random.default_rng(seed)
    duration = np.where(random.random(count) < 0.5, longest, random.uniform(4, longest, count))
    layouts = random.choice(list(TYPE_SHARES), count)
    table = {
        "path": [f"videos/{number}.mp4" for number in range(count)],
        "duration": duration,
        "scene_layout": layouts,
        "accident_time": random.gamma(4, 1.5, count) % duration,
        "center_x": random.beta(2.5, 2.5, count),
        "center_y": random.beta(2.5, 2.5, count),
        "type": [random.choice(TYPES, p=TYPE_SHARES[layout]) for layout in layouts],
    }
    return pd.DataFrame(table, index=table["path"]).round(3)


def simulated_run(labels: pd.DataFrame, quality: float, seed: int = 1, candidates: bool = False) -> dict[str, Answer]:
    """Each part of an answer is right with a chance of about `quality`, and else uniform. Errors fade as it nears 1.

    With `candidates`, each answer states that chance, which then covers its time and its point together.
    """
    random = np.random.default_rng(seed)
    answers = {}
    for clip in labels.itertuples():
        chance = quality + random.uniform(-1, 1) * min(quality, 1 - quality) / 2
        right = random.random(3) < chance
        limits = [clip.duration, 1, 1]
        near = random.normal([clip.accident_time, clip.center_x, clip.center_y], ERRORS * min(1, 2 * (1 - quality)))
        is_near = right[0] if candidates else right[[0, 1, 1]]
        time, x, y = np.where(is_near, near, random.uniform(0, limits)).clip(0, limits).tolist()
        kind = str(clip.type if right[2] else random.choice(TYPES))
        types = {name: chance * (name == kind) + (1 - chance) / len(TYPES) for name in TYPES}
        candidate = {"time": time, "x": x, "y": y, "probability": chance, "types": types}
        answers[clip.path] = Answer(time, x, y, kind, evidence={"candidates": [candidate]} if candidates else {})
    return answers


def near_constant_run(metadata: pd.DataFrame, seed: int = 0) -> dict[str, Answer]:
    """Times near 0.4 of the clip, points near the centre and random types."""
    random = np.random.default_rng(seed)
    answers = {}
    for clip in metadata.itertuples():
        share, x, y = random.normal([0.4, 0.5, 0.5], 0.02).tolist()
        answers[clip.path] = Answer(share * clip.duration, x, y, str(random.choice(TYPES)))
    return answers
