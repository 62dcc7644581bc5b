"""`make ablation`: the rows of the winner's tables, our methods and the sweeps, each a run in a folder of OUT."""

import shlex
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from accident_lib.analysis.export import FigureFolder, print_figures
from accident_lib.analysis.paper_tables import (
    Row,
    command_for,
    filled_in,
    matched,
    published_tables,
    row_name,
    write_table,
)
from accident_lib.analysis.runs import Run, load_runs
from accident_lib.analysis.sweeps import Sweep, SweepResult
from accident_lib.cli.invocation import Invocation
from accident_lib.dataset import dataset_of
from accident_lib.errors import RunError, unknown
from accident_lib.files import SUBMISSION
from accident_lib.pipeline.jobs import Job, run_jobs
from accident_lib.pipeline.notebooks import notebooks
from accident_lib.pipeline.overrides import Overrides
from accident_lib.pipeline.presets import STRUCTURE, parameters_of, plan, preset_files
from accident_lib.pipeline.summary import bill_lines
from accident_lib.pipeline.sweeping import default_of

USUAL = "methods table1 table2 table3 sweeps"  # the negative results need five more models
WINNERS_SWEEPS = [
    Sweep("vlm", "alpha", [0.0, 0.35, 0.7, 1.0]),
    Sweep("vlm", "delta_max", [0.5, 1.5, 3.0, 8.0]),
    Sweep("ablation/ensemble", "first_weight", [0.5, 0.7, 0.9, 1.0]),
    Sweep("ablation/snap", "delta_snap", [0.0, 0.1, 0.2, 0.4]),
]


def jobs_named(names: Sequence[str], layers: list[Overrides]) -> list[Job]:
    """A name is a preset, a table, a swept parameter or "sweeps"."""
    known = {name: [Job.of(preset)] for preset in preset_files() for name in (preset, row_name(preset))}
    for name, table in published_tables().items():
        known[name] = [Job.of(row.preset) for row in table.rows if row.preset]
    for sweep in WINNERS_SWEEPS:
        known[sweep.parameter] = [job for _, job in sweep.jobs(swept_default(sweep, layers))]
    known["sweeps"] = [job for sweep in WINNERS_SWEEPS for job in known[sweep.parameter]]
    for name in names:
        if name not in known:
            raise unknown("ablation row", name, known)
    return list({job.name: job for name in names for job in known[name]}.values())


def swept_default(sweep: Sweep, layers: list[Overrides]) -> float:
    """Only an override of the parameter itself counts, as the others may be meant for other rows."""
    names = {sweep.parameter, *(stage for stage in notebooks() if sweep.parameter in parameters_of(stage))}
    return default_of(sweep, [{name: layer[name] for name in names & layer.keys()} for layer in layers])


def settable_in(stages: set[str]) -> set[str]:
    """The names that an override can use in a chain of these stages."""
    return STRUCTURE.union(stages, *map(parameters_of, stages))


def layers_by_job(jobs: Sequence[Job], layers: list[Overrides]) -> dict[str, list[Overrides]]:
    """An override reaches the rows that have its parameter, so that one PARAMS file serves any choice of rows."""
    anywhere = settable_in(set(notebooks()))
    settable = {job.preset: settable_in({step.stage for step in plan(job.preset, [], Path())}) for job in jobs}
    for name in dict.fromkeys(name for layer in layers for name in layer):
        if name not in anywhere:
            raise unknown("parameter", name, anywhere)
        if not any(name in names for names in settable.values()):
            print(f"Note: `{name}` has no effect: none of these rows has it.")
    by_job = {}
    for job in jobs:
        own = [{name: layer[name] for name in layer if name in settable[job.preset]} for layer in layers]
        by_job[job.name] = [*own, job.change]
    return by_job


class Tables:
    """The tables of an ablation's folder. Those that hold a job of this command are printed too."""

    def __init__(
        self, jobs: Sequence[Job], out: Path, options: str, labels: str = "", metric: str = "benchmark"
    ) -> None:
        self.jobs = jobs
        self.asked = {job.name for job in jobs}
        self.folder = FigureFolder(out, "Ablation")
        self.options = options  # of the command that would fill a missing row
        self.labels = labels
        self.metric = metric

    def write_published(self, runs: dict[str, Run], causes: dict[str, str]) -> None:
        presets = {Job.of(preset).name: preset for preset in preset_files()}
        unswept = [run for name, run in runs.items() if name in presets]
        causes = {presets[name]: cause for name, cause in causes.items() if name in presets}
        tables = published_tables()
        listed = {row.preset for table in tables.values() for row in table.rows}
        others = [Row(job.name, job.preset) for job in self.jobs if job.preset not in listed and not job.change]
        tables["methods"] = replace(tables["methods"], rows=tables["methods"].rows + others)
        for name, table in tables.items():
            # `vlm` is in most tables, so asking for it prints only the table of methods.
            own_rows = {Job.of(row.preset).name for row in table.rows if name == "methods" or row.preset != "vlm"}
            cells, caption = filled_in(matched(table, unswept, causes, self.options), self.labels, self.metric)
            write_table(self.folder, name, cells, caption, printed=bool(own_rows & self.asked))

    def write_sweeps(self, runs: dict[str, Run], causes: dict[str, str], layers: list[Overrides]) -> None:
        for sweep in WINNERS_SWEEPS:
            default = swept_default(sweep, layers)
            names = [job.name for _, job in sweep.jobs(default)]
            command = command_for(sweep.parameter, self.options)
            hints = {name: f"{causes.get(name, '')} Run: {command}".strip() for name in names}
            result = SweepResult(sweep, default, runs, hints)
            result.write(self.folder, self.labels, self.metric, printed=names[1] in self.asked)


def options_of(given: Invocation, data: str) -> str:
    """What follows `DATA=` in a command that repeats this one's settings."""
    variables = {name: given.text(name) for name in given.reads if name not in ("DATA", "PRESET")}
    variables["CACHE"] = given.typed.get("CACHE", "")
    variables |= {name: text for name, text in given.typed.items() if not name.isupper()}
    options = [f"{name}={shlex.quote(text)}" for name, text in variables.items() if text]
    return " ".join([shlex.quote(given.text("DATA", data)), *options])


def ablation(given: Invocation) -> None:
    """Rows that an earlier command ran on the same clips stay in the tables."""
    out = given.out("ablation")
    overrides = given.overrides_with_data()
    jobs = jobs_named(given.text("PRESET", USUAL).split(), overrides)
    layers = layers_by_job(jobs, overrides)
    # Faulty settings should show now, not after the runs.
    listing = plan(jobs[0].preset, layers[jobs[0].name], out)[0].parameters
    clips = set(dataset_of(listing).rows.index)
    labels = given.text("LABELS")
    metric = given.metric

    causes = run_jobs(jobs, layers, out, given.executor, labels, metric)
    folders = [file.parent for file in sorted(out.glob(f"*/{SUBMISSION}")) if file.parent.name not in causes]
    runs = {run.file.parent.name: run for run in load_runs(folders) if run.home and set(run.table.index) == clips}
    tables = Tables(jobs, out, options_of(given, listing["data"]), labels, metric)
    tables.write_published(runs, causes)
    tables.write_sweeps(runs, causes, overrides)
    print()
    print_figures(out)
    for line in bill_lines(out):
        print(line)
    if len(causes) == len(jobs):
        raise RunError("No row could be run; the causes are above.")
