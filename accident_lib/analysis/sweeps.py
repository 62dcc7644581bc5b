"""The rows of an ablation: a preset each, or a preset with one swept parameter changed."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from accident_lib.analysis.paper_tables import Row, Table, changes_note, command_for, published_tables, row_name
from accident_lib.analysis.runs import Run
from accident_lib.errors import unknown
from accident_lib.pipeline.presets import plan, preset_files


class Sweep(NamedTuple):
    symbol: str
    preset: str  # that it is varied in
    values: list[float]  # to try beside that preset's own


SWEEPS = {
    "alpha": Sweep("α", "vlm", [0.0, 0.7, 1.0]),
    "delta_max": Sweep("δ_max", "vlm", [0.5, 3.0, 8.0]),
    "first_weight": Sweep("λ", "ablation/ensemble", [0.5, 0.7, 1.0]),
    "delta_snap": Sweep("δ_snap", "ablation/snap", [0.0, 0.1, 0.4]),
}


@dataclass(frozen=True)
class Job:
    preset: str
    change: dict[str, float] = field(default_factory=dict)

    @property
    def name(self) -> str:
        """The name of its run's folder."""
        if self.change:
            return "".join(f"{parameter}_{value:g}" for parameter, value in self.change.items())
        return row_name(self.preset).replace("/", "_")


def sweep_jobs(parameter: str) -> list[Job]:
    """The preset as it is, and then each other value."""
    sweep = SWEEPS[parameter]
    return [Job(sweep.preset), *(Job(sweep.preset, {parameter: value}) for value in sweep.values)]


def jobs_named(names: Sequence[str]) -> list[Job]:
    """A name is a preset, a table, a swept parameter or "sweeps"."""
    known = {name: [Job(preset)] for preset in preset_files() for name in (preset, row_name(preset))}
    for name, table in published_tables().items():
        known[name] = [Job(row.preset) for row in table.rows if row.preset]
    known |= {parameter: sweep_jobs(parameter) for parameter in SWEEPS}
    known["sweeps"] = [job for parameter in SWEEPS for job in sweep_jobs(parameter)]
    for name in names:
        if name not in known:
            raise unknown("ablation row", name, known)
    return list({job.name: job for name in names for job in known[name]}.values())


def value_in(parameter: str, job: Job, run: Run | None) -> float:
    """As it was run, or else as it would be."""
    steps = run.steps.values() if run else plan(job.preset, [dict(job.change)], Path())
    return [step.parameters[parameter] for step in steps if parameter in step.parameters][0]


def sweep_table(parameter: str, runs: dict[str, Run], causes: dict[str, str], data: str) -> tuple[Table, list[float]]:
    """A row for each value in order, and those values. `causes` says why a job has no run."""
    sweep = SWEEPS[parameter]
    rows: dict[float, Row] = {}
    for job in sweep_jobs(parameter):
        run = runs.get(job.name)
        value = value_in(parameter, job, run)
        if run:
            note = changes_note(run, besides=parameter)
        else:
            note = f"{causes.get(job.name, '')} Run: {command_for(parameter, data)}".strip()
        rows.setdefault(value, Row(f"{sweep.symbol} = {value:g}", "" if job.change else job.preset, run=run, note=note))
    values = sorted(rows)
    caption = f"{parameter}, varied in the preset {sweep.preset}."
    return Table(caption, [rows[value] for value in values], sweep.preset, parts=True), values
