"""Turn a chain's steps into Make rules in OUT, and run them.

Each step depends on the steps before it and on two files that are rewritten only when they differ: its
parameters, and a record of its code and input files. Make runs inside OUT, whose name may hold anything.
"""

import os
import re
import shlex
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import yaml
from filelock import FileLock, Timeout

from accident_lib import serving, settings
from accident_lib.dataset import Dataset, find_dataset
from accident_lib.errors import RunError
from accident_lib.execute import EXECUTED, FAILURE, failure
from accident_lib.files import read_record, stamp, to_json, write_if_changed, write_record
from accident_lib.fingerprint import digest, library_digests, library_imports
from accident_lib.predictions import read_summary, summary_file, table_in, trace_file
from accident_lib.presets import WIRING, Layer, Step, code_cells, plan

SUBMISSION, PREVIOUS = "submission.csv", "submission.previous.csv"
DERIVED = ["score.json", "report.html"]  # from the submission


def dataset_of(parameters: dict[str, Any]) -> Dataset:
    return find_dataset(*(parameters[name] for name in ("data", "split", "limit", "seed")))


def named_files(step: Step) -> list[Path]:
    """The files and folders that a step's parameters name: weights, labels, other runs."""
    values = [value for name, value in step.parameters.items() if name not in WIRING | {"data"}]
    texts = [
        each for value in values for each in (value if isinstance(value, list) else [value]) if isinstance(each, str)
    ]
    return [settings.resolve(text) for text in texts if text and os.path.exists(settings.resolve(text))]


def inputs_of(step: Step) -> dict[str, Any]:
    from IPython.core.inputtransformer2 import TransformerManager

    code = "\n".join(code_cells(step.notebook))
    plain = TransformerManager().transform_cell(code) if re.search(r"^\s*[%!]", code, re.MULTILINE) else code
    files = named_files(step)
    if not step.after:
        dataset = dataset_of(step.parameters)
        files += [dataset.table] if dataset.table else []
        files += map(dataset.file, dataset.rows["path"]) if step.parameters["read_videos"] else []
    return {
        "notebook": digest(code),
        "library": library_digests(library_imports(plain)),
        "files": digest([(str(file), stamp(file)) for file in files]),
        "after": step.after,
    }


def write_rules(steps: list[Step], out: Path) -> None:
    rules = [f"all: {steps[-1].name}/{EXECUTED}"]
    for step in steps:
        folder = out / step.name
        write_if_changed(
            folder / "parameters.yaml", yaml.safe_dump(step.parameters, sort_keys=False, allow_unicode=True)
        )
        write_if_changed(folder / "inputs.json", to_json(inputs_of(step), indent=2))
        if not is_final(table_of(step, out)):
            (folder / EXECUTED).unlink(missing_ok=True)
        needs = [
            f"{step.name}/parameters.yaml",
            f"{step.name}/inputs.json",
            *(f"{name}/{EXECUTED}" for name in step.after),
        ]
        command = (
            f'"$$ACCIDENT_PYTHON" -m accident_lib.execute {shlex.quote(f"notebooks/{step.notebook.name}")} {step.name}'
        )
        rules.append(f"{step.name}/{EXECUTED}: {' '.join(needs)}\n\t@exec {command}")
    write_if_changed(out / "chain.mk", "\n".join(rules) + "\n")


def is_final(table: Path) -> bool:
    """Whole, and without clips that met an error which another try may not."""
    summary = read_summary(table)
    return table.exists() and trace_file(table).exists() and bool(summary) and not summary.get("to_retry")


def table_of(step: Step, out: Path) -> Path:
    return out / SUBMISSION if "submission" in step.parameters else out / step.name / "predictions.csv"


def make(out: Path, *arguments: str, **environment: str) -> subprocess.CompletedProcess[str]:
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(("MAKE", "MFLAGS"))}
    ours = {
        "ACCIDENT_PYTHON": sys.executable,
        "ACCIDENT_OWNER": str(os.getpid()),
        "ACCIDENT_ROOT": str(settings.project_root()),
        # A checkout works without being installed, as on Kaggle.
        "PYTHONPATH": os.pathsep.join(filter(None, [str(Path(__file__).parents[1]), os.environ.get("PYTHONPATH")])),
    }
    command = ["make", "--no-builtin-rules", "--silent", "--file=chain.mk", *arguments]
    return subprocess.run(command, cwd=out, env=inherited | ours | environment, text=True)


def stale_steps(steps: list[Step], out: Path) -> list[Step]:
    return [step for step in steps if make(out, "--question", f"{step.name}/{EXECUTED}").returncode]


@contextmanager
def locked(out: Path) -> Iterator[None]:
    out.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(out / ".lock").acquire(timeout=1)
    except Timeout:
        raise RunError(f"Another run is writing to {out}. Wait for it, or choose another OUT.") from None
    with lock:
        yield


def run_chain(preset: str, overrides: list[Layer], out: Path) -> tuple[list[Step], list[Step]]:
    """Bring OUT up to date. Return all its steps, and those that had to run."""
    steps = plan(preset, overrides, out)
    dataset_of(steps[0].parameters)  # a wrong DATA should leave OUT untouched
    replaced = {file.resolve() for file in (out / PREVIOUS, *(table_of(step, out) for step in steps))}
    for file in (table_in(file) for step in steps for file in named_files(step)):
        if file.resolve() in replaced:
            raise RunError(f"{file} is an input of this run and would be replaced. Choose another OUT.")
    with locked(out):
        if not (out / "run.json").exists():
            set_aside(out)
        known = read_record(out / "run.json")["folders"] if (out / "run.json").exists() else []
        names = [step.name for step in steps]
        write_record(out / "run.json", {"preset": preset, "steps": names, "folders": sorted({*known, *names})})
        write_rules(steps, out)
        if stale := stale_steps(steps, out):
            withdraw(stale, out)
            serving.require_servers(stale)
            run_with_servers(steps, out)
    return steps, stale


def set_aside(out: Path) -> None:
    """Files that were in OUT before any run are the user's, even under names that a run writes."""
    for file in filter(Path.exists, (out / name for name in (SUBMISSION, PREVIOUS, *DERIVED))):
        kept = file.replace(file.with_stem(f"{file.stem}.yours-{time.strftime('%Y%m%d-%H%M%S')}"))
        print(f"{file} was already there, and is now {kept.name}")


def withdraw(stale: list[Step], out: Path) -> None:
    """Outdated results must not pass for this run's if it fails. The old submission stays, under another name."""
    if (out / SUBMISSION).exists():
        (out / SUBMISSION).replace(out / PREVIOUS)
    for name in DERIVED:
        (out / name).unlink(missing_ok=True)
    for step in stale:
        for file in (table_of(step, out), out / step.name / EXECUTED, out / step.name / FAILURE):
            file.unlink(missing_ok=True)


def run_with_servers(steps: list[Step], out: Path) -> None:
    """vLLM starts only once a request has missed the cache, so a fully cached run needs no GPU."""
    environment: dict[str, str] = {}
    served = None
    with ExitStack() as server:
        while make(out, **environment).returncode:
            step = stale_steps(steps, out)[0]
            record = out / step.name / FAILURE
            wants_server = record.exists() and read_record(record)["error"] == "NoServerError"
            if not wants_server or settings.variable("ENDPOINT") or step is served:
                raise failure(out / step.name)
            server.close()
            served, environment = step, server.enter_context(serving.vllm_server(step, out / "vllm.log"))


def remove_run(out: Path) -> None:
    """Delete what a run wrote and nothing else."""
    with locked(out):
        for name in read_record(out / "run.json")["folders"]:
            if re.fullmatch(r"\w+", name) and (out / name).is_dir():
                shutil.rmtree(out / name)
        if (out / "report_files").is_dir():
            shutil.rmtree(out / "report_files")
        table = out / SUBMISSION
        ours = ["run.json", "chain.mk", "vllm.log", PREVIOUS, *DERIVED]
        for file in (table, summary_file(table), trace_file(table), *(out / name for name in ours)):
            file.unlink(missing_ok=True)
    (out / ".lock").unlink(missing_ok=True)
    if not any(out.iterdir()):
        out.rmdir()
