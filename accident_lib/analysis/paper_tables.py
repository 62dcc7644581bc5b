"""Tables of results: what was published, beside what our runs measure, or the command that would."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import pandas as pd
import yaml

from accident_lib import metrics
from accident_lib.analysis.compare import Comparison, shared_clips
from accident_lib.analysis.export import FigureFolder
from accident_lib.analysis.runs import Run, find_labels, on_same_clips
from accident_lib.analysis.table_formats import HINT, NOTE
from accident_lib.errors import list_some
from accident_lib.pipeline.notebooks import notebook_folder
from accident_lib.pipeline.presets import SET_BY_CHAIN, plan

TOKENS = "Visual tokens a clip"
ONLY_SMOKE_TEST = "Only a smoke test was run."


@dataclass(frozen=True)
class Row:
    label: str
    preset: str = ""  # empty for a system that we do not run
    published: dict[str, float | str] = field(default_factory=dict)  # by column: a figure, or the paper's words
    stage: str = ""  # of a `winner` run, which measures this row too
    second: bool = False  # whether that stage is in its second run
    run: Run | None = None
    note: str = ""  # for a reader of the table
    hint: str = ""  # why it has no run, and the command that would make one
    is_constant: bool = False  # the constant guess, which needs only the labels


@dataclass(frozen=True)
class Table:
    caption: str
    rows: list[Row]
    reference: str = ""  # the preset that differences are taken from; empty for the row above
    parts: bool = False  # whether T, S and C are shown

    @property
    def change_column(self) -> str:
        return f"Δ from {row_name(self.reference) or 'the row above'}"


def published_tables() -> dict[str, Table]:
    """The tables of notebooks/published.yaml, by name."""
    tables = {}
    for name, table in yaml.safe_load((notebook_folder() / "published.yaml").read_bytes()).items():
        columns = table.pop("columns", ["Published"])
        rows = []
        for row in table.pop("rows"):
            texts = row.pop("published").split(", ") if "published" in row else []
            figures = [float(text) if text.replace(".", "").isdecimal() else text for text in texts]
            rows.append(Row(**row, published=dict(zip(columns, figures))))
        tables[name] = Table(rows=rows, **table)
    return tables


def row_name(preset: str) -> str:
    return preset.removeprefix("ablation/")


def command_for(name: str, data: str) -> str:
    return f"make ablation DATA={data} PRESET={row_name(name)}"


def changes_note(run: Run, besides: Collection[str] = ()) -> str:
    """How a run differs from its preset, other than in its clips."""
    planned = {step.name: step.parameters for step in plan(run.preset, [], run.file.parent)[1:-1]}
    found = [f"no {name}" for name in planned if name not in run.steps and run.is_whole]
    for name, step in list(run.steps.items())[1:]:
        if name not in planned:
            found.append(name)
        for key, value in planned.get(name, {}).items():
            if key not in SET_BY_CHAIN | {"example", *besides} and step.parameters.get(key, value) != value:
                found.append(f"{key}={step.parameters[key]!s:.50}")
    changed = [f"Changed from the preset: {list_some(dict.fromkeys(found))}."] if found else []
    return " ".join(changed + run.plan["edits"])


def run_for(row: Row, runs: Sequence[Run]) -> Run | None:
    """A run of the row's preset, or the row's step in a longer run. One that keeps to its preset comes first."""
    found = []
    for run in runs:
        preset = run.preset.removeprefix("demo/")
        if run.is_whole and preset == row.preset:
            found.append(run)
        elif run.is_whole and preset == "winner" and (step := run.step(row.stage, row.second)):
            found.append(step)
    return min(found, key=lambda run: (bool(changes_note(run)), not run.is_whole), default=None)


def matched(
    table: Table, runs: Sequence[Run], causes: Mapping[str, str] | None = None, data: str = "<dataset>"
) -> Table:
    """Give each row its run. They share their clips: those of the largest run that any row can use."""
    smoke_tests = [run for run in runs if run.smoke_test]
    real = [run for run in runs if not run.smoke_test]
    usable = [run for run in real if any(run_for(row, [run]) for row in table.rows if row.preset)]
    alike = on_same_clips(real, max(usable, key=lambda run: len(run.table))) if usable else []
    rows = []
    for row in table.rows:
        if run := run_for(row, alike):
            rows.append(replace(row, label=run.display_name or row.label, run=run, note=changes_note(run)))
        elif row.preset:
            cause = (causes or {}).get(row.preset) or (ONLY_SMOKE_TEST if run_for(row, smoke_tests) else "")
            rows.append(replace(row, hint=f"{cause} Run: {command_for(row.preset, data)}".strip()))
        else:
            rows.append(row)
    return replace(table, rows=rows)


def with_others(table: Table, runs: Sequence[Run]) -> Table:
    """Add what no table has a row for: other people's files, and our other presets or stages on the table's clips."""
    listed = {row.preset for each in published_tables().values() for row in each.rows}
    others = [run for run in runs if not run.smoke_test and not (run.is_whole and run.preset in listed)]
    like = next((row.run for row in table.rows if row.run), others[0] if others else None)
    fitting = [run for run in others if not run.summary or (like and on_same_clips([run], like))]
    return replace(table, rows=[*table.rows, *(Row(run.name, run=run) for run in fitting)])


def clips_of(run: Run, count: int) -> str:
    """Like "5 clips from cctv"."""
    place = f" from {run.dataset.root.name}" if run.dataset else ""
    return f"{count:,} clip{'s' * (count != 1)}{place}"


def filled_in(table: Table, labels: str, metric: str) -> tuple[pd.DataFrame, str]:
    """A table whose rows have their runs, and its caption. Without `labels`, those of the runs' dataset serve."""
    runs = [row.run for row in table.rows if row.run]
    truth = find_labels(runs, labels)
    comparison = None
    caption = table.caption
    if runs and truth is not None:
        keys, notes = shared_clips(runs, truth)
        answers = {str(run.file): run.table for run in runs}
        answers[metrics.CONSTANT_GUESS] = metrics.best_constant(truth.loc[keys], metric)
        comparison = Comparison.of(answers, truth.loc[keys], metric)
        caption += f" Measured: {clips_of(runs[0], len(keys))}, {metric} metric, with 95% intervals. {' '.join(notes)}"
    reference = next((row.run for row in table.rows if row.preset == table.reference), None)
    uses_tokens = any(run.cost("visual_tokens") > 0 for run in runs)
    lines = []
    for above, row in zip([None, *(row.run for row in table.rows)], table.rows):
        line: dict[str, Any] = {"System": row.label, **row.published, "Measured": "not run"}
        line |= {NOTE: row.note, HINT: row.hint}
        if row.run and row.run.summary and uses_tokens:
            line[TOKENS] = round(row.run.cost("visual_tokens"))
        if row.run:
            line |= {"Measured": "no labels", NOTE: " ".join(notes_of(row.run, row.note))}
            line[HINT] = "" if comparison else "Give LABELS, or use make submit."
        if comparison and (row.run or row.is_constant):
            name = str(row.run.file) if row.run else metrics.CONSTANT_GUESS
            line |= scores_of(name, reference if table.reference else above, comparison, table)
        lines.append({name: cell for name, cell in line.items() if cell != ""})
    found = {name for line in lines for name in line}
    published = dict.fromkeys(name for row in table.rows for name in row.published)
    ours = [*(f"Measured {part}" for part in metrics.COMPONENTS), "Measured", table.change_column, TOKENS, NOTE, HINT]
    columns = [name for name in ("System", *published, *ours) if name in found]
    return pd.DataFrame(lines, columns=columns, dtype=object), caption.strip()


def scores_of(name: str, against: Run | None, comparison: Comparison, table: Table) -> dict[str, Any]:
    estimates = comparison.estimates(name)
    cells: dict[str, Any] = {"Measured": estimates["Score"]}
    cells |= {f"Measured {part}": estimates[part].value for part in metrics.COMPONENTS if table.parts}
    if against and str(against.file) != name:
        cells[table.change_column] = comparison.difference(name, str(against.file))["Score"]
    return cells


def notes_of(run: Run, own_note: str) -> list[str]:
    fell_back = sum(answer.fell_back for answer in run.answers.values())
    unasked = sum(any(each.kind == "not_asked" for each in answer.problems) for answer in run.answers.values())
    notes = [
        own_note,
        f"The budget, credit or time ran out before {unasked} of {len(run.table)} clips." if unasked else "",
        f"Calibrated on {len(run.fitted)} clips, which are left out." if run.fitted else "",
        f"{fell_back} of {len(run.table)} clips fell back." if fell_back else "",
    ]
    return [note for note in notes if note]


def write_table(
    folder: FigureFolder, name: str, cells: pd.DataFrame, caption: str, printed: bool = False
) -> pd.DataFrame:
    """A table from `filled_in`, with its best scores in bold."""
    scores = [column for column in cells if column.startswith(("Published", "Measured"))]
    return folder.table(name, cells, caption, printed, best_of=scores)
