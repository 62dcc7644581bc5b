"""Finished work, read back: a run's folder, one of its stages, or anyone's predictions file."""

import os
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd
import yaml

from accident_lib import settings
from accident_lib.clips import Clip
from accident_lib.dataset import METADATA_COLUMNS, Dataset, dataset_of
from accident_lib.errors import RunError, list_some
from accident_lib.files import CLIPS, PARAMETERS, PREDICTIONS, RUN, SUBMISSION, file_digest, read_record
from accident_lib.pipeline.scratch import notebook_of, run_by_hand, written_at
from accident_lib.predictions import Answer, own_parameters, read_predictions, read_summary, table_in, tables_behind
from accident_lib.runtime import format_1
from accident_lib.stage import read_clips
from accident_lib.tables import join_key, read_all_labels, read_answers, read_metadata, scorable


@dataclass(frozen=True, eq=False)
class Run:
    name: str
    file: Path
    display_name: str = ""  # one that the user gave, which is then also its name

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

    def require_own_clips(self) -> None:
        """Notebooks that are run by hand share one list of clips, which 00_data may have replaced since."""
        if "clips_digest" in self.summary:
            listing = self.file.parent / self.summary["clips_file"]
            if listing.exists() and file_digest(listing) != self.summary["clips_digest"]:
                raise RunError(f"{self.name} was run on other clips than 00_data now lists. Run its notebook again.")

    @cached_property
    def videos(self) -> dict[str, Clip]:
        """The clips whose files were readable and are still there."""
        return {key: clip for key, clip in self.clips.items() if os.path.exists(clip.file)}

    @cached_property
    def home(self) -> Path | None:
        """The folder of the chain that wrote this table."""
        folder = self.file.parent if self.file.name == SUBMISSION else self.file.parent.parent
        return folder if self.summary and (folder / RUN).exists() else None

    @cached_property
    def plan(self) -> dict[str, Any]:
        """The record of that chain: its preset and steps."""
        return format_1.upgraded_run(read_record(self.home / RUN) if self.home else {"preset": "", "steps": []})

    @property
    def preset(self) -> str:
        return self.plan["preset"]

    @property
    def is_whole(self) -> bool:
        """Whether this is a chain's submission, rather than one of its stages or someone else's file."""
        return self.file.parent == self.home

    @property
    def stage(self) -> str:
        """The stage that wrote this table, such as "motion". Empty if it is not a step of a chain."""
        folder = self.file.parent
        return folder.name[3:] if notebook_of(folder) else self.plan["stages"].get(folder.name, "")

    @property
    def is_second(self) -> bool:
        """Whether this is a step of the run that an ensemble blends in."""
        return self.file.parent.name in self.plan["second"]

    @cached_property
    def steps(self) -> dict[str, "Run"]:
        """By folder name, the chain's tables from the fallback answers up to this one."""
        if not self.home:
            return self._steps_by_hand()
        names = self.plan["steps"][:-1]
        if not self.is_whole:
            names = names[: names.index(self.file.parent.name) + 1] if self.file.parent.name in names else []
        return {name: Run(name, self.home / name / PREDICTIONS) for name in names}

    def _steps_by_hand(self) -> dict[str, "Run"]:
        """Of notebooks that ran in Jupyter. An input that has been written again since no longer belongs."""
        steps: dict[str, Run] = {}
        for file in tables_behind(self.file):
            if 0 < written_at(file) <= written_at(self.file):
                steps |= Run(file.parent.name, file).steps
        return steps | {self.file.parent.name: self} if self.summary else {}

    def step(self, stage: str, is_second: bool = False) -> "Run | None":
        return next((step for step in self.steps.values() if (step.stage, step.is_second) == (stage, is_second)), None)

    @property
    def stages(self) -> list["Run"]:
        """The steps that answer, so not the first."""
        return [step for step in self.steps.values() if step.summary.get("clips_file") != CLIPS] or [self]

    @cached_property
    def parameters(self) -> dict[str, Any]:
        """Of the step that wrote this table."""
        file = self.file.with_name(PARAMETERS)
        return yaml.safe_load(file.read_bytes()) if self.summary and file.exists() else own_parameters(self.summary)

    @cached_property
    def listing(self) -> dict[str, Any]:
        """The parameters that chose its clips."""
        if not self.summary:
            return {}
        return Run("data", (self.file.parent / self.summary["clips_file"]).with_name(PREDICTIONS)).parameters

    @cached_property
    def dataset(self) -> Dataset | None:
        """None if it is unknown or has since moved."""
        with suppress(RunError):
            return dataset_of(self.listing) if self.listing else None
        return None

    def moved_notes(self, has_labels: bool) -> list[str]:
        """What can no longer be found where it was when the run was made."""
        notes = []
        if lost := sum(bool(clip.file) for clip in self.clips.values()) - len(self.videos):
            notes.append(f"{lost:,} videos have moved, so only excerpts that were cut before are shown. Give DATA.")
        if self.listing and not self.dataset and not has_labels:
            notes.append(f"The dataset is no longer at {self.listing['data']}, nor any labels. Give DATA or LABELS.")
        return notes

    @property
    def notes(self) -> list[str]:
        return self.plan["edits"] + self.summary.get("notes", [])

    @property
    def smoke_test(self) -> bool:
        return self.summary.get("smoke_test", False)

    @property
    def fitted(self) -> list[str]:
        """The clips that it was calibrated on."""
        return self.summary.get("calibrated_on", [])

    @property
    def title(self) -> str:
        """The name, with whatever a reader of its score must know."""
        marks = [mark for mark, holds in (("smoke test", self.smoke_test), ("calibrated", self.fitted)) if holds]
        return f"{self.name} ({', '.join(marks)})" if marks else self.name

    def cost(self, unit: str) -> float:
        """A clip's share of "visual_tokens", "requests" or "seconds", over the whole chain. NaN where unknown."""
        return self.summary.get("total", {}).get(unit, 0) / len(self.table) if self.summary else float("nan")


def load_runs(places: Iterable[str | Path] | str, names: Sequence[str] = ()) -> list[Run]:
    """Without `names` to display, each is named by as little of its path as tells it from the others."""
    places = [places] if isinstance(places, str) else places
    files = list(dict.fromkeys(table_in(settings.resolve(place)) for place in places))
    if missing := [file for file in files if not file.is_file()]:
        raise RunError(f"No predictions at {list_some(missing)}. Name a finished run, one of its stages or a CSV file.")
    if names and not len(names) == len(set(names)) == len(files):
        raise RunError(f"There are {len(files)} different runs, so give as many different names, not: {list(names)}")
    runs = list(map(Run, names, files, names) if names else map(Run, short_names(files), files))
    for run in runs:
        run.require_own_clips()
    return runs


def short_names(files: Sequence[Path]) -> list[str]:
    parts = [(file.parent if file.name in (SUBMISSION, PREDICTIONS) else file.with_suffix("")).parts for file in files]
    names = list(map(str, files))
    for length in range(max(map(len, parts), default=0), 0, -1):
        endings = ["/".join(each[-length:]) for each in parts]
        counts = Counter(endings)
        names = [ending if counts[ending] == 1 else name for ending, name in zip(endings, names)]
    return names


def finished_runs(top: str | Path = "outputs") -> list[Path]:
    """The folders of finished runs up to two levels down, newest first."""
    records = (file for pattern in (f"*/{RUN}", f"*/*/{RUN}") for file in settings.resolve(top).glob(pattern))
    submissions = (file.with_name(SUBMISSION) for file in records)
    finished = sorted(filter(Path.exists, submissions), key=lambda file: (-file.stat().st_mtime_ns, file))
    return [file.parent for file in finished]


def latest_work() -> Path:
    """The table that was written last, by Make or by a stage's notebook."""
    tables = {folder / SUBMISSION: written_at(folder / SUBMISSION) for folder in finished_runs()} | run_by_hand()
    if not tables:
        raise RunError("Nothing has been run yet. Run `make demo` or a stage's notebook, or name a run or a CSV file.")
    return max(tables, key=tables.__getitem__)


def on_same_clips(runs: Sequence[Run], like: Run) -> list[Run]:
    return [run for run in runs if set(run.table.index) == set(like.table.index)]


def find_all_labels(runs: Iterable[Run], labels: str | Path = "") -> pd.DataFrame | None:
    """The named file, or else those of the first run whose 00_data or dataset has any, for that run's clips."""
    if labels:
        return read_all_labels(settings.resolve(labels))
    for run in runs:
        if named := run.listing.get("labels"):
            found = read_all_labels(settings.resolve(named))
            return found[found.index.isin(run.table.index)]
        if run.dataset and (found := run.dataset.all_labels()) is not None:
            return found[found.index.isin(run.table.index)]
    return None


def find_labels(runs: Iterable[Run], labels: str | Path = "") -> pd.DataFrame | None:
    """Of those, the clips with exactly one crash, if there are any."""
    return scorable(find_all_labels(runs, labels))


def find_metadata(runs: Iterable[Run], labels: pd.DataFrame | None = None, metadata: str | Path = "") -> pd.DataFrame:
    """By join key, what the named table says of each clip, or else the runs' own clips, or else the labels."""
    sources = [read_metadata(settings.resolve(metadata), [], METADATA_COLUMNS)] if metadata else []
    if clips := {key: clip for run in runs for key, clip in run.clips.items()}:
        records = [clip.metadata | {"duration": clip.duration or None} for clip in clips.values()]
        sources.append(pd.DataFrame(records, index=list(clips)))
    found = pd.DataFrame(columns=METADATA_COLUMNS, dtype=object)
    for source in sources + ([] if labels is None else [labels]):
        known = source.reindex(columns=METADATA_COLUMNS).astype(object)
        found = found.combine_first(known.mask(known == ""))
    return found.astype({"duration": float})
