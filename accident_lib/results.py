"""Tables of results: what was published, beside what our runs measure, or the command that would."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import pandas as pd

from accident_lib import metrics, settings
from accident_lib.comparison import Comparison, shared_clips
from accident_lib.errors import some
from accident_lib.exhibits import NOTE
from accident_lib.presets import WIRING, plan
from accident_lib.runs import Run, find_labels, on_same_clips

PREVIOUS = "the row above"
GUESS = "00_data"
TOKENS = "Visual tokens a clip"
ONLY_WIRING = "Only a wiring check was run."


@dataclass(frozen=True)
class Row:
    label: str
    preset: str = ""  # empty for a system that we do not run
    published: dict[str, str] = field(default_factory=dict)  # as printed, by column
    step: str = ""  # of a `winner` run, which measures this row too
    run: Run | None = None
    note: str = ""


@dataclass(frozen=True)
class Table:
    caption: str
    rows: list[Row]
    reference: str  # the preset that differences are taken from, or PREVIOUS
    parts: bool = False  # whether T, S and C are shown

    @property
    def change_column(self) -> str:
        return f"Δ from {row_name(self.reference)}"


def first(label: str, preset: str, step: str, figures: str) -> Row:
    columns = ["Published T", "Published S", "Published C", "Published", "Published private"]
    return Row(label, preset, dict(zip(columns, figures.split())), step)


def row(label: str, preset: str, score: str, step: str = "") -> Row:
    return Row(label, preset, {"Published": score}, step)


TABLES = {
    "methods": Table(
        "Our methods beside both papers'. Published: the baseline on the public leaderboard, vlm on all 2,027 clips.",
        [
            Row("Constant guess", step=GUESS),
            row("baseline", "baseline", "0.2523"),
            row("vlm", "vlm", "0.5637", "23_type_rule"),
            Row("motion", "motion"),
            Row("focus", "focus"),
        ],
        "vlm",
        parts=True,
    ),
    "table1": Table(
        "The winner's Table 1. Published: all 2,027 real clips, and the private leaderboard.",
        [
            first("Molmo-7B (hosts)", "", "", "0.3430 0.4880 0.2930 0.3580"),
            first("32B, three stages", "vlm", "23_type_rule", "0.5603 0.5350 0.5994 0.5637 0.56740"),
            first("235B, three stages", "ablation/235b", "second_23_type_rule", "0.5388 0.5430 0.5703 0.5504 0.55670"),
            first("9:1 ensemble", "ablation/ensemble", "30_ensemble", "0.5600 0.5410 0.5994 0.5657 0.56948"),
            first("with box snap", "winner", "", "0.5600 0.5441 0.5994 0.5669 0.57080"),
        ],
        "vlm",
        parts=True,
    ),
    "table2": Table(
        "The winner's Table 2: each row adds to the one above. Published: the public leaderboard.",
        [
            row("Single call, 768 px, 2 fps", "ablation/single_call", "0.42238"),
            row("Stage 3 pointing", "ablation/pointing", "0.51594"),
            row("Scene hint", "ablation/scene_hint", "0.51810"),
            row("T-bone rule", "ablation/type_rule", "0.52276"),
            row("Stage 2 time refinement", "ablation/time_refinement", "0.53246"),
            row("4 fps, 128 frames, 960 px", "vlm", "0.55215", "23_type_rule"),
            row("9:1 ensemble with 235B", "ablation/ensemble", "0.55415", "30_ensemble"),
            row("Box snap", "winner", "0.55469"),
        ],
        PREVIOUS,
    ),
    "table3": Table(
        "The winner's Table 3: one call at 512 px. Published: the public leaderboard.",
        [
            row("Qwen3-VL-4B", "ablation/512px_4b", "0.285"),
            row("Qwen3-VL-8B", "ablation/512px_8b", "0.365"),
            row("Qwen3-VL-32B", "ablation/512px_32b", "0.387"),
        ],
        PREVIOUS,
    ),
    "negatives": Table(
        "The winner's negative results that are only a setting. Published: the public leaderboard, or its words.",
        [
            row("32B, three stages", "vlm", "0.55215", "23_type_rule"),
            row("10 fps", "ablation/10fps", "0.009 lower"),
            row("Stage 3 at 1024 px", "ablation/point_1024px", "lower S"),
            row("Stage 3 at 1280 px", "ablation/point_1280px", "lower S"),
            row("Cosmos-Reason2-8B", "ablation/cosmos", "lower"),
            row("Qwen3.5-35B-A3B", "ablation/qwen35", "lower"),
            row("InternVL3.5-8B", "ablation/internvl", "lower"),
            row("Gemma 3-27B", "ablation/gemma", "lower"),
            row("MiniCPM-V 4.5", "ablation/minicpm", "lower"),
        ],
        "vlm",
    ),
}


def row_name(preset: str) -> str:
    return preset.removeprefix("ablation/")


def command_for(name: str, data: str) -> str:
    return f"make ablation DATA={data} PRESET={row_name(name)}"


def changes_note(run: Run, besides: str = "") -> str:
    """How a run differs from its preset, other than in its clips."""
    planned = {step.name: step.parameters for step in plan(run.preset, [], run.file.parent)[1:-1]}
    found = [f"no {name}" for name in planned if name not in run.steps and run.file.parent == run.home]
    for name, step in list(run.steps.items())[1:]:
        if name not in planned:
            found.append(name)
        for key, value in planned.get(name, {}).items():
            if key not in WIRING | {"example", besides} and step.parameters.get(key, value) != value:
                found.append(f"{key}={step.parameters[key]!s:.50}")
    return f"Changed from the preset: {some(dict.fromkeys(found))}." if found else ""


def run_for(row: Row, runs: Sequence[Run]) -> Run | None:
    """A run of the row's preset, or the row's step in a longer run. One that keeps to its preset comes first."""
    whole = [run for run in runs if run.file.parent == run.home]
    own = [run for run in whole if run.preset.removeprefix("demo/") == row.preset]
    longer = [run for run in whole if row.step == GUESS or run.preset.removeprefix("demo/") == "winner"]
    found = own + [run.steps[row.step] for run in longer if row.step in run.steps]
    return next((run for run in found if not changes_note(run)), found[0] if found else None)


def matched(
    table: Table, runs: Sequence[Run], causes: Mapping[str, str] | None = None, data: str = "<dataset>"
) -> Table:
    """Give each row its run. They share their clips: those of the largest run that any row can use."""
    real = [run for run in runs if not run.wiring_check]
    usable = [run for run in real if any(run_for(row, [run]) for row in table.rows if row.preset)]
    if usable:
        real = on_same_clips(real, max(usable, key=lambda run: len(run.table)))
    rows = []
    for row in table.rows:
        if run := run_for(row, real if usable else []):
            rows.append(replace(row, run=run, note=changes_note(run)))
        elif row.preset:
            wiring = run_for(row, [run for run in runs if run.wiring_check])
            cause = (causes or {}).get(row.preset) or (ONLY_WIRING if wiring else "")
            rows.append(replace(row, note=f"{cause} Run: {command_for(row.preset, data)}".strip()))
        elif row.published:
            rows.append(replace(row, note="Not a system of this project."))
    return replace(table, rows=rows)


def with_others(table: Table, runs: Sequence[Run]) -> Table:
    """Add what no table has a row for: other people's files, and our other presets or stages on the table's clips."""
    listed = {row.preset for each in TABLES.values() for row in each.rows}
    others = [run for run in runs if not run.wiring_check and (run.file.parent != run.home or run.preset not in listed)]
    like = next((row.run for row in table.rows if row.run), others[0] if others else None)
    fitting = [run for run in others if not run.summary or (like and on_same_clips([run], like))]
    return replace(table, rows=[*table.rows, *(Row(run.name, run=run) for run in fitting)])


def clips_of(run: Run, count: int) -> str:
    """Like "5 clips from outputs/demo/clips"."""
    root, here = run.dataset and run.dataset.root, settings.project_root()
    place = f" from {root.relative_to(here) if root.is_relative_to(here) else root.name}" if root else ""
    return f"{count:,} clip{'s' * (count != 1)}{place}"


def measured(table: Table, labels: str, metric: str) -> tuple[pd.DataFrame, str]:
    """A table whose rows have their runs, and its caption. Without `labels`, those of the runs' dataset serve."""
    runs = [row.run for row in table.rows if row.run]
    truth, comparison, caption = find_labels(runs, labels), None, table.caption
    if runs and truth is not None:
        keys, notes = shared_clips(runs, truth)
        comparison = Comparison.of({str(run.file): run.table for run in runs}, truth.loc[keys], metric)
        caption += f" Measured: {clips_of(runs[0], len(keys))}, {metric} metric, with 95% intervals. {' '.join(notes)}"
    reference = next((row.run for row in table.rows if row.preset == table.reference), None)
    lines = []
    for above, row in zip([None, *(row.run for row in table.rows)], table.rows):
        line: dict[str, Any] = {"System": row.label, **row.published, "Measured": "not run", NOTE: row.note}
        if row.run:
            against = above if table.reference == PREVIOUS else reference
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
    fell_back = sum(answer.status != "ok" for answer in row.run.answers.values())
    notes = [
        row.note,
        f"Calibrated on {len(row.run.fitted)} clips, which are left out." if row.run.fitted else "",
        f"{fell_back} of {len(row.run.table)} clips fell back." if fell_back else "",
        "" if comparison else "Give LABELS, or use make submit.",
    ]
    return [note for note in notes if note]
