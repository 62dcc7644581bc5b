"""A sweep: a preset run with several values of one parameter, as a table and a curve."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from textwrap import shorten
from typing import Any

import pandas as pd

from accident_lib.analysis.compare import Estimate
from accident_lib.analysis.export import FigureFolder
from accident_lib.analysis.paper_tables import ONLY_SMOKE_TEST, Row, Table, changes_note, filled_in, write_table
from accident_lib.analysis.plots import show_sweep
from accident_lib.analysis.runs import Run
from accident_lib.analysis.table_formats import NOTE
from accident_lib.files import to_json
from accident_lib.pipeline.jobs import Job
from accident_lib.pipeline.overrides import nested
from accident_lib.runtime.sources import digest


def is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def in_brief(value: Any) -> str:
    """
    >>> [in_brief(value) for value in (1.0, True, [1, 2], "Point to the impact, and then say why you chose it.")]
    ['1', 'true', '[1, 2]', 'Point to the impact, and then …']
    """
    if is_number(value):
        return f"{value:.10g}"
    text = " ".join(value.split()) if isinstance(value, str) else to_json(value)
    return text if len(text) <= 32 or " " not in text else shorten(text, 32, placeholder=" …")


@dataclass(frozen=True)
class Sweep:
    preset: str
    parameter: str  # as on Make's command line, such as "alpha" or "motion.powers.spin"
    values: Sequence[Any]  # to try beside the default

    def job(self, value: Any) -> Job:
        text = in_brief(value)
        is_plain = (is_number(value) or not isinstance(value, str) or value == text) and re.fullmatch(r"[\w.-]+", text)
        name = f"{self.parameter}_{text if is_plain else digest(value)[:8]}"
        return Job(self.preset, name, nested(self.parameter, value))

    def jobs(self, default: Any) -> list[tuple[Any, Job]]:
        """Each value with its job, the default first."""
        others = {self.job(value).name: value for value in self.values if value != default}
        return [(default, Job.of(self.preset)), *((value, self.job(value)) for value in others.values())]


def row_names(values: Sequence[Any]) -> list[str]:
    """Texts that begin alike are numbered."""
    texts = list(map(in_brief, values))
    return texts if len(set(texts)) == len(texts) else [f"{number}: {text}" for number, text in enumerate(texts)]


@dataclass(frozen=True)
class SweepResult:
    sweep: Sweep
    default: Any
    runs: Mapping[str, Run]  # by job
    hints: Mapping[str, str]  # by job: why it has no run

    def write(self, folder: FigureFolder, labels: str, metric: str, printed: bool = True) -> pd.DataFrame:
        """Write the table and, if there are scores, the curve. Return the table."""
        jobs = self.sweep.jobs(self.default)
        is_numeric = all(is_number(value) for value, _ in jobs)
        jobs = sorted(jobs, key=lambda pair: pair[0]) if is_numeric else jobs
        texts = row_names([value for value, _ in jobs])
        rows = [self._row(text, job) for text, (_, job) in zip(texts, jobs)]
        caption = f"{self.sweep.parameter}, varied in the preset {self.sweep.preset}."
        table = Table(caption, rows, reference="default", parts=True)
        cells, caption = filled_in(table, labels, metric)
        cells = cells.rename(columns={"System": self.sweep.parameter})
        name = f"sweep_{self.sweep.parameter}"
        write_table(folder, name, cells, caption, printed)

        scored = [row for row, cell in enumerate(cells["Measured"]) if isinstance(cell, Estimate)]
        if table.change_column in cells:
            places = [jobs[row][0] if is_numeric else texts[row] for row in scored]
            changes = [each if isinstance(each, Estimate) else None for each in cells[table.change_column][scored]]
            draw = partial(show_sweep, self.sweep.parameter, places, list(cells["Measured"][scored]), changes)
            notes = [f"{text}: {note}" for text, note in zip(texts, cells.get(NOTE, [])) if isinstance(note, str)]
            folder.figure(name, draw, " ".join([caption, *notes]))
        return cells

    def _row(self, text: str, job: Job) -> Row:
        row = partial(Row, text if job.change else f"{text} (default)", "" if job.change else "default")
        run = self.runs.get(job.name)
        if run is None or run.smoke_test:
            return row(hint=ONLY_SMOKE_TEST if run else self.hints.get(job.name, ""))
        return row(run=run, note=changes_note(run, besides=self.sweep.parameter.split(".")))
