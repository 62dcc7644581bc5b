"""`make ablation`: the rows of the winner's tables, our methods and the sweeps, each a run in a folder of OUT."""

import os
import shlex
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

import pandas as pd

from accident_lib import metrics, serving, settings
from accident_lib.analysis_plots import show_sweeps
from accident_lib.chain import SUBMISSION, dataset_of, run_chain
from accident_lib.commands import layers_with_data
from accident_lib.errors import NoServerError, RunError, unknown
from accident_lib.execute import FAILURE
from accident_lib.exhibits import Exhibits, print_exhibits
from accident_lib.files import read_record
from accident_lib.presets import STRUCTURE, Layer, Step, notebooks, plan, preset_files
from accident_lib.results import ONLY_WIRING, TABLES, Row, Table, changes_note, command_for, matched, measured, row_name
from accident_lib.runs import Run, find_labels, load_runs

# Each parameter: its symbol, the preset that it is varied in, and the values to try beside that preset's own.
SWEEPS = {
    "alpha": ("α", "vlm", [0.0, 0.7, 1.0]),
    "delta_max": ("δ_max", "vlm", [0.5, 3.0, 8.0]),
    "first_weight": ("λ", "ablation/ensemble", [0.5, 0.7, 1.0]),
    "delta_snap": ("δ_snap", "ablation/snap", [0.0, 0.1, 0.4]),
}
USUAL = "methods table1 table2 table3 sweeps"  # the negative results need five more models
NO_SERVER = " "  # an ENDPOINT that lists no server: a chain stops at its first cache miss, and starts none itself


@dataclass(frozen=True)
class Job:
    preset: str
    change: dict[str, float] = field(default_factory=dict)

    @property
    def name(self) -> str:
        return "".join(f"{key}_{value:g}" for key, value in self.change.items()) or row_name(self.preset).replace(
            "/", "_"
        )


def sweep_jobs(parameter: str) -> list[Job]:
    _, preset, values = SWEEPS[parameter]
    return [Job(preset), *(Job(preset, {parameter: value}) for value in values)]


def jobs_named(names: Sequence[str]) -> list[Job]:
    """A name is a preset, a table, a swept parameter or "sweeps"."""
    known = {name: [Job(preset)] for preset in preset_files() for name in (preset, row_name(preset))}
    known |= {name: [Job(row.preset) for row in table.rows if row.preset] for name, table in TABLES.items()}
    known |= {parameter: sweep_jobs(parameter) for parameter in SWEEPS}
    known["sweeps"] = [job for parameter in SWEEPS for job in sweep_jobs(parameter)]
    for name in names:
        if name not in known:
            raise unknown("ablation row", name, known)
    return list({job.name: job for name in names for job in known[name]}.values())


def names_in(preset: str) -> set[str]:
    """What an override can set in a preset's chain."""
    steps = plan(preset, [], Path())
    stages = {name for name, notebook in notebooks().items() if any(step.notebook == notebook for step in steps)}
    return STRUCTURE | stages | {name for step in steps for name in step.parameters}


def layers_by_job(jobs: Sequence[Job], layers: list[Layer]) -> dict[str, list[Layer]]:
    """An override reaches the rows that have its parameter. It must reach at least one."""
    names = {preset: names_in(preset) for preset in {job.preset for job in jobs}}
    anywhere = set().union(*names.values())
    if unused := [name for layer in layers for name in layer if name not in anywhere]:
        raise unknown("parameter", unused[0], anywhere)
    return {
        job.name: [
            *({name: value for name, value in layer.items() if name in names[job.preset]} for layer in layers),
            dict(job.change),
        ]
        for job in jobs
    }


def by_model(jobs: Sequence[Job], layers: dict[str, list[Layer]]) -> list[list[Job]]:
    """In groups that share a server. Rows of two models come last, and find their replies in the cache."""
    groups: dict[frozenset[str], list[Job]] = {}
    for job in jobs:
        steps = serving.served(plan(job.preset, layers[job.name], Path()))
        groups.setdefault(frozenset(step.parameters["model"] for step in steps), []).append(job)
    return [groups[models] for models in sorted(groups, key=len)]


@contextmanager
def environment(values: dict[str, str]) -> Iterator[None]:
    before = dict(os.environ)
    os.environ.update(values)
    try:
        yield
    finally:
        os.environ.clear()
        os.environ.update(before)


def finishes_from_cache(preset: str, layers: list[Layer], out: Path) -> bool:
    try:
        with environment({"ENDPOINT": NO_SERVER}):
            run_chain(preset, layers, out)
    except RunError as error:
        records = [read_record(file) for file in out.glob(f"*/{FAILURE}")]
        if isinstance(error, NoServerError) or any(each["error"] == NoServerError.__name__ for each in records):
            return False
        raise
    return True


class SharedServer(ExitStack):
    """One vLLM server at a time, started at a cache miss and kept for the following rows."""

    def __init__(self, log: Path) -> None:
        super().__init__()
        self.log = log
        self.running: tuple[str, int] = ("", 0)  # the model with its options, and the context
        self.reach: dict[str, str] = {}
        self.failures: dict[tuple[str, int], RunError] = {}

    def stop(self) -> None:
        self.close()
        self.running, self.reach = ("", 0), {}

    def start(self, step: Step, wanted: tuple[str, int]) -> None:
        if wanted in self.failures:
            raise self.failures[wanted]
        self.stop()
        try:
            self.running, self.reach = wanted, self.enter_context(serving.vllm_server(step, self.log))
        except RunError as error:
            self.failures[wanted] = error
            raise

    def run(self, preset: str, layers: list[Layer], out: Path) -> None:
        steps = serving.served(plan(preset, layers, out))
        models = {repr((step.parameters["model"], step.serve)) for step in steps}
        if len(models) == 1:
            step = max(steps, key=lambda step: step.parameters["context_tokens"])
            model, context = models.pop(), step.parameters["context_tokens"]
            if model != self.running[0] or context > self.running[1]:
                if finishes_from_cache(preset, layers, out):
                    return
                self.start(step, (model, context))
        else:
            self.stop()  # a chain of two models starts each in turn by itself, if it needs to
        with environment(self.reach):
            run_chain(preset, layers, out)


def cause_of(error: RunError) -> str:
    """Its first line. The rest is advice for a single run, or the place of the failed notebook."""
    return str(error).splitlines()[0].removesuffix(" Instead:").rstrip(".:") + "."


def run_jobs(jobs: Sequence[Job], layers: dict[str, list[Layer]], out: Path) -> dict[str, str]:
    """Return the cause for each job that did not finish."""
    causes: dict[str, str] = {}
    ordered = [job for group in by_model(jobs, layers) for job in group]
    with SharedServer(out / "vllm.log") as server:
        run = run_chain if settings.variable("ENDPOINT") else server.run
        for number, job in enumerate(ordered, 1):
            print(f"== {job.name} ({number} of {len(jobs)}) ==", flush=True)
            try:
                if job.change and (cause := causes.get(Job(job.preset).name)):
                    raise RunError(cause)
                run(job.preset, layers[job.name], out / job.name)
            except RunError as error:
                causes[job.name] = cause_of(error)
                print(f"Not run: {causes[job.name]}", flush=True)
    return causes


def sweep_table(parameter: str, runs: dict[str, Run], causes: dict[str, str], data: str) -> tuple[Table, list[float]]:
    """In order of value, with those values."""
    rows: dict[float, Row] = {}
    for job in sweep_jobs(parameter):
        run = runs.get(job.name)
        steps = run.steps.values() if run else plan(job.preset, [dict(job.change)], Path())
        value = [step.parameters[parameter] for step in steps if parameter in step.parameters][0]
        missing = f"{causes.get(job.name, '')} Run: {command_for(parameter, data)}".strip()
        note = changes_note(run, besides=parameter) if run else missing
        label = f"{SWEEPS[parameter][0]} = {value:g}"
        rows.setdefault(value, Row(label, "" if job.change else job.preset, run=run, note=note))
    preset = SWEEPS[parameter][1]
    caption = f"{parameter}, varied in the preset {preset}."
    return Table(caption, [rows[value] for value in sorted(rows)], preset, parts=True), sorted(rows)


def write_tables(jobs: Sequence[Job], runs: dict[str, Run], causes: dict[str, str], data: str, out: Path) -> None:
    """Rows that an earlier command ran on the same clips stay in the tables."""
    labels, metric = settings.variable("LABELS"), settings.variable("METRIC", "benchmark")
    exhibits, asked = Exhibits(out, "Ablation"), {job.name for job in jobs}
    plain = {job.name: job for job in jobs_named(list(preset_files()))}
    by_preset = {plain[name].preset: cause for name, cause in causes.items() if name in plain}
    listed = {row.preset for table in TABLES.values() for row in table.rows}
    others = [Row(job.name, job.preset) for job in jobs if job.preset not in listed and not job.change]
    for name, table in TABLES.items():
        table = replace(table, rows=table.rows + others) if name == "methods" else table
        filled = matched(table, [run for folder, run in runs.items() if folder in plain], by_preset, data)
        wanted = any(Job(row.preset).name in asked for row in table.rows if name == "methods" or row.preset != "vlm")
        exhibits.table(name, *measured(filled, labels, metric), printed=wanted)
    curves: dict[str, pd.Series] = {}
    real = {name: run for name, run in runs.items() if not run.wiring_check}
    causes = dict.fromkeys(runs.keys() - real.keys(), ONLY_WIRING) | causes
    for parameter, (symbol, _, _) in SWEEPS.items():
        table, values = sweep_table(parameter, real, causes, data)
        cells, caption = measured(table, labels, metric)
        exhibits.table(f"sweep_{parameter}", cells, caption, printed=sweep_jobs(parameter)[1].name in asked)
        if table.change_column in cells:
            curves[symbol] = cells[table.change_column].set_axis(values)[[bool(row.run) for row in table.rows]]
    if curves:
        exhibits.figure("sweeps", show_sweeps(curves), "Change of score from each default, with paired 95% intervals.")


def ablation() -> None:
    out, layers = settings.out_folder("ablation"), layers_with_data()
    jobs = jobs_named(settings.variable("PRESET", USUAL).split())
    own_layers = layers_by_job(jobs, layers)
    # Faulty settings should show now, not after the runs.
    listing = plan(jobs[0].preset, own_layers[jobs[0].name], out)[0].parameters
    clips = set(dataset_of(listing).rows.index)
    find_labels([], settings.variable("LABELS"))
    if (metric := settings.variable("METRIC", "benchmark")) not in metrics.METRICS:
        raise unknown("metric", metric, metrics.METRICS)

    causes = run_jobs(jobs, own_layers, out)
    folders = [file.parent for file in sorted(out.glob(f"*/{SUBMISSION}")) if file.parent.name not in causes]
    runs = {run.file.parent.name: run for run in load_runs(folders) if run.home and set(run.table.index) == clips}
    given = {name: settings.variable(name) for name in ("SPLIT", "LIMIT", "PARAMS", "LABELS", "OUT", "CACHE")}
    options = [shlex.quote(settings.variable("DATA") or listing["data"])]
    options += [f"{name}={shlex.quote(value)}" for name, value in given.items() if value]
    write_tables(jobs, runs, causes, " ".join(options), out)
    print()
    print_exhibits(out)
    if len(causes) == len(jobs):
        raise RunError("No row could be run; the causes are above.")
