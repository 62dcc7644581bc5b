"""Events: the candidates that probably are crashes. A quiet clip has none, and a long recording may have several."""

import csv
import io
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from accident_lib.files import write_text
from accident_lib.predictions import COLUMNS, Answer, as_cell
from accident_lib.tables import BOX_COLUMNS

MOST_LISTED = 20


class Event(NamedTuple):
    time: float  # seconds
    x: float  # 0-1, across
    y: float  # 0-1, down
    type: str
    confidence: float  # 0-1, that this is a crash
    box: tuple[float, ...]  # x1, y1, x2, y2

    @classmethod
    def of(cls, candidate: Mapping[str, Any], usual_type: str) -> "Event":
        types = candidate.get("types") or {usual_type: 1.0}
        x, y, *box = (
            round(min(max(each, 0.0), 1.0), 5) for each in (candidate["x"], candidate["y"], *candidate["box"])
        )
        kind = max(types, key=types.__getitem__)
        return cls(round(candidate["time"], 4), x, y, kind, round(candidate["confidence"], 4), tuple(box))

    def in_words(self) -> str:
        return f"{clock_time(self.time)} {self.type}, confidence {self.confidence:.2f}"


@dataclass(frozen=True)
class EventRule:
    threshold: float  # the least confidence
    gap: float  # seconds. A weaker candidate this near to an event is a part of it, such as a second impact

    @classmethod
    def of(cls, summary: Mapping[str, Any]) -> "EventRule | None":
        """That of a submission. None if no stage of its run judges whether there is a crash."""
        return cls(**summary["event_rule"]) if "event_rule" in summary else None

    def events(self, answer: Answer) -> list[Event]:
        """In order of time."""
        kept: list[Event] = []
        for event in sorted(judged_candidates(answer), key=lambda event: -event.confidence):
            if event.confidence >= self.threshold and all(abs(event.time - other.time) > self.gap for other in kept):
                kept.append(event)
        return sorted(kept)


def judged_candidates(answer: Answer) -> list[Event]:
    return [Event.of(each, answer.type) for each in answer.evidence.get("candidates", []) if "confidence" in each]


def was_searched(answer: Answer) -> bool:
    """False for an unreadable clip, and under a method that takes a crash for granted."""
    return "confidence" in answer.evidence and all(
        "confidence" in each for each in answer.evidence.get("candidates", [])
    )


def clock_time(seconds: float) -> str:
    """
    >>> [clock_time(seconds) for seconds in (3.64, 59.97, 754.2, 3723.5)]
    ['00:03.6', '01:00.0', '12:34.2', '1:02:03.5']
    """
    minutes, tenths = divmod(round(10 * seconds), 600)
    hours, minutes = divmod(minutes, 60)
    return f"{hours}:" * bool(hours) + f"{minutes:02}:{tenths / 10:04.1f}"


def count_in_words(events: Mapping[str, Sequence[Event]]) -> str:
    """`events` has an entry for each clip that was searched."""
    count = sum(map(bool, events.values()))
    return f"{count:,} of {len(events):,} clip{'s' * (len(events) != 1)} probably hold{'s' * (count == 1)} a crash"


def list_in_words(events: Mapping[str, Sequence[Event]]) -> str:
    lines = [f"\n  {path}: {event.in_words()}" for path, own in events.items() for event in own]
    more = [f"\n  and {len(lines) - MOST_LISTED:,} more"] * (len(lines) > MOST_LISTED)
    return count_in_words(events) + "".join([":", *lines[:MOST_LISTED], *more] if lines else ".")


def write_events(file: Path, events: Mapping[str, Sequence[Event]]) -> None:
    text = io.StringIO()
    rows = csv.writer(text, lineterminator="\n")
    rows.writerow([*COLUMNS, "confidence", *BOX_COLUMNS])
    rows.writerows([as_cell(path), *event[:-1], *event.box] for path, own in events.items() for event in own)
    write_text(file, text.getvalue())


def events_by_clip(answers: Mapping[str, Answer], rule: EventRule) -> dict[str, list[Event]]:
    """For the clips that were searched."""
    return {path: rule.events(answer) for path, answer in answers.items() if was_searched(answer)}


def events_of_run(answers: Mapping[str, Answer], summary: Mapping[str, Any]) -> dict[str, list[Event]]:
    """By its own rule. Empty if no stage of the run judges whether there is a crash."""
    rule = EventRule.of(summary)
    return events_by_clip(answers, rule) if rule else {}
