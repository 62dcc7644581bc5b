"""What each run says about each clip, as arrays. A claim is a run's answer, or one of its candidates."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from accident_lib import TYPES
from accident_lib.clips import Clip
from accident_lib.predictions import Answer

PARTS = ("time", "point", "type")
SAME_EVENT_SECONDS = 1.0  # the score's own tolerance


@dataclass(frozen=True)
class Claims:
    """One run's claims on one part of the answer. Slot 0 holds the answer, and later slots its other candidates."""

    values: np.ndarray  # (clips, slots, n): seconds; x and y; or the five types' probabilities
    share: np.ndarray  # (clips, slots): a candidate's probability, 1 for a plain answer, 0 where nothing is said
    stated: np.ndarray  # (clips,): whether the shares are probabilities that the run stated

    @property
    def answers(self) -> np.ndarray:
        """(clips, n)"""
        return self.values[:, 0]

    @property
    def answered(self) -> np.ndarray:
        """(clips,)"""
        return self.share[:, 0] > 0

    @property
    def is_plain(self) -> np.ndarray:
        """(clips,): answered, with no probability."""
        return self.answered & ~self.stated

    @property
    def stated_reliability(self) -> float:
        """The mean probability that the run states for its answers; 0 if it states none."""
        stated = self.share[self.stated & self.answered, 0]
        return float(stated.mean()) if len(stated) else 0.0

    def with_reliability(self, reliability: float) -> "Claims":
        """With the stated probabilities lowered towards 0, or the answers' raised towards 1, to reach this mean."""
        own = self.stated_reliability
        if own == 0:
            return self
        if reliability <= own:
            return self.discounted(self.stated * (1 - reliability / own))
        raised = (self.stated & self.answered) * (reliability - own) / (1 - own)
        share = self.discounted(raised).share
        share[:, 0] += raised
        return replace(self, share=share)

    def discounted(self, shares: np.ndarray | float) -> "Claims":
        """Without this share of each clip's claims."""
        return replace(self, share=self.share * (1 - np.reshape(shares, (-1, 1))))

    def chances(self, plain: np.ndarray | float, candidate: np.ndarray) -> np.ndarray:
        """(clips, slots): `candidate` for each candidate, and for an answer its share of `plain`."""
        return np.where(self.stated[:, None], candidate * (self.share > 0), self.share * plain)

    def __getitem__(self, rows: np.ndarray) -> "Claims":
        return Claims(self.values[rows], self.share[rows], self.stated[rows])


RunClaims = dict[str, Claims]  # by part


def candidates_of(answer: Answer) -> list[dict[str, Any]]:
    """Empty if a later stage moved the answer to another moment, since they then no longer explain it."""
    candidates = [each for each in answer.evidence.get("candidates") or [] if "probability" in each]
    if not candidates or abs(candidates[0]["time"] - answer.time) > SAME_EVENT_SECONDS:
        return []
    return [candidates[0] | {"time": answer.time, "x": answer.x, "y": answer.y}, *candidates[1:]]


def type_row(stated: Mapping[str, float], named: str, is_answer: bool) -> list[float]:
    """The five probabilities. The named type stands in if none is stated, or if a later stage overruled them."""
    if not any(stated.values()) or (is_answer and stated.get(named, 0) < max(stated.values())):
        stated = {named: 1.0}
    return [stated.get(name, 0) / sum(stated.values()) for name in TYPES]


def claims_of(answers: Sequence[Answer], most_slots: int) -> RunClaims:
    """A part that is still the fallback answer claims nothing."""
    candidates = [candidates_of(answer)[:most_slots] for answer in answers]
    shape = (len(answers), max(1, *map(len, candidates)))
    values = {part: np.zeros((*shape, size)) for part, size in zip(PARTS, (1, 2, len(TYPES)))}
    share = np.zeros(shape)
    for row, (answer, own) in enumerate(zip(answers, candidates)):
        for slot, claim in enumerate(own or [{"time": answer.time, "x": answer.x, "y": answer.y, "probability": 1}]):
            values["time"][row, slot] = claim["time"]
            values["point"][row, slot] = claim["x"], claim["y"]
            values["type"][row, slot] = type_row(claim.get("types") or {}, answer.type, is_answer=slot == 0)
            share[row, slot] = claim["probability"]
    share /= share.sum(1, keepdims=True).clip(min=1)  # one candidate at most is the crash
    stated = np.array([bool(own) for own in candidates])
    guessed = {part: np.array([part in answer.guessed or answer.is_guess for answer in answers]) for part in PARTS}
    return {part: Claims(values[part], share, stated).discounted(guessed[part]) for part in PARTS}


def as_arrays(rows: Sequence[Sequence[Any]]) -> dict[str, np.ndarray]:
    """Rows of time, x, y and type, as (clips, n) by part."""
    places = np.array([row[:3] for row in rows], float)
    types = np.array([[row[3] == name for name in TYPES] for row in rows], float)
    return {"time": places[:, :1], "point": places[:, 1:], "type": types}


def durations_of(clips: Sequence[Clip], runs: Sequence[RunClaims]) -> np.ndarray:
    """Seconds. A clip of unknown duration is taken to last as long as the latest time claimed for any such clip."""
    durations = np.array([clip.duration for clip in clips], float)
    unknown = durations <= 0
    latest = max((run["time"].values[unknown].max(initial=0) for run in runs), default=0)
    return np.where(unknown, latest + SAME_EVENT_SECONDS, durations)
