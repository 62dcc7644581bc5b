"""Running `32_decide` many times on the same clips, for its study and its tests."""

from pathlib import Path
from typing import Any, TypeAlias

import pandas as pd

from accident_lib.metrics import score
from accident_lib.parameters import plain
from accident_lib.pipeline.notebooks import notebooks, run_cells
from accident_lib.pipeline.presets import UNNAMED
from accident_lib.predictions import Answer, check_submission, to_table, write_predictions
from accident_lib.tables import ANSWER_COLUMNS, read_answers

Table: TypeAlias = str | Path | pd.DataFrame | dict[str, Answer]


class Trials:
    """The notebook's cells run in this process, which spares a start-up for each trial."""

    def __init__(self, folder: Path, metadata: Table) -> None:
        self.folder = folder
        self.files = 0
        self.variables: dict[str, Any] = {}  # the notebook's, after the last trial
        listing = UNNAMED | {"data": self.file(metadata), "read_videos": False, "out": str(folder / "00_data")}
        run_cells(notebooks()["data"], listing, ["show"])

    def file(self, table: Table) -> str:
        """A path as it is; anything else is written to a new file."""
        if isinstance(table, str | Path):
            return str(table)
        self.files += 1
        self.folder.mkdir(parents=True, exist_ok=True)
        file = self.folder / f"{self.files}.csv"
        if isinstance(table, dict):
            write_predictions(file, table, {})
        else:
            table.to_csv(file, index=False)
        return str(file)

    def decide(self, *runs: Table, calibrate: Table = "", show: bool = False, **parameters: Any) -> pd.DataFrame:
        """The submission that `make decide` would write."""
        places = {"source": self.folder / "00_data", "out": self.folder / "out", "use_source": False}
        given = {"runs": [self.file(run) for run in runs], "calibrate": self.file(calibrate)}
        self.variables = run_cells(notebooks()["decide"], plain(places | given | parameters), [] if show else ["show"])
        table = to_table(self.answers)
        check_submission(table, {clip.path: clip.duration for clip in self.variables["clips"]})
        return table[ANSWER_COLUMNS]

    def score(self, run: Table, labels: pd.DataFrame) -> float:
        """Of a run as given."""
        return score(read_answers(self.file(run)), labels)["score"]

    def gain(self, labels: pd.DataFrame, *runs: Table, **parameters: Any) -> float:
        """Of the decided runs over the first as given."""
        return score(self.decide(*runs, **parameters), labels)["score"] - self.score(runs[0], labels)

    @property
    def answers(self) -> dict[str, Answer]:
        return self.variables["stage"].after

    @property
    def notes(self) -> str:
        return "\n".join(self.variables["stage"].notes)
