"""Why a run's answer for one clip is wrong, in words."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from accident_lib import metrics
from accident_lib.analysis.runs import Run
from accident_lib.predictions import Answer

MISS = 0.5  # a T or S below this is wrong, as in the report


def right_parts(answer: Answer, label: Mapping[str, Any]) -> dict[str, bool]:
    rule = metrics.METRICS["benchmark"]
    across = metrics.bell(answer.x - label["center_x"], rule.sigma_x)
    down = metrics.bell(answer.y - label["center_y"], rule.sigma_y)
    return {
        "time": bool(metrics.bell(answer.time - label["accident_time"], rule.time_sigmas[0]) >= MISS),
        "point": bool(across * down >= MISS),
        "type": answer.type == label["type"],
    }


def error_in_words(part: str, answer: Answer, label: Mapping[str, Any]) -> str:
    late = answer.time - label["accident_time"]
    distance = np.hypot(answer.x - label["center_x"], answer.y - label["center_y"])
    return {
        "time": f"The time is {abs(late):.1f} s {'late' if late > 0 else 'early'}.",
        "point": f"The point is {distance:.2f} of the frame away.",
        "type": f"The type is {answer.type}, not {label['type']}.",
    }[part]


def about_candidates(answer: Answer, label: Mapping[str, Any]) -> str:
    candidates = answer.evidence["candidates"]
    for rank, each in enumerate(candidates, 1):
        right = right_parts(Answer(each["time"], each["x"], each["y"], answer.type), label)
        if right["time"] and right["point"]:
            chances = f"{each['probability']:.2f} against {candidates[0]['probability']:.2f}"
            return (
                f"Candidate {rank} of {len(candidates)} was the crash, with a probability of {chances} for the first."
            )
    return f"None of the {len(candidates)} candidates was the crash, so it was missed before they were ranked."


def about_frames(stage: Run, key: str, true_time: float) -> str:
    shown = [index for exchange in stage.answers[key].trace["exchanges"] for index in exchange["shots"]["indices"]]
    gap = np.abs(stage.clips[key].times[shown] - true_time).min()
    return f"The nearest frame that {stage.name} showed the model was {gap:.1f} s from the crash."


def diagnosis(run: Run, key: str, label: Mapping[str, Any] | None) -> list[str]:
    """A sentence or two for each wrong part: by how much, and which stage lost it."""
    answer = run.answers[key]
    lines = [f"Status: {answer.status}"] if answer.problems else []
    if label is None:
        return [*lines, "This clip has no label of one crash, so nothing is known to be wrong."]
    stages = [stage for stage in run.stages if not stage.is_second]
    by_stage = {stage.name: right_parts(stage.answers[key], label) for stage in stages}
    wrong = [part for part, is_right in right_parts(answer, label).items() if not is_right]
    for part in wrong:
        right_in = [name for name, right in by_stage.items() if right[part]]
        history = f"It was last right in {right_in[-1]}." if right_in else "No stage had it right."
        lines.append(f"{error_in_words(part, answer, label)} {history}")
    if {"time", "point"}.intersection(wrong):
        lines += [about_candidates(answer, label)] if answer.evidence.get("candidates") else []
        asked = [stage for stage in stages if stage.answers[key].trace.get("exchanges")]
        lines += [about_frames(stage, key, label["accident_time"]) for stage in asked]
    return lines if wrong else [*lines, "The time, the point and the type are right."]
