"""`make ablation`: the rows of the winner's tables, our methods and the sweeps, each a run in a folder of OUT."""

import shlex
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import pandas as pd

from accident_lib.analysis.export import FigureFolder, print_figures
from accident_lib.analysis.paper_tables import ONLY_SMOKE_TEST, Row, filled_in, matched, published_tables
from accident_lib.analysis.plots import show_sweeps
from accident_lib.analysis.runs import Run, find_labels, load_runs
from accident_lib.analysis.sweeps import SWEEPS, Job, jobs_named, sweep_jobs, sweep_table
from accident_lib.cli.invocation import Invocation
from accident_lib.dataset import dataset_of
from accident_lib.errors import RunError, unknown
from accident_lib.files import SUBMISSION
from accident_lib.pipeline.chain import accounted, run_chain
from accident_lib.pipeline.executor import Executor
from accident_lib.pipeline.notebooks import notebooks
from accident_lib.pipeline.overrides import Overrides
from accident_lib.pipeline.presets import STRUCTURE, parameters_of, plan, preset_files
from accident_lib.pipeline.summary import bill_lines
from accident_lib.pipeline.vllm_server import Servers

USUAL = "methods table1 table2 table3 sweeps"  # the negative results need five more models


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
        by_job[job.name] = [*own, dict(job.change)]
    return by_job


def by_model(jobs: Sequence[Job], layers: dict[str, list[Overrides]]) -> list[list[Job]]:
    """In groups that share a server. Rows of two models come last, and find their replies in the cache."""
    groups: dict[frozenset[str], list[Job]] = {}
    for job in jobs:
        steps = plan(job.preset, layers[job.name], Path())
        models = frozenset(step.parameters["model"] for step in steps if step.is_served)
        groups.setdefault(models, []).append(job)
    return [groups[models] for models in sorted(groups, key=len)]


def run_jobs(jobs: Sequence[Job], layers: dict[str, list[Overrides]], out: Path, executor: Executor) -> dict[str, str]:
    """Return the cause for each job that did not finish: the first line of its error."""
    causes: dict[str, str] = {}
    ordered = [job for group in by_model(jobs, layers) for job in group]
    with Servers(out) as servers, accounted(out):  # one BUDGET for all rows
        for number, job in enumerate(ordered, 1):
            print(f"== {job.name} ({number} of {len(jobs)}) ==", flush=True)
            try:
                if unchanged_failed := causes.get(Job(job.preset).name):
                    raise RunError(unchanged_failed)
                run_chain(job.preset, layers[job.name], out / job.name, executor, servers)
            except RunError as error:
                causes[job.name] = str(error).splitlines()[0].rstrip(".:") + "."
                print(f"Not run: {causes[job.name]}", flush=True)
    return causes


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
        presets = {Job(preset).name: preset for preset in preset_files()}
        unswept = [run for name, run in runs.items() if name in presets]
        causes = {presets[name]: cause for name, cause in causes.items() if name in presets}
        tables = published_tables()
        listed = {row.preset for table in tables.values() for row in table.rows}
        others = [Row(job.name, job.preset) for job in self.jobs if job.preset not in listed and not job.change]
        tables["methods"] = replace(tables["methods"], rows=tables["methods"].rows + others)
        for name, table in tables.items():
            # `vlm` is in most tables, so asking for it prints only the table of methods.
            own_rows = {Job(row.preset).name for row in table.rows if name == "methods" or row.preset != "vlm"}
            cells, caption = filled_in(matched(table, unswept, causes, self.options), self.labels, self.metric)
            self.folder.table(name, cells, caption, printed=bool(own_rows & self.asked))

    def write_sweeps(self, runs: dict[str, Run], causes: dict[str, str]) -> None:
        real = {name: run for name, run in runs.items() if not run.smoke_test}
        causes = dict.fromkeys(runs.keys() - real.keys(), ONLY_SMOKE_TEST) | causes
        curves: dict[str, pd.Series] = {}
        for parameter, sweep in SWEEPS.items():
            table, values = sweep_table(parameter, real, causes, self.options)
            cells, caption = filled_in(table, self.labels, self.metric)
            self.folder.table(f"sweep_{parameter}", cells, caption, printed=sweep_jobs(parameter)[1].name in self.asked)
            if table.change_column in cells:
                was_run = [bool(row.run) for row in table.rows]
                curves[sweep.symbol] = cells[table.change_column].set_axis(values)[was_run]
        if curves:
            caption = "Change of score from each default, with paired 95% intervals."
            self.folder.figure("sweeps", show_sweeps(curves), caption)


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
    jobs = jobs_named(given.text("PRESET", USUAL).split())
    layers = layers_by_job(jobs, given.overrides_with_data())
    # Faulty settings should show now, not after the runs.
    listing = plan(jobs[0].preset, layers[jobs[0].name], out)[0].parameters
    clips = set(dataset_of(listing).rows.index)
    find_labels([], given.text("LABELS"))
    metric = given.metric

    causes = run_jobs(jobs, layers, out, given.executor)
    folders = [file.parent for file in sorted(out.glob(f"*/{SUBMISSION}")) if file.parent.name not in causes]
    runs = {run.file.parent.name: run for run in load_runs(folders) if run.home and set(run.table.index) == clips}
    tables = Tables(jobs, out, options_of(given, listing["data"]), given.text("LABELS"), metric)
    tables.write_published(runs, causes)
    tables.write_sweeps(runs, causes)
    print()
    print_figures(out)
    for line in bill_lines(out):
        print(line)
    if len(causes) == len(jobs):
        raise RunError("No row could be run; the causes are above.")
