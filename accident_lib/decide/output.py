"""From the decisions back to a table's rows, and what changed."""

from collections.abc import Mapping, Sequence

import numpy as np

from accident_lib import TYPES
from accident_lib.decide.claims import PARTS
from accident_lib.decide.inputs import Given
from accident_lib.decide.model import Decision, Model
from accident_lib.metrics import COMPONENTS, SIGMA_X
from accident_lib.predictions import Answer
from accident_lib.stage import Stage


def decided_answers(
    stage: Stage, paths: Sequence[str], given: Sequence[Given], decided: Mapping[str, Decision]
) -> dict[str, Answer]:
    """Each row keeps the status and evidence of the first run that answered it. A prior alone is still a guess."""
    answers = {}
    for row, path in enumerate(paths):
        said = [run.answers[row] for run in given] or [stage.before[path]]
        base = next((answer for answer in said if not answer.is_guess), said[0])
        x, y = decided["point"].values[row].tolist()
        expected = [round(float(decided[part].expected[row]), 3) for part in PARTS]
        answers[path] = base.but(
            time=float(decided["time"].values[row, 0]),
            x=x,
            y=y,
            type=TYPES[decided["type"].values[row].argmax()],
            guessed=base.guessed.intersection(*(answer.guessed for answer in said)),
            trace={
                "original": {str(run.file): run.answers[row].values for run in given},
                "confidence": dict(zip(COMPONENTS, expected)),
            },
        )
    return answers


def trust_note(run: Given, number: int, models: Mapping[str, Model], basis: str) -> str:
    """`models` has the one that decided each part, and `basis` says where the trust comes from."""
    parts = []
    for part, model in models.items():
        reliability = model.trust[part][number].reliability
        weight = model.weights[part][number + 1]
        parts.append(f"{part} {reliability:.0%} (weight {weight:.2f})" if reliability >= 0.005 else f"{part} ignored")
    return f"decide: trust in {run.name}: {', '.join(parts)}. {basis}"


def change_note(run: Given, answers: Sequence[Answer]) -> str:
    moves = np.array([np.subtract(new.values[:3], old.values[:3]) for old, new in zip(run.answers, answers)])
    seconds = np.abs(moves[:, 0])
    distances = np.linalg.norm(moves[:, 1:], axis=1)
    types = sum(old.type != new.type for old, new in zip(run.answers, answers))
    return (
        f"decide: of the {len(answers):,} answers in {run.name}, changed {np.sum(seconds > 0):,} times "
        f"({np.sum(seconds > 1):,} by over 1 s), {np.sum(distances > 0):,} points "
        f"({np.sum(distances > SIGMA_X):,} by over {SIGMA_X:.2f}) and {types:,} types."
    )
