"""Reading metadata, labels and predictions as pandas, spreadsheets and people save them."""

import csv
import io
import math
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Container, Iterable, Sequence
from pathlib import Path

import pandas as pd

from accident_lib import TYPES
from accident_lib.errors import RunError, list_some

MAX_BYTES = 100_000_000
TITLE_ROWS = 20
ANSWER_COLUMNS = ["accident_time", "center_x", "center_y", "type"]
BOX_COLUMNS = ["x1", "y1", "x2", "y2"]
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
        rows = {line: row for line, row in numbered if any(row)}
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


def to_number(text: str) -> float:
    """A comma is a decimal mark: no column of ours reaches the thousands with a fraction to spare."""
    try:
        return float(text.replace(",", ".").replace("_", " "))
    except ValueError:
        return math.nan


def read_table(file: str | Path, required: Sequence[str] = (), optional: Sequence[str] | None = None) -> pd.DataFrame:
    """A table indexed by `join_key`, with checked values. With `optional`, no other column is looked at."""
    file = Path(file)
    table = read_cells(file)
    if missing := [name for name in required if name not in table]:
        raise RunError(f"{file} lacks the column {list_some(missing)}. It has: {list_some(table.columns, 20)}.")
    if optional is not None:
        table = table[[name for name in table if name in ("path", *required, *optional)]].copy()
    table["path"] = table["path"].map(clean_path)
    keys = table["path"].map(join_key)
    refuse(file, table, "path", keys == "", "is empty")
    outside = keys.map(lambda path: bool(re.search(r"^/|^[a-zA-Z][\w+.-]*:/|(^|/)\.\.(/|$)", path)))
    refuse(file, table, "path", outside, "is a URL or leaves the dataset (make it relative to the table)")
    refuse(file, table, "path", keys.duplicated(), "is a duplicate")

    def convert(column: str, parse: Callable[[str], object], problem: str) -> pd.Series:
        values = table[column].map(parse).replace([math.inf, -math.inf], math.nan)
        refuse(file, table, column, values.isna() & ((table[column] != "") | (column in required)), problem)
        return values

    for column in table.columns.intersection(["accident_time", "duration", "center_x", "center_y", *BOX_COLUMNS]):
        values = convert(column, to_number, "is not a finite number")
        if column in ("accident_time", "duration"):
            refuse(file, table, column, values < 0, "is negative")
        elif column not in BOX_COLUMNS:
            refuse(file, table, column, (values < 0) | (values > 1), "is not on 0-1 (pixels or 0-1000? divide first)")
        table[column] = values
    if "type" in table:
        table["type"] = convert("type", type_named, f"is not one of {', '.join(TYPES)}")
    return table.set_axis(pd.Index(keys, name="key"))


def read_answers(file: str | Path) -> pd.DataFrame:
    """Predictions or labels."""
    return read_table(file, ANSWER_COLUMNS)


def require_rows(known: Container[str], keys: Sequence[str], name: object) -> None:
    if missing := [key for key in keys if key not in known]:
        raise RunError(f"{name} has no row for {len(missing)} of {len(keys)} clips: {list_some(missing)}")


def rows_for(table: pd.DataFrame, keys: Iterable[str], name: object) -> pd.DataFrame:
    """A join by path that is complete, or fails."""
    wanted = list(keys)
    require_rows(set(table.index), wanted, name)
    return table.loc[wanted]
