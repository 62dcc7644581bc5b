"""Tables of results: what was published, beside what our runs measure, or the command that would."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import pandas as pd
import yaml

from accident_lib import metrics, settings
from accident_lib.analysis.compare import Comparison, shared_clips
from accident_lib.analysis.export import NOTE
from accident_lib.analysis.runs import Run, find_labels, on_same_clips
from accident_lib.errors import list_some
from accident_lib.pipeline.notebooks import notebook_folder
from accident_lib.pipeline.presets import WIRING, plan

TOKENS = "Visual tokens a clip"
ONLY_SMOKE_TEST = "Only a smoke test was run."


@dataclass(frozen=True)
class Row:
    label: str
    preset: str = ""  # empty for a system that we do not run
    published: dict[str, str] = field(default_factory=dict)  # as printed, by column
    stage: str = ""  # of a `winner` run, which measures this row too
    second: bool = False  # whether that stage is in its second run
    run: Run | None = None
    note: str = ""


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
            figures = row.pop("published").split(", ") if "published" in row else []
            rows.append(Row(**row, published=dict(zip(columns, figures))))
        tables[name] = Table(rows=rows, **table)
    return tables


def row_name(preset: str) -> str:
    return preset.removeprefix("ablation/")


def command_for(name: str, data: str) -> str:
    return f"make ablation DATA={data} PRESET={row_name(name)}"


def changes_note(run: Run, besides: str = "") -> str:
    """How a run differs from its preset, other than in its clips."""
    planned = {step.name: step.parameters for step in plan(run.preset, [], run.file.parent)[1:-1]}
    found = [f"no {name}" for name in planned if name not in run.steps and run.is_whole]
    for name, step in list(run.steps.items())[1:]:
        if name not in planned:
            found.append(name)
        for key, value in planned.get(name, {}).items():
            if key not in WIRING | {"example", besides} and step.parameters.get(key, value) != value:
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
        elif run.is_whole and (preset == "winner" or not row.preset) and (step := run.step(row.stage, row.second)):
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
            rows.append(replace(row, run=run, note=changes_note(run)))
        elif row.preset:
            cause = (causes or {}).get(row.preset) or (ONLY_SMOKE_TEST if run_for(row, smoke_tests) else "")
            rows.append(replace(row, note=f"{cause} Run: {command_for(row.preset, data)}".strip()))
        elif row.published:
            rows.append(replace(row, note="Not a system of this project."))
    return replace(table, rows=rows)


def with_others(table: Table, runs: Sequence[Run]) -> Table:
    """Add what no table has a row for: other people's files, and our other presets or stages on the table's clips."""
    listed = {row.preset for each in published_tables().values() for row in each.rows}
    others = [run for run in runs if not run.smoke_test and not (run.is_whole and run.preset in listed)]
    like = next((row.run for row in table.rows if row.run), others[0] if others else None)
    fitting = [run for run in others if not run.summary or (like and on_same_clips([run], like))]
    return replace(table, rows=[*table.rows, *(Row(run.name, run=run) for run in fitting)])


def clips_of(run: Run, count: int) -> str:
    """Like "5 clips from outputs/demo/clips"."""
    root, here = run.dataset and run.dataset.root, settings.project_root()
    place = f" from {root.relative_to(here) if root.is_relative_to(here) else root.name}" if root else ""
    return f"{count:,} clip{'s' * (count != 1)}{place}"


def filled_in(table: Table, labels: str, metric: str) -> tuple[pd.DataFrame, str]:
    """A table whose rows have their runs, and its caption. Without `labels`, those of the runs' dataset serve."""
    runs = [row.run for row in table.rows if row.run]
    truth = find_labels(runs, labels)
    comparison = None
    caption = table.caption
    if runs and truth is not None:
        keys, notes = shared_clips(runs, truth)
        comparison = Comparison.of({str(run.file): run.table for run in runs}, truth.loc[keys], metric)
        caption += f" Measured: {clips_of(runs[0], len(keys))}, {metric} metric, with 95% intervals. {' '.join(notes)}"
    reference = next((row.run for row in table.rows if row.preset == table.reference), None)
    lines = []
    for above, row in zip([None, *(row.run for row in table.rows)], table.rows):
        line: dict[str, Any] = {"System": row.label, **row.published, "Measured": "not run", NOTE: row.note}
        if row.run:
            against = reference if table.reference else above
            line |= scores_of(row.run, against, comparison, table) | {NOTE: " ".join(notes_of(row, comparison))}
        lines.append(line)
    found = {name for line in lines for name in line}
    published = dict.fromkeys(name for row in table.rows for name in row.published)
    ours = [*(f"Measured {part}" for part in metrics.COMPONENTS), "Measured", table.change_column, TOKENS, NOTE]
    columns = [name for name in ("System", *published, *ours) if name in found]
    return pd.DataFrame(lines, columns=columns, dtype=object), caption.strip()


def scores_of(run: Run, against: Run | None, comparison: Comparison | None, table: Table) -> dict[str, Any]:
    cells: dict[str, Any] = {"Measured": "no labels"}
    if run.summary:
        cells[TOKENS] = round(run.cost("visual_tokens"))
    if comparison:
        estimates = comparison.estimates(str(run.file))
        cells["Measured"] = estimates["Score"]
        cells |= {f"Measured {part}": estimates[part].value for part in metrics.COMPONENTS if table.parts}
        if against and against is not run:
            difference = comparison.difference(str(run.file), str(against.file))
            cells[table.change_column] = difference["Score"]
    return cells


def notes_of(row: Row, comparison: Comparison | None) -> list[str]:
    assert row.run
    fell_back = sum(answer.fell_back for answer in row.run.answers.values())
    notes = [
        row.note,
        f"Calibrated on {len(row.run.fitted)} clips, which are left out." if row.run.fitted else "",
        f"{fell_back} of {len(row.run.table)} clips fell back." if fell_back else "",
        "" if comparison else "Give LABELS, or use make submit.",
    ]
    return [note for note in notes if note]
