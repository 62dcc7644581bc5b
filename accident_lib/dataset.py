"""Finding clips: the Kaggle layouts, a folder of videos, or one video."""

import hashlib
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from accident_lib import settings
from accident_lib.errors import RunError, list_some, unknown
from accident_lib.footage.folders import frame_files
from accident_lib.footage.search import VIDEO_SUFFIXES, search
from accident_lib.tables import (
    ANSWER_COLUMNS,
    column_name,
    join_key,
    read_all_labels,
    read_cells,
    read_metadata,
    scorable,
    type_named,
)

METADATA_COLUMNS = ["region", "scene_layout", "weather", "day_time", "quality", "duration", "width", "height"]
SPLIT_COLUMN = "split_in_distribution"
REAL_TABLES = ["test_metadata.csv", "metadata-real.csv"]
SYNTHETIC_TABLES = ["metadata-synthetic.csv", "sim_dataset/labels.csv", "labels.csv"]


@dataclass(frozen=True)
class Dataset:
    root: Path
    rows: pd.DataFrame  # path and metadata, never labels
    table: Path | None = None
    searched: tuple[Path, ...] = ()  # the folders that the user named

    def file(self, path: str) -> Path:
        """A table may call the folder by its other name."""
        key = join_key(path)
        options = [self.root / name for name in (path, key, f"real_{key}", f"synthetic_{key}")]
        return next((file for file in options if file.is_file() or frame_files(file)), options[0])

    def entries(self) -> list[tuple[str, dict[str, str]]]:
        """(path, metadata) for each clip."""
        records = self.rows.fillna("").astype(str).to_dict("records")
        return [(record.pop("path"), record) for record in records]

    def left_out(self) -> list[str]:
        """Notes that count and name what the named folders hold besides the clips, whatever the split or sample."""
        notes = []
        for folder in self.searched:
            found = search(folder)
            table = table_in(folder, REAL_TABLES + SYNTHETIC_TABLES)
            if table is None:
                kind, names = "not videos or numbered frames", found.others
            else:
                tables = [folder / name for name in REAL_TABLES + SYNTHETIC_TABLES if (folder / name).is_file()]
                listed = {each.file(path) for each in map(find_dataset, tables) for path in each.rows["path"]}
                kind, names = (
                    f"not listed in {table.name}",
                    [path for path in found.clips if folder / path not in listed],
                )
            if names:
                notes.append(f"Left out {len(names):,} in {folder.name} as {kind}: {list_some(map(printable, names))}")
        return notes

    def labels_file(self) -> Path | None:
        return self.table if self.table and set(ANSWER_COLUMNS) <= set(read_cells(self.table)) else None

    def all_labels(self) -> pd.DataFrame | None:
        """The labels of these clips, if their table has any."""
        file = self.labels_file()
        return read_all_labels(file).loc[self.rows.index] if file else None

    def labels(self) -> pd.DataFrame | None:
        """Those of the clips with exactly one crash, if there are any."""
        return scorable(self.all_labels())


def table_in(folder: Path, names: list[str]) -> Path | None:
    return next((folder / name for name in names if (folder / name).is_file()), None)


def printable(name: str) -> str:
    """A file's name need not be UTF-8, but a note must."""
    return name.encode(errors="replace").decode()


def existing(data: str | Path) -> Path:
    place = settings.resolve(data)
    if not place.exists():
        raise RunError(f"{place} does not exist. Name a dataset, a folder of videos or one video.")
    return place


def dataset_of(parameters: Mapping[str, Any]) -> Dataset:
    """The clips that the parameters of `00_data` choose."""
    return find_dataset(*(parameters[name] for name in ("data", "split", "limit", "seed")))


def find_dataset(data: str | Path | list[str], split: str = "", limit: int = 0, seed: int = 0) -> Dataset:
    """`data` is a dataset, its table, a folder of videos or one video; or a list of those."""
    if isinstance(data, list):
        return combined([find_dataset(each, split, limit, seed) for each in data])
    place = existing(data)
    if split not in ("", "train", "test", "synthetic"):
        raise unknown("SPLIT", split, ["train", "test", "synthetic"])
    names = SYNTHETIC_TABLES if split == "synthetic" else REAL_TABLES + SYNTHETIC_TABLES
    table = place if place.suffix.lower() == ".csv" and place.is_file() else table_in(place, names)
    if table is None:
        if split:
            raise RunError(f"{place} has no table with a {split} split. Leave SPLIT out.")
        root, rows = loose_videos(place)
    else:
        in_split = [SPLIT_COLUMN] if split in ("train", "test") else []
        root, rows = table.parent, read_metadata(table, in_split, METADATA_COLUMNS)
        if in_split:
            rows = rows[rows.pop(SPLIT_COLUMN).str.lower() == split]
    if rows.empty:
        sought = f"numbered frames and {' '.join(VIDEO_SUFFIXES)}"
        raise RunError(f"{place} has no {split or 'video'} clips. A folder is searched for {sought}")
    return Dataset(root, sample(rows, limit, seed, table) if limit else rows, table, (place,) if place.is_dir() else ())


def combined(datasets: list[Dataset]) -> Dataset:
    """The clips of several datasets, each once, named from the folder that holds them all."""
    root = Path(os.path.commonpath([dataset.root for dataset in datasets]))
    parts = []
    for dataset in datasets:
        paths = [dataset.file(path).relative_to(root).as_posix() for path in dataset.rows["path"]]
        parts.append(dataset.rows.assign(path=paths).set_axis(list(map(join_key, paths))))
    searched = tuple(folder for dataset in datasets for folder in dataset.searched)
    return Dataset(root, pd.concat(parts).drop_duplicates("path"), searched=searched)


def loose_videos(place: Path) -> tuple[Path, pd.DataFrame]:
    paths = [] if place.is_file() else search(place).clips
    root = place
    if place.is_file() or paths == ["."]:
        root = place.parent
        paths = [place.name]
    if garbled := [ascii(path) for path in paths if re.search("[\udc80-\udcff]", path)]:  # undecodable bytes
        raise RunError(f"A submission cannot hold file names that are not UTF-8. Rename: {list_some(garbled)}")
    rows = pd.DataFrame({"path": paths}, index=[join_key(path) for path in paths])
    if rows.index.has_duplicates:
        raise RunError(
            f"{place} holds {rows.index[rows.index.duplicated()][0]} under two names that tables treat as one."
        )
    return root, rows


def sample(rows: pd.DataFrame, limit: int, seed: int, table: Path | None) -> pd.DataFrame:
    """A seeded sample. The type column, if any, only serves to swap one clip out of a sample of a single class."""
    order = sorted(rows.index, key=lambda key: hashlib.sha256(f"{seed} {key}".encode()).digest())
    chosen = order[:limit]
    if table and limit > 1 and "type" in (cells := read_cells(table)):
        types = dict(
            zip(cells["path"].map(join_key), cells["type"].map(lambda text: type_named(text) or column_name(text)))
        )
        if len({types[key] for key in chosen}) == 1:
            chosen[-1] = next((key for key in order if types[key] != types[chosen[0]]), chosen[-1])
    return rows[rows.index.isin(chosen)]
