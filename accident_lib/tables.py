"""Reading metadata, labels and predictions as pandas, spreadsheets and people save them."""

import csv
import io
import math
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from pathlib import Path, PurePosixPath
from typing import Any

import pandas as pd

from accident_lib import TYPES
from accident_lib.errors import RunError, list_some

MAX_BYTES = 100_000_000
TITLE_ROWS = 20
ANSWER_COLUMNS = ["accident_time", "center_x", "center_y", "type"]
BOX_COLUMNS = ["x1", "y1", "x2", "y2"]
TIME_COLUMNS = ["accident_time", "duration"]
NUMBER_COLUMNS = [*TIME_COLUMNS, "center_x", "center_y", *BOX_COLUMNS]
SUMMARY_ROW = re.compile(r"(?i)(grand |sub-? ?)?(totals?|sum|count|average|avg|mean|median|min|max)( [^./]*|:.*)?")
MAYBE_THOUSANDS = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")
NO_CRASH = "none"  # as a label's type
NO_CRASH_SPELLINGS = r"(?i)none|no[\s_-]*(crash|collision|accident)"
TYPE_SPELLINGS = {name.replace("-", ""): name for name in TYPES} | {"singlecar": "single", "singlevehicle": "single"}


def type_named(text: str) -> str | None:
    """
    >>> [type_named(text) for text in ("T-Bone", "single-vehicle", "Rear end collision", "bus")]
    ['t-bone', 'single', 'rear-end', None]
    """
    letters = re.sub(r"[^a-z]", "", text.lower())
    return TYPE_SPELLINGS.get(re.sub(r"(collision|crash|accident)$", "", letters))


def clean_path(path: str) -> str:
    return path.replace("\\", "/").removeprefix("./")


def join_key(path: str) -> str:
    """The competition and the labelled dataset keep the same clips in differently named folders."""
    return re.sub(r"^(real|synthetic)_videos/", "videos/", unicodedata.normalize("NFC", clean_path(path)))


def column_name(cell: str) -> str:
    name = re.sub(r"[\s-]+", "_", cell.strip().lower())
    return "path" if name == "rgb_path" else name


def find_header(file: Path, lines: list[str]) -> tuple[int, str]:
    """The first line with a path column, and its separator."""
    for number, line in enumerate(lines[:TITLE_ROWS]):
        for separator in sorted(",;\t|", key=line.count, reverse=True):
            if "path" in map(column_name, next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])):
                return number, separator
    raise RunError(f"{file} has no 'path' column in its first {TITLE_ROWS} lines. Add a header row that names one.")


def is_clip_row(row: list[str], path_column: int) -> bool:
    """Not an empty row, a repeated header, a spreadsheet's "Total" row or the end of a Markdown block."""
    path = "".join(row[path_column : path_column + 1])
    if "." in path or "/" in path:
        return True
    first = next(filter(None, row), "")
    return first not in ("", "```") and column_name(path) != "path" and not SUMMARY_ROW.fullmatch(first)


def read_cells(file: Path) -> pd.DataFrame:
    """Text cells, indexed by their line in the file."""
    if not file.is_file():
        raise RunError(f"{file} is not a file. Check the path.")
    if file.stat().st_size > MAX_BYTES:
        raise RunError(f"{file} is larger than the limit of {MAX_BYTES // 10**6} MB for a table. Split it.")
    try:
        lines = io.StringIO(file.read_text(encoding="utf-8-sig")).readlines()
        start, separator = find_header(file, lines)
        reader = csv.reader(lines[start:], delimiter=separator, skipinitialspace=True)
        header = [column_name(cell) for cell in next(reader)]
        numbered = ((start + reader.line_num, [cell.strip() for cell in row]) for row in reader)
        rows = {line: row for line, row in numbered if is_clip_row(row, header.index("path"))}
    except (UnicodeDecodeError, csv.Error) as error:
        raise RunError(f"{file} is not a UTF-8 CSV file ({error}). Save it as 'CSV UTF-8'.") from None
    if repeated := [name for name, count in Counter(header).items() if name and count > 1]:
        raise RunError(f"{file} has more than one column named {list_some(repeated)}. Keep one.")
    if ragged := [line for line, row in rows.items() if any(row[len(header) :])]:
        raise RunError(
            f"{file}: line {list_some(ragged)} has more cells than the header. Quote cells with '{separator}'."
        )
    if not rows:
        raise RunError(f"{file} has a header but no rows.")
    padded = [(row + [""] * len(header))[: len(header)] for row in rows.values()]
    return pd.DataFrame(padded, columns=header, index=list(rows), dtype=object).drop(columns="", errors="ignore")


def refuse(file: Path | str, table: pd.DataFrame, column: str, bad: pd.Series, problem: str) -> None:
    if bad.any():
        rows = (f"{row['path']} (line {line}: '{row[column]}')" for line, row in table[bad].head(5).iterrows())
        raise RunError(f"{file}: {column} {problem}, in {bad.sum()} of {len(bad)} rows: {list_some(rows)}")


def decimal_marks(cells: Iterable[str]) -> set[str]:
    """The marks that these numbers show to be decimal. One like 1,250 shows nothing.

    >>> decimal_marks(["1,250", "0.5", "12"]), decimal_marks(["1.250,5"])
    ({'.'}, {','})
    """
    clear = (re.search(r"([.,])\d+$", cell) for cell in cells if not MAYBE_THOUSANDS.fullmatch(cell))
    return {found[1] for found in clear if found}


def to_number(text: str) -> float:
    """NaN if it is none. A lone comma is a decimal mark.

    >>> [to_number(text) for text in ("3,8", "1,250.5", "1.250,5", "1,2,3")]
    [3.8, 1250.5, 1250.5, nan]
    """
    if grouped := re.fullmatch(r"[1-9]\d{0,2}([.,'\s])\d{3}(?!\1)[.,]\d+", text):
        text = text.replace(grouped[1], "")
    try:
        return float(text.replace(",", ".").replace("_", " "))
    except ValueError:
        return math.nan


def to_seconds(text: str) -> float:
    """A number of seconds, or a time as players show it.

    >>> [to_seconds(text) for text in ("3.8", "3.8 s", "0:03.8", "1:02:03,5", "0:75")]
    [3.8, 3.8, 3.8, 3723.5, nan]
    """
    if clock := re.fullmatch(r"(?:(\d+):(?=[0-5]\d:))?(\d+):([0-5]\d(?:[.,]\d+)?)", text):
        hours, minutes, seconds = (to_number(part or "0") for part in clock.groups())
        return 3600 * hours + 60 * minutes + seconds
    return to_number(re.sub(r"\s*(s|secs?|seconds?)$", "", text))


def refuse_unclear_numbers(file: Path, table: pd.DataFrame, marks: set[str]) -> None:
    """1,250 is 1.25 only in a table of decimal commas, and there 1.250 may be 1250."""
    unclear = "." if marks == {","} else ","
    for column in table.columns.intersection(NUMBER_COLUMNS):
        bad = table[column].map(lambda text: unclear in text and bool(MAYBE_THOUSANDS.fullmatch(text)))
        problem = f"has a '{unclear}' that may mark thousands or decimals (write all numbers like 1250 or 1.25)"
        refuse(file, table, column, bad, problem)


def refuse_late_times(file: Path, times: pd.Series, durations: pd.Series) -> None:
    """Times far past their clips' ends are in another unit. Both series are in seconds, and indexed by `join_key`."""
    longest = durations.groupby(level=0).max().reindex(times.index)
    late = times > 1.5 * longest + 2  # a table's duration can be rounded, or a little short
    if late.any():
        cells = read_cells(file)
        problem = "is far past the end of its clip (times and durations are seconds, not milliseconds or minutes)"
        refuse(file, cells, "accident_time", cells["path"].map(join_key).isin(times.index[late]), problem)


def read_table(
    file: str | Path, required: Sequence[str] = (), optional: Sequence[str] | None = None, as_labels: bool = False
) -> pd.DataFrame:
    """A table indexed by `join_key`, with checked values. With `optional`, no other column is looked at.

    With `as_labels`, a clip may have a row for each of its crashes, or one whose type is "none".
    """
    file = Path(file)
    table = read_cells(file)
    if missing := [name for name in required if name not in table]:
        raise RunError(f"{file} lacks the column {list_some(missing)}. It has: {list_some(table.columns, 20)}.")
    marks = decimal_marks(table[table.columns.intersection(NUMBER_COLUMNS)].to_numpy().flat)
    said = table.reindex(columns=["accident_time", "type"], fill_value="")
    is_quiet = said["type"].str.fullmatch(NO_CRASH_SPELLINGS) & as_labels
    if optional is not None:
        table = table[[name for name in table if name in ("path", *required, *optional)]].copy()
    table["path"] = table["path"].map(clean_path)
    keys = table["path"].map(join_key)
    refuse(file, table, "path", keys == "", "is empty")
    outside = keys.map(lambda path: bool(re.search(r"^/|^[a-zA-Z][\w+.-]*:/|(^|/)\.\.(/|$)", path)))
    refuse(file, table, "path", outside, "is a URL or leaves the dataset (make it relative to the table)")
    identities = said.assign(key=keys, time=said["accident_time"].map(to_seconds) if as_labels else 0)
    refuse(file, table, "path", identities.duplicated(["key", "time"]), "is a duplicate")
    refuse(file, table, "path", is_quiet & keys.duplicated(keep=False), "has both a crash and a row that says none")
    for column in table.columns.intersection([*ANSWER_COLUMNS, *BOX_COLUMNS]):
        table[column] = table[column].mask(is_quiet, "")
    refuse_unclear_numbers(file, table, marks)

    def convert(column: str, parse: Callable[[str], object], problem: str) -> pd.Series:
        values = table[column].map(parse).replace([math.inf, -math.inf], math.nan)
        is_wanted = (table[column] != "") | (~is_quiet & (column in required))
        refuse(file, table, column, values.isna() & is_wanted, problem)
        return values

    for column in table.columns.intersection(NUMBER_COLUMNS):
        values = convert(column, to_seconds if column in TIME_COLUMNS else to_number, "is not a finite number")
        if column in TIME_COLUMNS:
            refuse(file, table, column, values < 0, "is negative")
        elif column not in BOX_COLUMNS:
            refuse(file, table, column, (values < 0) | (values > 1), "is not on 0-1 (pixels or 0-1000? divide first)")
        table[column] = values
    if "type" in table:
        table["type"] = convert("type", type_named, f"is not one of {', '.join(TYPES)}").mask(is_quiet, NO_CRASH)
    table = table.set_axis(pd.Index(keys, name="key"))
    if "accident_time" in table and "duration" in table:
        refuse_late_times(file, table["accident_time"], table["duration"].where(table["duration"] > 0))
    return table


def read_answers(file: str | Path) -> pd.DataFrame:
    """One row for each clip."""
    return read_table(file, ANSWER_COLUMNS)


def read_all_labels(file: str | Path) -> pd.DataFrame:
    """A row for each crash, and one of the type "none" for each clip without."""
    return read_table(file, ANSWER_COLUMNS, as_labels=True)


def lone_crashes(labels: pd.DataFrame) -> pd.DataFrame:
    """The clips with exactly one crash. The benchmark's metric is defined for no others."""
    return labels[~labels.index.duplicated(keep=False) & (labels["type"] != NO_CRASH)]


def box_of(label: Mapping[str, Any]) -> tuple[float, float, float, float] | None:
    x1, y1, x2, y2 = corners = [label.get(name) for name in BOX_COLUMNS]
    return None if pd.isna(corners).any() else (x1, y1, x2, y2)  # type: ignore[return-value]


def label_of(labels: pd.DataFrame | None, key: str) -> dict[str, Any] | None:
    return labels.loc[key].to_dict() if labels is not None and key in labels.index else None


def scorable(labels: pd.DataFrame | None) -> pd.DataFrame | None:
    """`lone_crashes`, or None if there are none."""
    lone = None if labels is None else lone_crashes(labels)
    return None if lone is None or lone.empty else lone


def read_labels(file: str | Path) -> pd.DataFrame:
    return lone_crashes(read_all_labels(file))


def read_metadata(file: str | Path, required: Sequence[str], optional: Sequence[str]) -> pd.DataFrame:
    """One row for each clip, also from a table of labels that gives it several."""
    table = read_table(file, required, optional, as_labels=True)
    return table[~table.index.duplicated()]


def spelling_hint(known: Collection[str], missing: Sequence[str]) -> str:
    """How a table writes a clip that it seems to lack; or, failing that, any of its clips.

    >>> spelling_hint(["b.mp4", "A"], ["videos/a.mp4"])
    "It has 'A' where the other table has 'videos/a.mp4'. Spell the paths alike."
    """
    by_name = {PurePosixPath(key).stem.lower(): key for key in known}
    for key in missing:
        if alike := by_name.get(PurePosixPath(key).stem.lower()):
            return f"It has '{alike}' where the other table has '{key}'. Spell the paths alike."
    return f"It has: {list_some(known, 3)}."


def require_rows(known: Collection[str], keys: Sequence[str], name: object) -> None:
    if missing := [key for key in keys if key not in known]:
        unmatched = sorted(set(known).difference(keys))
        hint = f". {spelling_hint(unmatched, missing)}" if unmatched else ""
        raise RunError(f"{name} has no row for {len(missing)} of {len(keys)} clips: {list_some(missing)}{hint}")


def rows_for(table: pd.DataFrame, keys: Iterable[str], name: object) -> pd.DataFrame:
    """A join by path that is complete, or fails."""
    wanted = list(keys)
    require_rows(set(table.index), wanted, name)
    return table.loc[wanted]
