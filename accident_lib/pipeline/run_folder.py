"""A run's folder: one writer at a time, no outdated result left in place, and nothing of the user's lost."""

import json
import re
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from accident_lib.errors import RunError
from accident_lib.files import (
    BILL,
    CLIP_SCORES,
    EVENTS,
    PREVIOUS_SUBMISSION,
    REPORT,
    REPORT_FILES,
    RUN,
    SCORE,
    SERVER_LOG,
    SUBMISSION,
    read_record,
    write_record,
)
from accident_lib.pipeline.events import EventRule
from accident_lib.pipeline.executor import EXECUTED, FAILED
from accident_lib.pipeline.presets import Step
from accident_lib.pipeline.shipped import edit_notes
from accident_lib.predictions import read_summary, summary_file, trace_file

EARLIER = "earlier"  # the folder for finished runs that a run on other clips has replaced


@contextmanager
def locked(out: Path) -> Iterator[None]:
    out.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(out / ".lock").acquire(timeout=1)
    except Timeout:
        raise RunError(f"Another run is writing to {out}. Wait for it, or choose another OUT.") from None
    with lock:
        yield


def now() -> str:
    return time.strftime("%Y%m%d-%H%M%S")


def is_run(folder: Path) -> bool:
    """Other tools write a run.json too."""
    with suppress(ValueError, TypeError):
        return {"format", "preset", "steps", "folders"} <= set(json.loads((folder / RUN).read_bytes()))
    return False


def has_events(out: Path) -> bool:
    """Whether the run in OUT has written events. If not, a file of that name is the user's."""
    return EventRule.of(read_summary(out / SUBMISSION)) is not None


def written_by_run(out: Path) -> list[Path]:
    """The files and folders in OUT that are a run's own. Its record comes last."""
    folders = [name for name in read_record(out / RUN)["folders"] if re.fullmatch(r"[\w -]+", name)]
    table = Path(SUBMISSION)
    names = [*folders, SUBMISSION, summary_file(table).name, trace_file(table).name, PREVIOUS_SUBMISSION]
    names += [EVENTS] * has_events(out)
    names += [SCORE, CLIP_SCORES, REPORT, REPORT_FILES, BILL, SERVER_LOG, "chain.mk", RUN]  # 0.1.0 wrote a chain.mk
    return [out / name for name in names if (out / name).exists()]


def set_users_file_aside(file: Path) -> None:
    if file.exists():
        kept = file.replace(file.with_stem(f"{file.stem}.yours-{now()}"))
        print(f"{file} was already there, and is now {kept.name}")


def set_users_files_aside(out: Path) -> None:
    """Files that were in OUT before any run are the user's, even under names that a run writes."""
    for name in (SUBMISSION, PREVIOUS_SUBMISSION, SCORE, CLIP_SCORES, REPORT):
        set_users_file_aside(out / name)


def set_run_aside(out: Path, clips: int) -> None:
    """Move a finished run, whole, to a folder of its own."""
    kept = out / EARLIER / now()
    while kept.exists():
        kept = kept.with_name(f"{kept.name}+")
    kept.mkdir(parents=True)
    for file in written_by_run(out):
        file.replace(kept / file.name)
    shutil.copyfile(kept / SUBMISSION, out / PREVIOUS_SUBMISSION)
    print(f"{out} held a finished run on {clips:,} clips, not all of which are in this one. It is now in {kept}")


def write_plan(out: Path, preset: str, steps: list[Step]) -> None:
    known = read_record(out / RUN)["folders"] if (out / RUN).exists() else []
    names = [step.name for step in steps]
    record = {
        "preset": preset,
        "edits": edit_notes(preset, steps),
        "steps": names,
        "stages": {step.name: step.stage for step in steps},
        "second": [step.name for step in steps if step.is_second],
        "folders": sorted({*known, *names}),
    }
    write_record(out / RUN, record)


def withdraw(stale: list[Step], out: Path) -> None:
    """Outdated results must not pass for this run's if it fails. The old submission stays, under another name."""
    if (out / SUBMISSION).exists():
        (out / SUBMISSION).replace(out / PREVIOUS_SUBMISSION)
    if (out / REPORT).exists():
        print(f"{out / REPORT} is out of date, and is removed. `make report` writes it again.")
    if not has_events(out):
        set_users_file_aside(out / EVENTS)
    files = [out / SCORE, out / CLIP_SCORES, out / REPORT, out / EVENTS]
    for step in stale:
        files += [step.table(out), out / step.name / EXECUTED, out / step.name / FAILED]
    for file in files:
        file.unlink(missing_ok=True)


def remove_run(out: Path) -> None:
    """Delete what a run wrote and nothing else."""
    with locked(out):
        for file in written_by_run(out):
            if file.is_dir():
                shutil.rmtree(file)
            else:
                file.unlink()
    (out / ".lock").unlink(missing_ok=True)
    for folder in (out / EARLIER, out):
        if folder.is_dir() and not any(folder.iterdir()):
            folder.rmdir()
