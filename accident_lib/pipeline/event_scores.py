"""Precision, recall and false alarms an hour, for labels that give a clip no crash or several."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from accident_lib.pipeline.events import Event, EventRule, events_by_clip
from accident_lib.predictions import read_predictions, read_summary
from accident_lib.tables import join_key, require_rows

TOLERANCE = 2.0  # seconds between an event and the labelled crash that it finds


def hits(events: Sequence[Event], crashes: Sequence[float]) -> list[tuple[float, bool]]:
    """(confidence, whether it found a crash) of each event. The surest chooses first, and a crash is found once."""
    left = list(crashes)
    found = []
    for event in sorted(events, key=lambda event: -event.confidence):
        near = [time for time in left if abs(time - event.time) <= TOLERANCE]
        if near:
            left.remove(min(near, key=lambda time: abs(time - event.time)))
        found.append((event.confidence, bool(near)))
    return found


def detection_curve(file: Path, labels: pd.DataFrame, rule: EventRule) -> pd.DataFrame:
    """The scores on the labelled clips, at the rule's own threshold and at every twentieth. Indexed by threshold."""
    from accident_lib.stage import read_clips  # only here, as it loads OpenCV

    answers = {join_key(path): answer for path, answer in read_predictions(file).items()}
    keys = list(labels.index.unique())
    require_rows(answers, keys, file)
    events = events_by_clip({key: answers[key] for key in keys}, replace(rule, threshold=0.0))
    crashes = labels["accident_time"].dropna()
    times = crashes.groupby(level=0).agg(list).to_dict()
    found = [each for key, own in events.items() for each in hits(own, times.get(key, []))]
    hours = sum(clip.duration for clip in read_clips(file) if join_key(clip.path) in events) / 3600

    def scores(threshold: float) -> dict[str, Any]:
        kept = [is_hit for confidence, is_hit in found if confidence >= threshold]
        false_alarms = len(kept) - sum(kept)
        return {
            "precision": sum(kept) / len(kept) if kept else None,
            "recall": sum(kept) / len(crashes) if len(crashes) else None,
            "false_alarms_per_hour": false_alarms / hours if hours else None,
            "events": len(kept),
            "false_alarms": false_alarms,
            "crashes": len(crashes),
            "hours": hours,
        }

    thresholds = sorted({rule.threshold, *(step / 20 for step in range(1, 20))})
    return pd.DataFrame(map(scores, thresholds), index=pd.Index(thresholds, name="threshold"), dtype=object)


def event_scores(file: Path, labels: pd.DataFrame) -> dict[str, Any]:
    """At the run's own threshold. Empty for a file without events."""
    rule = EventRule.of(read_summary(file))
    return detection_curve(file, labels, rule).loc[rule.threshold].to_dict() if rule else {}


def event_score_line(scores: Mapping[str, Any]) -> str:
    def figure(name: str, style: str) -> str:
        return "undefined" if scores[name] is None else format(scores[name], style)

    return (
        f"precision {figure('precision', '.3f')}  recall {figure('recall', '.3f')}  "
        f"false alarms an hour {figure('false_alarms_per_hour', '.1f')}  "
        f"({scores['events']:,} events, {scores['crashes']:,} labelled crashes, {60 * scores['hours']:,.1f} minutes)"
    )
