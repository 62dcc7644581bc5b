"""Running a sweep, for `make sweep` and `accident_lib.sweep`."""

from pathlib import Path
from typing import Any

import pandas as pd

from accident_lib.analysis.export import FigureFolder
from accident_lib.analysis.runs import find_all_labels, load_runs
from accident_lib.analysis.sweeps import Sweep, SweepResult
from accident_lib.dataset import dataset_of
from accident_lib.errors import RunError
from accident_lib.pipeline.executor import Executor
from accident_lib.pipeline.jobs import run_jobs
from accident_lib.pipeline.overrides import Overrides, nested
from accident_lib.pipeline.presets import JUPYTER_ONLY, latest, lineage, plan, second_layers
from accident_lib.tables import scorable


def default_of(sweep: Sweep, layers: list[Overrides]) -> Any:
    """The value that the parameter has if it is not swept. None for an entry that a mapping lacks."""
    is_second = sweep.parameter.startswith("second.")
    keys = sweep.parameter.removeprefix("second.").split(".")
    if keys[0] in ("chain", "skip"):
        every = [*lineage(sweep.preset).values(), *layers]
        return latest(second_layers(every) if is_second else every, keys[0])
    plan(sweep.preset, [*layers, nested(sweep.parameter, sweep.values[0])], Path())  # refuses an unknown name
    steps = plan(sweep.preset, layers, Path())
    for step in steps:
        own = {name: value for name, value in step.parameters.items() if step.after or name not in JUPYTER_ONLY}
        own |= {step.stage: own.copy(), "serve": step.serve}
        if step.is_second == is_second and keys[0] in own:
            value: Any = own
            for key in keys:
                value = (value or {}).get(key)
            return value
    raise RunError(f"No stage of this run uses '{sweep.parameter}', so every value would give the same answers.")


def run_sweep(
    sweep: Sweep, layers: list[Overrides], out: Path, executor: Executor, labels: str = "", metric: str = "benchmark"
) -> pd.DataFrame:
    """Each value is a run in a folder of `out`. Return the table, which is also written there with its curve."""
    if not sweep.values:
        raise RunError("A sweep needs values to try.")
    default = default_of(sweep, layers)
    dataset = dataset_of(plan(sweep.preset, layers, out)[0].parameters)
    if scorable(find_all_labels([], labels) if labels else dataset.all_labels()) is None:
        raise RunError("A sweep compares scores, so it needs labelled clips. Give LABELS, or a dataset that has them.")
    jobs = [job for _, job in sweep.jobs(default)]
    causes = run_jobs(jobs, {job.name: [*layers, job.change] for job in jobs}, out, executor, labels, metric)
    names = [job.name for job in jobs if job.name not in causes]
    if not names:
        raise RunError("No value could be run; the causes are above.")
    runs = dict(zip(names, load_runs(out / name for name in names)))
    return SweepResult(sweep, default, runs, causes).write(FigureFolder(out, "Sweep"), labels, metric)
