"""Bringing a run's folder up to date: each stale step's notebook is executed in turn."""

import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from pathlib import Path

import yaml

from accident_lib import settings
from accident_lib.dataset import Dataset, dataset_of
from accident_lib.errors import EditedError, RunError
from accident_lib.files import (
    BILL,
    CLIPS,
    PARAMETERS,
    PREDICTIONS,
    PREVIOUS_SUBMISSION,
    RUN,
    SUBMISSION,
    read_lines,
    write_text,
)
from accident_lib.pipeline import run_folder, staleness
from accident_lib.pipeline.executor import EXECUTED, Executor
from accident_lib.pipeline.overrides import Overrides
from accident_lib.pipeline.presets import Step, is_provisional, plan, without_effect
from accident_lib.pipeline.vllm_server import Servers, require_servers
from accident_lib.predictions import read_predictions, read_summary, table_in, write_predictions
from accident_lib.runtime import extras


def refuse_to_replace_inputs(steps: list[Step], out: Path) -> None:
    replaced = {file.resolve() for file in (out / PREVIOUS_SUBMISSION, *(step.table(out) for step in steps))}
    for step in steps:
        for file in map(table_in, staleness.named_files(step)):
            if file.resolve() in replaced:
                raise RunError(f"{file} is an input of this run and would be replaced. Choose another OUT.")


def make_room(out: Path, data: Step, dataset: Dataset) -> None:
    """A finished run is replaced only by one that holds all of its clips."""
    listing = out / data.name / CLIPS
    if not (out / RUN).exists():
        run_folder.set_users_files_aside(out)
    elif (out / SUBMISSION).exists() and listing.exists() and (out / data.name / PREDICTIONS).exists():
        earlier = read_lines(listing)
        paths = set(dataset.rows["path"])
        is_kept = (clip["path"] in paths and clip["file"] in ("", str(dataset.file(clip["path"]))) for clip in earlier)
        if not all(is_kept):
            run_folder.set_run_aside(out, len(earlier))


def require_libraries(steps: list[Step]) -> None:
    """Before the first step, so that none is found missing after hours."""
    if settings.variable("RAY_ADDRESS"):
        extras.require(["ray"], "RAY_ADDRESS")
    for step in steps:
        extras.require(staleness.code_of(step).packages & extras.FOR_MODELS, step.notebook.name)


def accounted(out: Path) -> AbstractContextManager[None]:
    """Keep the bill in this folder and count hours from now, unless a command that runs several chains does so."""
    own = {"ACCIDENT_BILL": str(out / BILL), "ACCIDENT_STARTED": str(time.time())}
    return settings.overridden({**own, **settings.overrides.get()})


def priced_in_time(steps: list[Step]) -> Iterator[Step]:
    """Just before the first step that asks a server, the rest of the chain is priced. Its input is there by then."""
    first = next((step for step in steps if step.is_served), None)
    for number, step in enumerate(steps):
        if step is first:
            from accident_lib.pipeline.costs import require_affordable  # only here, as it loads OpenCV

            require_affordable(steps[number:])
        yield step


def write_provisional(steps: list[Step], out: Path) -> None:
    """A whole submission from the last table there is, for a session that may be killed before the chain ends."""
    finished = [step for step in steps if not step.is_second and step.table(out).exists()]
    if len(finished) < 2 or (out / steps[-1].name / EXECUTED).exists():
        return
    step = next(step for step in reversed(finished) if step is not steps[-1])
    summary = read_summary(step.table(out))
    summary["clips_file"] = f"{step.name}/{summary['clips_file']}"
    summary["notes"].append(f"Provisional: the run had got as far as {step.name}.")
    write_predictions(out / SUBMISSION, read_predictions(step.table(out)), summary, status=False)


def run_step(step: Step, steps: list[Step], out: Path, executor: Executor, servers: Servers) -> None:
    folder = out / step.name
    inputs = staleness.inputs_of(step, out, steps)
    uses_torch = "torch" in inputs["code"]
    if uses_torch:
        servers.stop()  # vLLM takes all of the GPU's memory
    write_text(folder / PARAMETERS, yaml.safe_dump(step.parameters, sort_keys=False, allow_unicode=True))
    execute = partial(executor.execute, step.notebook, folder, step.parameters)
    try:
        own_modules = servers.run(step, execute)
    except EditedError:  # the executor is now a new process
        own_modules = servers.run(step, execute)
    staleness.record_run(step, out, inputs, own_modules)
    if uses_torch:
        executor.stop()  # only the end of its process frees a GPU entirely


def run_chain(
    preset: str, overrides: list[Overrides], out: Path, executor: Executor, servers: Servers | None = None
) -> list[Step]:
    """Return all the steps. Runs that follow each other can share their `servers`."""
    steps = plan(preset, overrides, out)
    dataset = dataset_of(steps[0].parameters)  # a wrong DATA should leave OUT untouched
    refuse_to_replace_inputs(steps, out)
    for note in without_effect(preset, overrides, steps):
        print(f"Note: {note}", flush=True)
    with run_folder.locked(out), nullcontext(servers) if servers else Servers(out) as servers:
        stale = staleness.stale_steps(steps, out)
        require_libraries(stale)
        require_servers(stale)
        if steps[0] in stale:
            make_room(out, steps[0], dataset)
            stale = steps
        run_folder.write_plan(out, preset, steps)
        if stale:
            run_folder.withdraw(stale, out)
        else:
            print("Nothing to do: every stage is up to date.")
        with accounted(out):
            keep_whole = partial(write_provisional, steps, out) if is_provisional(preset, overrides) else lambda: None
            keep_whole()
            for step in priced_in_time(stale):
                run_step(step, steps, out, executor, servers)
                keep_whole()
    return steps
