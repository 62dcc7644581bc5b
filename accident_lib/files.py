"""A run's file names, and writing by rename, so that a file is either whole or absent."""

import hashlib
import json
import os
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from accident_lib import FORMAT_VERSION
from accident_lib.errors import RunError

# The files of a run's folder, and of each step's folder in it.
RUN, SUBMISSION, PREVIOUS_SUBMISSION = "run.json", "submission.csv", "submission.previous.csv"
SCORE, REPORT, REPORT_FILES, SERVER_LOG = "score.json", "report.html", "report_files", "vllm.log"
CLIPS, CLIP_SCORES = "clips.jsonl", "clip_scores.csv"
BILL, EVENTS = "bill.jsonl", "events.csv"
PREDICTIONS, PARAMETERS = "predictions.csv", "parameters.yaml"


@contextmanager
def replacing(file: Path) -> Iterator[Path]:
    """Yield a temporary path that becomes `file` if the block succeeds."""
    file.parent.mkdir(parents=True, exist_ok=True)
    partial = file.with_name(f".{file.name}.{os.getpid()}-{threading.get_native_id()}.partial")
    try:
        yield partial
        partial.replace(file)
    finally:
        partial.unlink(missing_ok=True)


def write_text(file: Path, text: str) -> None:
    with replacing(file) as partial:
        partial.write_text(text, encoding="utf-8")


def write_bytes(file: Path, content: bytes) -> None:
    with replacing(file) as partial:
        partial.write_bytes(content)


def to_json(value: Any, indent: int | None = None) -> str:
    return json.dumps(value, indent=indent, default=lambda array: array.tolist())


def write_lines(file: Path, records: Iterable[Any]) -> None:
    with replacing(file) as partial, partial.open("w", encoding="utf-8") as stream:
        stream.writelines(to_json(record) + "\n" for record in records)


def read_lines(file: Path) -> list[Any]:
    with file.open(encoding="utf-8") as stream:
        return [json.loads(line) for line in stream]


def write_record(file: Path, record: dict[str, Any]) -> None:
    write_text(file, to_json({**record, "format": FORMAT_VERSION}, indent=2) + "\n")


def read_record(file: Path) -> dict[str, Any]:
    try:
        record = json.loads(file.read_bytes())
    except ValueError as error:
        raise RunError(f"{file} is damaged ({error}). Run the command that wrote it again.") from None
    check_format(file, record.get("format"))
    return record


def check_format(file: Path, version: object) -> None:
    if version != FORMAT_VERSION:
        raise RunError(
            f"{file} has format {version}; this release reads format {FORMAT_VERSION}. Upgrade, or use another folder."
        )


def file_digest(file: Path) -> str:
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def stamp(path: Path) -> list[Any]:
    """Changes whenever a file, or a file in a folder, is edited or replaced."""
    if os.path.isdir(path):
        return [[file.name, stamp(file)] for file in sorted(path.iterdir()) if file.is_file()]
    if not os.path.exists(path):
        return []
    stat = path.stat()
    return [stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns]  # ctime catches a copy that kept its mtime
