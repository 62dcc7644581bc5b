"""What every stage notebook does around its recipe: read the earlier table, visit each clip, write its own."""

import os
import platform
import sys
import time
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from accident_lib import history, settings
from accident_lib.clips import Clip
from accident_lib.errors import ClipError, RunError, list_some, unknown
from accident_lib.files import CLIPS, PREDICTIONS, file_digest, read_lines, write_lines
from accident_lib.parameters import Parameters
from accident_lib.pipeline import scratch
from accident_lib.predictions import (
    ALL_PARTS,
    Answer,
    Problem,
    own_parameters,
    read_predictions,
    read_summary,
    table_in,
    to_table,
    write_predictions,
)
from accident_lib.runtime import edits
from accident_lib.runtime.sources import DISTRIBUTIONS, version_of
from accident_lib.tables import join_key, require_rows
from accident_lib.workers import for_each

PACKAGES = "accident_lib av cv2 numpy open_clip openai pandas scipy torch torchvision transformers"
SMOKE_TEST = "Smoke test: it shows that the stages run. Its answers mean nothing."


def versions() -> dict[str, str]:
    loaded = [name for name in PACKAGES.split() if name in sys.modules]
    return {"python": platform.python_version(), **{DISTRIBUTIONS.get(name, name): version_of(name) for name in loaded}}


def check_fallbacks(reasons: Mapping[str, str], clips: int, allowed_share: float) -> None:
    if len(reasons) > allowed_share * clips:
        raise RunError(
            f"{len(reasons)} of {clips} clips fell back, more than max_fallback_share = {allowed_share:g} allows:\n  "
            + list_some((f"{path} ({reason})" for path, reason in reasons.items()), 4)
        )


def first_answer(clip: Clip, guess: Answer) -> Answer:
    guess = guess.but(guessed=ALL_PARTS)
    if clip.problem:
        return guess.with_problem("unreadable", clip.problem)
    return guess.with_problem("truncated", f"truncated: used up to {clip.duration:.1f} s") if clip.truncated else guess


def start_run(
    out: str,
    clips: list[Clip],
    guesses: Mapping[str, Answer],
    max_fallback_share: float,
    smoke_test: bool = False,
    notes: Sequence[str] = (),
    parameters: Parameters | None = None,
) -> None:
    """Write the first table of a chain, and the clips that the later stages share."""
    folder = settings.resolve(out)
    unreadable = {clip.path: clip.problem for clip in clips if clip.problem}
    check_fallbacks(unreadable, len(clips), max_fallback_share)
    write_lines(folder / CLIPS, map(vars, clips))
    summary = {
        "clips_file": CLIPS,
        "max_fallback_share": max_fallback_share,
        "smoke_test": smoke_test,
        "notes": list(notes),
        "as_saved": scratch.as_saved(folder),
        "parameters": {folder.name: parameters.now() if parameters else {}},
        "fallbacks": unreadable,
        "to_retry": [clip.path for clip in clips if clip.worth_retrying],
        "versions": versions(),
    }
    write_predictions(
        folder / PREDICTIONS, {clip.path: first_answer(clip, guesses[clip.path]) for clip in clips}, summary
    )


def read_clips(table: Path) -> list[Clip]:
    """The clips behind a table of ours."""
    return [Clip.from_record(line) for line in read_lines(table.parent / read_summary(table)["clips_file"])]


def named_clip(text: str, paths: Collection[str]) -> str:
    """The path that a user means: this one, or the only one with this file name, or else that holds this text.

    >>> named_clip("1", ["videos/1.mp4", "videos/10.mp4"]), named_clip("s/10", ["videos/1.mp4", "videos/10.mp4"])
    ('videos/1.mp4', 'videos/10.mp4')
    """
    found = [path for path in paths if join_key(path) == join_key(text)]
    found = found or [path for path in paths if text in (Path(path).name, Path(path).stem)]
    found = found or [path for path in paths if text in path]
    if len(found) > 1:
        raise RunError(f"The example '{text}' fits several clips: {list_some(found)}")
    if not found:
        raise unknown("example clip", text, paths)
    return found[0]


def usage_of(answers: Mapping[str, Answer]) -> Counter[str]:
    usage: Counter[str] = Counter()
    for answer in answers.values():
        for exchange in answer.trace.get("exchanges", []):
            usage.update(exchange["usage"])
    return usage


def refit_notes(stage: str, answers: Mapping[str, Answer]) -> list[str]:
    """Say so if a model was shown less than the recipe asked for."""
    exchanges = [exchange for answer in answers.values() for exchange in answer.trace.get("exchanges", [])]
    refitted = [exchange for exchange in exchanges if "refitted_from" in exchange]
    if not refitted:
        return []
    wanted = sum(exchange["refitted_from"]["frames"] for exchange in refitted)
    sent = sum(len(exchange["shots"]["indices"]) for exchange in refitted)
    return [
        f"{stage}: {len(refitted):,} of {len(exchanges):,} requests did not fit the model's context or its limit on "
        "images. Their frames "
        f"were shrunk, and {wanted - sent:,} of {wanted:,} were dropped."
    ]


class Stage:
    """One step of a chain. It reads the table in the folder `source`, and writes its own to the folder `out`.

    An empty `source` is the earlier stage that was last run by hand. `parameters`, from `check`, are recorded.
    """

    def __init__(self, source: str, out: str, parameters: Parameters | None = None) -> None:
        edits.require_reloaded()
        self.out = scratch.own_folder(settings.resolve(out))
        self.as_saved = scratch.as_saved(self.out)  # now, so that an edit made during the run still counts
        self.parameters = parameters
        self.inputs: list[Path] = []
        self.source = self._input(settings.resolve(source) if source else scratch.last_stage_before(self.out))
        self.started = time.monotonic()
        self.earlier = read_summary(self.source)
        if not self.source.exists() or not self.earlier:
            raise RunError(
                f"{source} holds no finished stage. Set `source` to a stage's folder, and name your clips in 00_data."
            )
        self.clips = read_clips(self.source)
        self.before = read_predictions(self.source, [clip.path for clip in self.clips])
        self.after: dict[str, Answer] = {}
        self.clips_file = self.source.parent / self.earlier["clips_file"]
        self.clips_digest = file_digest(self.clips_file)
        self.notes: list[str] = []
        self.note_sources: list[Callable[[], str]] = []  # read once all clips are done
        self.smoke_test = False  # True if a stand-in model had a part in the answers
        self.calibrated_on: set[str] = set()
        self.when_done: list[Callable[[], None]] = []  # called once the table is written
        self.spent: Counter[str] = Counter()
        self.inherit(self.earlier)

    def _input(self, place: Path) -> Path:
        scratch.bring_up_to_date(place)
        self.inputs.append(table_in(place))
        return self.inputs[-1]

    @property
    def named_model(self) -> str:
        """The model that 00_data names for all notebooks; empty if it names none."""
        return own_parameters(read_summary(self.clips_file.with_name(PREDICTIONS))).get("model", "")

    def inherit(self, summary: dict[str, Any]) -> None:
        """Take over the notes, cost and calibration of a table that this stage reads."""
        self.notes += summary.get("notes", [])
        self.smoke_test |= summary.get("smoke_test", False)
        self.calibrated_on.update(summary.get("calibrated_on", []))
        self.spent.update(summary.get("total", {}))

    def example(self, path: str = "") -> Clip:
        """The clip with this path, or the only one whose path holds this text. By default, the cheapest to decode."""
        readable = {clip.path: clip for clip in self.clips if not clip.problem}
        if not readable:
            raise RunError(f"No clip can be read: {list_some(clip.problem for clip in self.clips)}")
        if not path:
            return min(readable.values(), key=lambda clip: (clip.truncated, clip.pixels))
        return readable[named_clip(path, readable)]

    def other_run(self, place: str) -> dict[str, Answer]:
        """Another table for the same clips. Its cost, notes and calibration become this stage's too."""
        file = self._input(settings.resolve(place))
        self.inherit(read_summary(file))
        answers = {join_key(path): answer for path, answer in read_predictions(file).items()}
        require_rows(answers, list(map(join_key, self.before)), file)
        self.note_extra_rows(file, len(answers) - len(self.before))
        return {path: answers[join_key(path)] for path in self.before}

    def note_extra_rows(self, file: Path, count: int) -> None:
        if count:
            self.notes.append(f"{file.name} has {count:,} rows for clips that are not in this run: left out.")

    def run(
        self,
        recipe: Callable[[Clip, Answer], Answer],
        at_once: int = 0,
        order: Callable[[Answer], float] | None = None,
        finish: Callable[[dict[str, Answer]], dict[str, Answer]] | None = None,
        progress: Callable[[], str] | None = None,
    ) -> pd.DataFrame:
        """Apply `recipe(clip, earlier answer)` to every clip, and save. A recipe falls back by setting `status`.

        Clips start in the `order` of their earlier answers, or else longest first. `finish` may revise the answers
        once all are there. `progress` gives a few words for the progress bar.
        """
        edits.require_reloaded()
        answers = {}
        fallbacks = {}
        clips = sorted(self.clips, key=lambda clip: order(self.before[clip.path]) if order else -clip.pixels)
        for clip, answer in for_each(partial(self.attempt, recipe), clips, self.out.name, at_once, progress):
            answers[clip.path] = answer
            if clip.problem or answer.fell_back:
                fallbacks[clip.path] = clip.problem or answer.status
                check_fallbacks(fallbacks, len(self.clips), self.earlier["max_fallback_share"])
        if finish:
            answers = finish({clip.path: answers[clip.path] for clip in self.clips})
        to_retry = [path for path, answer in answers.items() if answer.met_error]
        self._write({path: self._with_history(path, answer) for path, answer in answers.items()}, fallbacks, to_retry)
        return to_table(self.after).reset_index(drop=True)

    def attempt(self, recipe: Callable[[Clip, Answer], Answer], clip: Clip) -> Answer:
        """The recipe's answer, with this stage's problems alone."""
        before = self.before[clip.path].with_problems([]).but(trace={})
        try:
            answer = before if clip.problem else recipe(clip, before)
        except ClipError as error:
            return before.with_error(error)
        if answer.status not in ("ok", answer.with_problems(answer.problems).status):  # the recipe has set it
            return answer.with_problem("fallback", answer.status)
        return answer

    def _with_history(self, path: str, answer: Answer) -> Answer:
        """Add the evidence and the problems of the earlier stages."""
        before = self.before[path]
        found_one = before.is_guess and not answer.is_guess
        earlier = [each for each in before.problems if not (found_one and each.kind == "no_collision")]
        own = [Problem(each.kind, self.out.name, each.message) for each in answer.problems]
        return answer.but(evidence=before.evidence | answer.evidence).with_problems(earlier + own)

    def save(self, answers: Mapping[str, Answer]) -> None:
        """Save answers that were found for all clips together, rather than by `run`."""
        self._write(answers, {}, [])

    def _write(self, answers: Mapping[str, Answer], fallbacks: dict[str, str], to_retry: list[str]) -> None:
        self.after = {clip.path: answers[clip.path] for clip in self.clips}
        summary = self._summary(self.out, usage_of(self.after))
        summary["notes"] += refit_notes(self.out.name, self.after)
        summary |= {"fallbacks": fallbacks, "to_retry": sorted(to_retry)}
        write_predictions(self.out / PREDICTIONS, self.after, summary)
        history.remember(self.out, self.after, summary)
        scratch.mark_run(self.out)
        while self.when_done:
            self.when_done.pop()()

    def save_submission(self, submission: str, **facts: Any) -> Path:
        """`facts` go into its summary."""
        file = settings.resolve(submission)
        write_predictions(file, self.before, self._summary(file.parent, Counter()) | facts, status=False)
        return file

    def _summary(self, folder: Path, usage: Counter[str]) -> dict[str, Any]:
        notes = self.notes + [source() for source in self.note_sources] + [SMOKE_TEST] * self.smoke_test
        own = {**usage, "seconds": round(time.monotonic() - self.started, 2)}
        earlier = {name: values for name, values in self.earlier.get("parameters", {}).items() if name != self.out.name}
        return {
            "as_saved": self.as_saved,
            "clips_digest": self.clips_digest,
            "inputs": [os.path.relpath(file, folder) for file in self.inputs],
            "parameters": earlier | {self.out.name: self.parameters.now() if self.parameters else {}},
            "clips_file": os.path.relpath(self.clips_file, folder),
            "max_fallback_share": self.earlier["max_fallback_share"],
            "smoke_test": self.smoke_test,
            "notes": list(dict.fromkeys(filter(None, notes))),
            "calibrated_on": sorted(self.calibrated_on),
            "usage": own,
            "total": {name: self.spent[name] + own.get(name, 0) for name in (*self.spent, *own)},
            "versions": versions(),
        }

    def changes(self) -> pd.DataFrame:
        """What this stage did to the earlier table, and what it cost."""
        before = to_table(self.before)
        after = to_table(self.after)
        seconds = (after["accident_time"] - before["accident_time"]).abs()
        distance = np.hypot(after["center_x"] - before["center_x"], after["center_y"] - before["center_y"])
        facts = {
            "clips": len(after),
            "times changed": (seconds > 0).sum(),
            "mean change of time (s)": f"{seconds.mean():.2f}",
            "points changed": (distance > 0).sum(),
            "mean move of point": f"{distance.mean():.3f}",
            "types changed": (after["type"] != before["type"]).sum(),
            **usage_of(self.after),
            "not ok": list_some(f"{path} ({each.status})" for path, each in self.after.items() if each.problems) or 0,
        }
        for note in refit_notes(self.out.name, self.after):
            print(note)
        return pd.Series(facts, name=self.out.name).to_frame()
