"""The files that `decide` is given: the runs, in the order in which they are trusted, and the labels."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from accident_lib import settings
from accident_lib.errors import RunError
from accident_lib.predictions import ALL_PARTS, Answer, read_predictions, read_summary, table_in
from accident_lib.stage import Stage
from accident_lib.tables import join_key, read_labels, refuse_late_times, require_rows, spelling_hint
from accident_lib.video import MAX_SECONDS


@dataclass(frozen=True)
class Given:
    file: Path
    answers: list[Answer]  # in the order of the clips; a guess where the file has no row
    score: float | None  # on a leaderboard, if the user knows it

    @property
    def name(self) -> str:
        """With its folder, as many are called submission.csv."""
        return f"{self.file.parent.name}/{self.file.name}"

    def repeats(self, other: "Given") -> bool:
        return all((a.values, a.guessed) == (b.values, b.guessed) for a, b in zip(self.answers, other.answers))


def longest_durations(stage: Stage) -> pd.Series:
    """Seconds by key; where the metadata gives none, the longest clip that can be read."""
    return pd.Series({join_key(clip.path): clip.duration or MAX_SECONDS for clip in stage.clips})


def read_run(stage: Stage, file: Path) -> dict[str, Answer]:
    """The file's answers for those of the stage's clips that it has, by key."""
    answers = {join_key(path): answer for path, answer in read_predictions(file).items()}
    durations = longest_durations(stage)
    covered = {key: answers[key] for key in durations.index.intersection(list(answers))}
    if not covered:
        require_rows(answers, list(durations.index), file)
    refuse_late_times(file, pd.Series({key: answer.time for key, answer in covered.items()}), durations)
    stage.inherit(read_summary(file))
    stage.note_extra_rows(file, len(answers) - len(covered))
    if len(covered) < len(durations):
        stage.notes.append(f"{file.name} covers {len(covered):,} of the {len(durations):,} clips, and counts there.")
    return covered


def read_runs(
    stage: Stage, paths: Sequence[str], use_source: bool, runs: Sequence[str], scores: Sequence[float]
) -> list[Given]:
    """The stage's source, then `runs`; with `scores`, the best first. A copy is no second opinion, and is dropped."""
    files = [stage.source] * use_source + [table_in(settings.resolve(place)) for place in runs]
    if scores and len(scores) != len(files):
        raise RunError(f"SCORES has {len(scores)} scores for {len(files)} files. Give one for each, in their order.")
    keys = [join_key(path) for path in paths]
    tables = [dict(zip(keys, map(stage.before.__getitem__, paths)))] * use_source
    tables += [read_run(stage, file) for file in files[use_source:]]
    if tables:
        require_rows(set().union(*tables), keys, " with ".join(map(str, files)))
    given = []
    for number, (file, table) in enumerate(zip(files, tables)):
        answers = [table.get(key) or stage.before[path].but(guessed=ALL_PARTS) for key, path in zip(keys, paths)]
        given.append(Given(file, answers, scores[number] if scores else None))
    distinct: list[Given] = []
    for run in sorted(given, key=lambda run: -(run.score or 0)):
        if original := next(filter(run.repeats, distinct), None):
            stage.notes.append(f"decide: {run.name} repeats {original.name}, and counts once.")
        else:
            distinct.append(run)
    return distinct


def calibration_labels(stage: Stage, place: str) -> pd.DataFrame:
    """The file's labels for those of the stage's clips that it has."""
    file = settings.resolve(place)
    labels = read_labels(file)
    if labels.empty:
        raise RunError(f"CALIBRATE {place} has no clip with exactly one crash, and only those can calibrate.")
    durations = longest_durations(stage)
    if not labels.index.isin(durations.index).any():
        hint = spelling_hint(list(labels.index), list(durations.index))
        raise RunError(f"CALIBRATE {place} labels none of the clips. The metadata must list its clips too. {hint}")
    refuse_late_times(file, labels["accident_time"], durations)
    return labels[labels.index.isin(durations.index)]
