"""Finished work, read back: a run's folder, one of its stages, or anyone's predictions file."""

import os
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd
import yaml

from accident_lib import settings
from accident_lib.chain import SUBMISSION, dataset_of
from accident_lib.clips import Clip
from accident_lib.dataset import METADATA_COLUMNS, Dataset
from accident_lib.errors import RunError, some
from accident_lib.files import read_record
from accident_lib.predictions import Answer, is_wiring_check, read_predictions, read_summary, table_in
from accident_lib.stage import read_clips
from accident_lib.tables import join_key, read_answers, read_table

SECOND = "second_"  # the prefix of the steps that an ensemble blends in


@dataclass(frozen=True, eq=False)
class Run:
    name: str
    file: Path

    @cached_property
    def table(self) -> pd.DataFrame:
        return read_answers(self.file)

    @cached_property
    def answers(self) -> dict[str, Answer]:
        """By join key, with status, evidence and trace."""
        return {join_key(path): answer for path, answer in read_predictions(self.file).items()}

    @cached_property
    def summary(self) -> dict[str, Any]:
        return read_summary(self.file)

    @cached_property
    def clips(self) -> dict[str, Clip]:
        """By join key. Empty for someone else's file, and for one of ours that was copied out of its run."""
        listed = self.summary and (self.file.parent / self.summary["clips_file"]).exists()
        return {join_key(clip.path): clip for clip in read_clips(self.file)} if listed else {}

    @cached_property
    def videos(self) -> dict[str, Clip]:
        """The clips whose files were readable and are still there."""
        return {key: clip for key, clip in self.clips.items() if os.path.isfile(clip.file)}

    @cached_property
    def home(self) -> Path | None:
        """The folder of the chain that wrote this table."""
        folder = self.file.parent if self.file.name == SUBMISSION else self.file.parent.parent
        return folder if self.summary and (folder / "run.json").exists() else None

    @property
    def preset(self) -> str:
        return read_record(self.home / "run.json")["preset"] if self.home else ""

    @cached_property
    def steps(self) -> dict[str, "Run"]:
        """By folder name, the chain's tables from the constant guess up to this one."""
        names = read_record(self.home / "run.json")["steps"][:-1] if self.home else []
        if self.file.parent != self.home:
            names = names[: names.index(self.file.parent.name) + 1] if self.file.parent.name in names else []
        return {name: Run(name, self.home / name / "predictions.csv") for name in names if self.home}

    @property
    def stages(self) -> list["Run"]:
        """The steps worth showing for one clip: no constant guess, and of a second chain only its end."""
        seconds = [name for name in self.steps if name.startswith(SECOND)]
        return [step for name, step in list(self.steps.items())[1:] if name not in seconds[:-1]] or [self]

    @cached_property
    def parameters(self) -> dict[str, Any]:
        """Of the step that wrote this table."""
        file = self.file.with_name("parameters.yaml")
        return yaml.safe_load(file.read_bytes()) if self.summary and file.exists() else {}

    @cached_property
    def dataset(self) -> Dataset | None:
        """None if it is unknown or has since moved."""
        if not self.summary:
            return None
        first = Run("data", (self.file.parent / self.summary["clips_file"]).with_name("predictions.csv"))
        return (
            dataset_of(first.parameters)
            if first.parameters and settings.resolve(first.parameters["data"]).exists()
            else None
        )

    @property
    def notes(self) -> list[str]:
        return self.summary.get("notes", [])

    @property
    def wiring_check(self) -> bool:
        return is_wiring_check(self.summary)

    @property
    def fitted(self) -> list[str]:
        """The clips that it was calibrated on."""
        return self.summary.get("calibrated_on", [])

    @property
    def title(self) -> str:
        """The name, with whatever a reader of its score must know."""
        marks = [mark for mark, holds in (("wiring check", self.wiring_check), ("calibrated", self.fitted)) if holds]
        return f"{self.name} ({', '.join(marks)})" if marks else self.name

    def cost(self, unit: str) -> float:
        """A clip's share of "visual_tokens", "requests" or "seconds", over the whole chain. NaN where unknown."""
        return self.summary.get("total", {}).get(unit, 0) / len(self.table) if self.summary else float("nan")


def load_runs(places: Iterable[str | Path]) -> list[Run]:
    """Each is named by as little of its path as tells it from the others."""
    files = list(dict.fromkeys(table_in(settings.resolve(place)) for place in places))
    if missing := [file for file in files if not file.is_file()]:
        raise RunError(f"No predictions at {some(missing)}. Name a finished run, one of its stages or a CSV file.")
    parts = [
        (file.parent if file.name in (SUBMISSION, "predictions.csv") else file.with_suffix("")).parts for file in files
    ]
    names = [""] * len(files)
    for length in range(max(map(len, parts), default=0), 0, -1):
        endings = ["/".join(each[-length:]) for each in parts]
        counts = Counter(endings)
        names = [ending if counts[ending] == 1 else name for ending, name in zip(endings, names)]
    return [Run(name or str(file), file) for name, file in zip(names, files)]


def finished_runs(top: str | Path = "outputs") -> list[Path]:
    """The folders of finished runs up to two levels down, newest first."""
    records = (file for pattern in ("*/run.json", "*/*/run.json") for file in settings.resolve(top).glob(pattern))
    submissions = (file.with_name(SUBMISSION) for file in records)
    finished = sorted(filter(Path.exists, submissions), key=lambda file: (-file.stat().st_mtime_ns, file))
    return [file.parent for file in finished]


def on_same_clips(runs: Sequence[Run], like: Run) -> list[Run]:
    return [run for run in runs if set(run.table.index) == set(like.table.index)]


def find_labels(runs: Iterable[Run], labels: str | Path = "") -> pd.DataFrame | None:
    """The named file, or else the labels of the first run whose dataset has any, for that run's clips."""
    if labels:
        return read_answers(settings.resolve(labels))
    for run in runs:
        if run.dataset and (file := run.dataset.labels_file()):
            found = read_answers(file)
            return found[found.index.isin(run.table.index)]
    return None


def find_metadata(runs: Iterable[Run], labels: pd.DataFrame | None = None, metadata: str | Path = "") -> pd.DataFrame:
    """By join key, what the named table says of each clip, or else the runs' own clips, or else the labels."""
    sources = [read_table(settings.resolve(metadata), optional=METADATA_COLUMNS)] if metadata else []
    if clips := {key: clip for run in runs for key, clip in run.clips.items()}:
        records = [clip.metadata | {"duration": clip.duration or None} for clip in clips.values()]
        sources.append(pd.DataFrame(records, index=list(clips)))
    found = pd.DataFrame(columns=METADATA_COLUMNS, dtype=object)
    for source in sources + ([] if labels is None else [labels]):
        known = source.reindex(columns=METADATA_COLUMNS).astype(object)
        found = found.combine_first(known.mask(known == ""))
    return found.astype({"duration": float})
