"""The Python calls. They run the notebooks' own cells: those of the workspace here, or else the packaged ones."""

import os
import tempfile
from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from accident_lib import settings
from accident_lib.errors import RunError
from accident_lib.footage.search import search
from accident_lib.parameters import plain
from accident_lib.pipeline.chain import accounted, priced_in_time, require_libraries, run_chain
from accident_lib.pipeline.events import events_of_run
from accident_lib.pipeline.executor import Executor
from accident_lib.pipeline.notebooks import run_quietly
from accident_lib.pipeline.overrides import Overrides
from accident_lib.pipeline.prediction import Prediction
from accident_lib.pipeline.presets import plan, without_effect
from accident_lib.pipeline.scoring import score_file
from accident_lib.pipeline.shipped import edit_notes
from accident_lib.pipeline.summary import FinishedRun, bill_lines, summarise
from accident_lib.pipeline.vllm_server import Servers, require_servers
from accident_lib.predictions import read_predictions, read_summary, table_in
from accident_lib.tables import read_all_labels

Place = str | os.PathLike[str]


def split_keywords(keywords: dict[str, Any]) -> tuple[Overrides, dict[str, str]]:
    """The parameters, and the machine settings: `endpoint=` stands for ENDPOINT, and so on."""
    parameters = {name: value for name, value in keywords.items() if name.upper() not in settings.MACHINE_SETTINGS}
    return parameters, {name.upper(): str(keywords[name]) for name in keywords if name not in parameters}


def predict_all(preset: str, overrides: list[Overrides]) -> list[Prediction]:
    """A chain in this process, whose models and workers stay loaded for the next call. It keeps only the cache."""
    from accident_lib.stage import read_clips

    with tempfile.TemporaryDirectory() as folder, Servers(settings.cache_folder()) as servers:
        steps = plan(preset, overrides, Path(folder))
        require_libraries(steps)
        require_servers(steps)
        with accounted(Path(folder)):
            for step in priced_in_time(steps):
                if not step.is_served:
                    servers.stop()
                servers.run(step, partial(run_quietly, step.notebook, step.parameters))
        table = steps[-1].table(Path(folder))
        notes = edit_notes(preset, steps) + without_effect(preset, overrides, steps) + read_summary(table)["notes"]
        notes += bill_lines(Path(folder))
        answers = read_predictions(table)
        events = events_of_run(answers, read_summary(table))
        return [Prediction.of(answers[clip.path], events.get(clip.path), clip, notes) for clip in read_clips(table)]


def predict(video: Place, preset: str = "motion", **overrides: Any) -> Prediction:
    """When, where and what kind of collision one video holds.

    The result has `.time` (seconds), `.x` and `.y` (0-1), `.type`, `.confidence`, `.events` and `.save(file)`.
    It prints in words, and draws itself in Jupyter.

    Keywords override parameters, as in `reach=30` or `motion={"powers": {"spin": 0}}`, or are
    machine settings, as in `endpoint=` or `cache=`. A file that cannot be read raises a `RunError` with the cause.
    """
    parameters, machine = split_keywords(overrides)
    file = settings.resolve(video)
    if not file.exists():
        raise RunError(f"{file} does not exist.")
    is_many = file.is_dir() and search(file).clips != ["."]  # one clip, if it is a folder of numbered frames
    if is_many or file.suffix.lower() == ".csv":
        raise RunError(f"{file} is not one video. For many, use accident_lib.run(preset, data, out).")
    with settings.overridden(machine | {"ACCIDENT_PROGRESS": "off"}):
        [prediction] = predict_all(preset, [parameters, {"data": str(file), "max_fallback_share": 1.0}])
    if prediction.answer.fell_back and (prediction.is_guess or prediction.answer.met_error):
        raise RunError(f"{file}: {prediction.answer.status}")
    return prediction


def run(preset: str, data: Place, out: Place | None = None, **overrides: Any) -> FinishedRun:
    """Run a preset on a dataset, a folder of videos or one video, as `make submission` does.

    It writes the run's folder `out` (by default outputs/<preset>), and reruns only what has changed. The result has
    `.submission` (the file), `.table`, `.answers`, `.events` and `.score`, and prints as a summary. Keywords are as
    in `predict`.
    """
    parameters, machine = split_keywords(overrides)
    folder = settings.resolve(out or f"outputs/{preset}")
    with settings.overridden(machine), Executor() as executor:
        steps = run_chain(preset, [parameters, {"data": str(settings.resolve(data))}], folder, executor)
        return summarise(steps, folder)


def sweep(
    preset: str, data: Place, parameter: str, values: Iterable[Any], out: Place | None = None, **overrides: Any
) -> pd.DataFrame:
    """Score a preset at each value of one parameter, as `make sweep` does, and return the table.

    The table and its curve are written to `out` (by default outputs/sweep_<parameter>). `labels=` names a file of
    labels, and other keywords are as in `predict`.
    """
    from accident_lib.analysis.sweeps import Sweep  # only here, as they load matplotlib
    from accident_lib.pipeline.sweeping import run_sweep

    labels = os.fspath(overrides.pop("labels", ""))
    parameters, machine = split_keywords(overrides)
    layers = [parameters, {"data": str(settings.resolve(data))}]
    folder = settings.resolve(out or f"outputs/sweep_{parameter}")
    with settings.overridden(machine), Executor() as executor:
        return run_sweep(Sweep(preset, parameter, plain(list(values))), layers, folder, executor, labels)


def score(predictions: Place, labels: Place, metric: str = "benchmark") -> dict[str, Any]:
    """T, S, C and the score of a CSV file, a run's folder or a stage's folder, against a CSV file of labels."""
    return score_file(table_in(settings.resolve(predictions)), read_all_labels(settings.resolve(labels)), metric)
