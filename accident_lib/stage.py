"""What every stage notebook does around its recipe: read the earlier table, visit each clip, write its own."""

import os
import platform
import sys
import time
from collections import Counter
from collections.abc import Callable, Mapping
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from accident_lib import settings
from accident_lib.clips import Clip
from accident_lib.errors import ClipError, RunError, some, unknown
from accident_lib.files import read_lines, write_lines
from accident_lib.predictions import Answer, read_predictions, read_summary, table_in, to_table, write_predictions
from accident_lib.tables import read_answers
from accident_lib.workers import for_each

PACKAGES = {"accident_lib": "accident-lib", "cv2": "opencv-python-headless", "open_clip": "open_clip_torch"} | {
    name: name for name in ("av", "numpy", "pandas", "scipy", "torch", "torchvision", "transformers", "openai")
}


def versions() -> dict[str, str]:
    loaded = {name: sys.modules[module] for module, name in PACKAGES.items() if module in sys.modules}
    found = {name: getattr(module, "__version__", None) or version(name) for name, module in loaded.items()}
    return {"python": platform.python_version(), **found}


def check_fallbacks(reasons: Mapping[str, str], clips: int, allowed_share: float) -> None:
    if len(reasons) > allowed_share * clips:
        raise RunError(
            f"{len(reasons)} of {clips} clips fell back, more than max_fallback_share = {allowed_share:g} allows:\n  "
            + some((f"{path} ({reason})" for path, reason in reasons.items()), 4)
        )


def start_run(out: str, clips: list[Clip], guesses: Mapping[str, Answer], max_fallback_share: float) -> None:
    """Write the first table of a chain, and the clips that the later stages share."""
    folder, unreadable = settings.resolve(out), {clip.path: clip.problem for clip in clips if clip.problem}
    check_fallbacks(unreadable, len(clips), max_fallback_share)
    marks = {clip.path: f"truncated: used up to {clip.duration:.1f} s" for clip in clips if clip.truncated} | unreadable
    answers = {path: guess.but(status=marks.get(path, "ok")) for path, guess in guesses.items()}
    write_lines(folder / "clips.jsonl", map(vars, clips))
    summary = {"clips_file": "clips.jsonl", "max_fallback_share": max_fallback_share, "notes": []}
    write_predictions(folder / "predictions.csv", answers, summary | {"fallbacks": unreadable, "versions": versions()})


def read_clips(table: Path) -> list[Clip]:
    """The clips behind a table of ours."""
    return [Clip.from_record(line) for line in read_lines(table.parent / read_summary(table)["clips_file"])]


def usage_of(answers: Mapping[str, Answer]) -> Counter[str]:
    usage: Counter[str] = Counter()
    for answer in answers.values():
        for exchange in answer.trace.get("exchanges", []):
            usage.update(exchange["usage"])
    return usage


class Stage:
    def __init__(self, source: str, out: str) -> None:
        self.started = time.monotonic()
        self.out, self.source = settings.resolve(out), table_in(settings.resolve(source))
        self.earlier = read_summary(self.source)
        if not self.source.exists() or not self.earlier:
            raise RunError(f"{source} holds no finished stage. Run `make demo`, or set `source` to a stage's folder.")
        self.clips = read_clips(self.source)
        self.before = read_predictions(self.source, [clip.path for clip in self.clips])
        self.after: dict[str, Answer] = {}
        self.to_retry: list[str] = []  # errors are not cached, so the next run tries these clips again
        self.clips_file = self.source.parent / self.earlier["clips_file"]
        self.notes: list[str] = list(self.earlier["notes"])
        self.calibrated_on: set[str] = set(self.earlier.get("calibrated_on", []))
        self.spent: Counter[str] = Counter(self.earlier.get("total", {}))

    def example(self, path: str = "") -> Clip:
        """The named clip, or else the cheapest to decode."""
        readable = {clip.path: clip for clip in self.clips if not clip.problem}
        if not readable:
            raise RunError(f"No clip can be read: {some(clip.problem for clip in self.clips)}")
        if path and path not in readable:
            raise unknown("example clip", path, readable)
        cheapest = min(readable.values(), key=lambda clip: (clip.truncated, len(clip.times) * clip.width * clip.height))
        return readable[path] if path else cheapest

    def other_run(self, place: str) -> dict[str, Answer]:
        """Another table for the same clips. Its cost, notes and calibration become this stage's too."""
        file = table_in(settings.resolve(place))
        summary = read_summary(file)
        self.notes += summary.get("notes", [])
        self.calibrated_on.update(summary.get("calibrated_on", []))
        self.spent.update(summary.get("total", {}))
        if extra := len(read_answers(file)) - len(answers := read_predictions(file, list(self.before))):
            self.notes.append(f"{file.name} has {extra:,} rows for clips that are not in this run: left out.")
        return answers

    def run(self, recipe: Callable[[Clip, Answer], Answer], at_once: int = 0, harmless: str = "") -> pd.DataFrame:
        """Apply `recipe(clip, earlier answer)` to every clip, and save.

        A recipe falls back by setting `status`. The `harmless` one marks its row without counting towards a failure.
        """

        def attempt(clip: Clip) -> Answer:
            before = self.before[clip.path].but(status="ok", trace={})
            try:
                return before.but(status=clip.problem) if clip.problem else recipe(clip, before)
            except ClipError as error:
                self.to_retry.append(clip.path)
                return before.but(status=str(error))

        answers, fallbacks, self.to_retry = {}, {}, []
        longest_first = sorted(self.clips, key=lambda clip: -len(clip.times) * clip.width * clip.height)
        for clip, answer in for_each(attempt, longest_first, self.out.name, at_once):
            earlier = self.before[clip.path].status
            if answer.status not in ("ok", harmless):
                fallbacks[clip.path] = answer.status
                check_fallbacks(fallbacks, len(self.clips), self.earlier["max_fallback_share"])
            own = "ok" if answer.status in ("ok", clip.problem) else f"{self.out.name}: {answer.status}"
            answers[clip.path] = answer.but(status="; ".join(each for each in (earlier, own) if each != "ok") or "ok")
        return self.save(answers, fallbacks)

    def save(self, answers: Mapping[str, Answer], fallbacks: Mapping[str, str] | None = None) -> pd.DataFrame:
        self.after = {clip.path: answers[clip.path] for clip in self.clips}
        summary = self.summary(self.out, usage_of(self.after)) | {"fallbacks": dict(fallbacks or {})}
        write_predictions(self.out / "predictions.csv", self.after, summary)
        return to_table(self.after).reset_index(drop=True)

    def save_submission(self, submission: str) -> Path:
        file = settings.resolve(submission)
        write_predictions(file, self.before, self.summary(file.parent, Counter()), status=False)
        return file

    def summary(self, folder: Path, usage: Counter[str]) -> dict[str, Any]:
        own = {**usage, "seconds": round(time.monotonic() - self.started, 2)}
        return {
            "clips_file": os.path.relpath(self.clips_file, folder),
            "max_fallback_share": self.earlier["max_fallback_share"],
            "notes": list(dict.fromkeys(self.notes)),
            "calibrated_on": sorted(self.calibrated_on),
            "to_retry": sorted(self.to_retry),
            "usage": own,
            "total": {name: self.spent[name] + own.get(name, 0) for name in (*self.spent, *own)},
            "versions": versions(),
        }

    def changes(self) -> pd.DataFrame:
        """What this stage did to the earlier table, and what it cost."""
        before, after = to_table(self.before), to_table(self.after)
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
            "not ok": some(f"{path} ({each.status})" for path, each in self.after.items() if each.status != "ok") or 0,
        }
        return pd.Series(facts, name=self.out.name).to_frame()
