"""What the runs say about each clip, as arrays. A claim is a run's answer, or one of its candidates."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from math import exp, hypot

import numpy as np
import pandas as pd

from accident_lib import TYPES
from accident_lib.clips import Clip
from accident_lib.decide.mixture import shares
from accident_lib.metrics import SIGMA_X, SIGMA_Y
from accident_lib.predictions import Answer
from accident_lib.tables import column_name

Run = Mapping[str, Answer]
FACTS = ["scene_layout", "region", "day_time", "weather", "quality"]
LEAST_CLIPS_PER_FACT = 5
SAME_EVENT_SECONDS = 1.0  # the score's own tolerance


@dataclass(frozen=True)
class Claims:
    """Each run has a block of slots, and its answer is in the first."""

    run: np.ndarray  # (slots,): whose each slot is
    duration: np.ndarray  # (clips,)
    facts: np.ndarray  # (clips, facts): a column of ones, then one for each value in the metadata
    time: np.ndarray  # (clips, slots, 1)
    point: np.ndarray  # (clips, slots, 2)
    types: np.ndarray  # (clips, slots, 5): probabilities, or a 1 for the type named
    present: np.ndarray  # (clips, slots), as are the rest
    probability: np.ndarray  # a candidate's; NaN for a plain answer
    has_types: np.ndarray  # the types are stated probabilities
    types_if_right: np.ndarray  # and they hold only if this candidate is the crash
    support: np.ndarray  # 0-1: how far the answer's other evidence backs it
    sincerity: np.ndarray  # 0-1: below 1 for a time at the clip's start or end, if the run's times pile up there

    @property
    def owners(self) -> np.ndarray:
        """(slots, runs), so that `values @ owners` sums over each run's slots."""
        return np.eye(self.run.max() + 1)[self.run]

    @property
    def is_answer(self) -> np.ndarray:
        return np.diff(self.run, prepend=-1) > 0

    @property
    def is_plain(self) -> np.ndarray:
        return self.present & np.isnan(self.probability)

    @property
    def is_candidate(self) -> np.ndarray:
        return self.present & ~self.is_plain

    @property
    def votes(self) -> np.ndarray:
        """(clips, types): the mean of the runs' answers."""
        return self.types[:, self.is_answer].mean(1)

    def silenced(self) -> "Claims":
        """The same clips, as if no run had answered."""
        said = ("present", "probability", "types", "has_types")
        return replace(self, **{name: np.zeros_like(getattr(self, name)) for name in said})

    def __len__(self) -> int:
        return len(self.duration)

    def __getitem__(self, clips: np.ndarray | slice) -> "Claims":
        return replace(self, **{name: values[clips] for name, values in vars(self).items() if name != "run"})


def candidates_of(answer: Answer) -> list[dict]:
    """Empty if a later stage moved the answer to another moment, since they then no longer explain it."""
    candidates = [each for each in answer.evidence.get("candidates") or [] if "probability" in each]
    if not candidates or abs(candidates[0]["time"] - answer.time) > SAME_EVENT_SECONDS:
        return []
    return [candidates[0] | {"time": answer.time, "x": answer.x, "y": answer.y}, *candidates[1:]]


def stage_agreement(opinions: Sequence[dict]) -> float:
    """The mean score that the stages' times and points give one another; 0 if there is nothing to compare.

    >>> stage_agreement([{"time": 3.0, "x": 0.1, "y": 0.1}, {"time": 3.0}, {"x": 0.9, "y": 0.9}])
    0.5
    """
    pairs = list(combinations(opinions, 2))
    gaps = [(a["time"] - b["time"]) / SAME_EVENT_SECONDS for a, b in pairs if "time" in a and "time" in b]
    gaps += [hypot((a["x"] - b["x"]) / SIGMA_X, (a["y"] - b["y"]) / SIGMA_Y) for a, b in pairs if "x" in a and "x" in b]
    return sum(exp(-0.5 * gap**2) for gap in gaps) / max(len(gaps), 1)


def type_row(stated: Mapping[str, float], named: str | None) -> list[float]:
    """A later rule may have renamed the type; the new name then takes the top probability."""
    row = [stated.get(name, 0.0) for name in TYPES]
    if named:
        own, top = TYPES.index(named), row.index(max(row))
        row[top], row[own] = row[own], row[top] or 1.0
    return row


def claim_rows(answer: Answer) -> list[list[float]]:
    """Time, x, y, probability, has_types, types_if_right, support and the five types, for each claim."""
    candidates, types = candidates_of(answer), answer.evidence.get("types") or {}
    opinions = answer.evidence.get("opinions") or []
    if candidates:
        support = candidates[0]["probability"]
    else:
        support = stage_agreement(opinions) if len(opinions) > 1 else max(types.values(), default=0.0)
    rows = []
    for number, each in enumerate(candidates or [{"time": answer.time, "x": answer.x, "y": answer.y}]):
        stated = types or each.get("types") or {}
        place = [each["time"], each["x"], each["y"], each.get("probability", np.nan)]
        rows.append([*place, bool(stated), not types, support, *type_row(stated, None if number else answer.type)])
    return rows


def sincerity_of(time: np.ndarray, plain: np.ndarray, duration: np.ndarray, edge: np.ndarray) -> np.ndarray:
    """Crashes are no commoner in a clip's first or last `edge` seconds than beside them; an excess is "don't know"."""
    sincerity = np.ones(len(time))
    for distance in (time, (duration - time).clip(min=0)):
        at_edge, beside = (plain & (distance // edge == band) for band in (0, 1))
        by_chance = beside.sum() + 2 * np.sqrt(beside.sum() + 1)
        sincerity[at_edge] = min(1, by_chance / max(at_edge.sum(), 1))
    return sincerity


def facts_of(clips: Sequence[Clip]) -> np.ndarray:
    columns = [np.ones(len(clips))]
    for fact in FACTS:
        values = pd.Series([clip.metadata.get(fact, "") for clip in clips], dtype="category").map(column_name)
        counts = values.value_counts().drop("", errors="ignore")
        common = counts.index[(counts >= LEAST_CLIPS_PER_FACT) & (counts < len(clips))]
        columns += [(values == value).to_numpy() for value in sorted(common)]
    return np.stack(columns, axis=1)


def table_of(run: Run, clips: Sequence[Clip], most_candidates: int) -> np.ndarray:
    """(clips, slots, 13): 1 if the slot is used, then its `claim_rows`."""
    answers = [run[clip.path] for clip in clips]
    rows = [[] if answer.is_guess else claim_rows(answer)[:most_candidates] for answer in answers]
    table = np.zeros((len(clips), max(1, *map(len, rows)), 13))
    for number, claims in enumerate(rows):
        for slot, claim in enumerate(claims):
            table[number, slot] = [1, *claim]
    return table


def distinct(runs: Sequence[Run]) -> list[Run]:
    """Without copies, and in an order that does not depend on the order given. Of equals, the fullest is kept."""
    kept = {}
    for run in sorted(runs, key=lambda run: sum(len(each.evidence) for each in run.values())):
        kept[tuple((*run[path].values, run[path].is_guess) for path in sorted(run))] = run
    return [kept[answers] for answers in sorted(kept)]


def gather(
    runs: Sequence[Run], clips: Sequence[Clip], edge_share: float, longest_edge: float, most_candidates: int
) -> Claims:
    """A clip of unknown duration is taken to last as long as the latest time claimed for any such clip."""
    tables = [table_of(run, clips, most_candidates) for run in runs] or [np.zeros((len(clips), 1, 13))]
    table = np.concatenate(tables, axis=1)
    present, time, _, _, probability, has_types, types_if_right, support = np.moveaxis(table[..., :8], -1, 0)
    duration = np.array([clip.duration for clip in clips], float)
    duration[duration <= 0] = time[duration <= 0].max(initial=SAME_EVENT_SECONDS)
    edge = np.minimum(edge_share * duration, longest_edge)
    return Claims(
        run=np.repeat(np.arange(len(tables)), [each.shape[1] for each in tables]),
        duration=duration,
        facts=facts_of(clips),
        time=table[..., 1:2],
        point=table[..., 2:4],
        types=shares(table[..., 8:]),
        present=present > 0,
        probability=probability,
        has_types=has_types > 0,
        types_if_right=types_if_right > 0,
        support=support,
        sincerity=np.stack(
            [sincerity_of(*slot, duration, edge) for slot in zip(time.T, np.isnan(probability).T)], axis=1
        ),
    )
