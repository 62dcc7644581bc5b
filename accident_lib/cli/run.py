"""The Make targets that run a chain, score it or remove it."""

import os
import shlex
import sys
import threading
from pathlib import Path

from accident_lib import settings
from accident_lib.cli.invocation import Invocation
from accident_lib.errors import RunError, unknown
from accident_lib.files import CLIP_SCORES, RUN, SCORE, SERVER_LOG
from accident_lib.pipeline.chain import run_chain
from accident_lib.pipeline.notebooks import notebook_folder
from accident_lib.pipeline.overrides import Overrides, parse_yaml
from accident_lib.pipeline.presets import plan, preset_files
from accident_lib.pipeline.run_folder import is_run, remove_run
from accident_lib.pipeline.scoring import score_file, score_line
from accident_lib.pipeline.summary import summarise
from accident_lib.pipeline.vllm_server import vllm_server
from accident_lib.predictions import read_summary, table_in
from accident_lib.runtime import extras
from accident_lib.tables import read_all_labels


def run_preset(given: Invocation, preset: str, layers: list[Overrides], out: Path) -> None:
    # Read first: a fault in either should show now, not after the run.
    labels = read_all_labels(settings.resolve(given.text("LABELS"))) if given.text("LABELS") else None
    metric = given.metric
    print(summarise(run_chain(preset, layers, out, given.executor), out, labels, metric))


def submission(given: Invocation) -> None:
    preset = given.preset()
    run_preset(given, preset, given.overrides_with_data(), given.out(preset))


def estimate(given: Invocation) -> None:
    from accident_lib.pipeline.costs import estimate_text  # only here, as it loads OpenCV

    preset = given.preset()
    with settings.overridden({"ACCIDENT_PROGRESS": "terminal"}):
        print(estimate_text(plan(preset, given.overrides_with_data(), given.out(preset))))


def require_demo_clips(folder: Path) -> None:
    if not (folder / "metadata-real.csv").exists():
        from accident_lib.synthetic.scenes import draw_demo

        print(f"Drawing five labelled clips into {folder}", flush=True)
        draw_demo(folder)


def demo(given: Invocation) -> None:
    """A preset that needs a large model runs in its form in presets/demo, as a smoke test."""
    from accident_lib.analysis.report import write_report

    presets = {"motion": "motion"} | {name[5:]: name for name in preset_files() if name.startswith("demo/")}
    names = [name.removeprefix("demo/") for name in given.text("PRESET", "motion").split()]
    for name in names:
        if name not in presets:
            raise unknown("demo", name, presets)
    out = given.out("demo")
    require_demo_clips(out / "clips")
    for name in names:
        run_preset(given, presets[name], [*given.chain_overrides(), {"data": str(out / "clips")}], out / name)
        print(f"Report: {write_report(out / name)}")


def score(given: Invocation) -> None:
    out = given.out(given.text("PRESET", "score"))
    for name in (SCORE, CLIP_SCORES):  # an old score must not pass for this one
        (out / name).unlink(missing_ok=True)
    file = table_in(settings.resolve(given.required("PRED", "a predictions file or a run's folder")))
    labels = read_all_labels(settings.resolve(given.required("LABELS", "a CSV file of labels")))
    result = score_file(file, labels, given.metric, out)
    print(score_line(result))
    for note in read_summary(file).get("notes", []):
        print(f"Note: {note}")
    print(f"Saved as {out / SCORE}, with each clip's scores and errors in {CLIP_SCORES}")


def decide(given: Invocation) -> None:
    given.required("PRED", "one or more predictions files")
    runs = [str(table_in(place)) for place in given.paths("PRED")]
    metadata = settings.resolve(given.required("METADATA", "the table that lists the clips"))
    files: Overrides = {"data": str(metadata), "runs": runs}
    if given.text("SCORES"):
        files["scores"] = [parse_yaml(each, "SCORES") for each in given.text("SCORES").split()]
    run_preset(given, "decide", [*given.chain_overrides(), files], given.out("decide"))


def lab(given: Invocation) -> None:
    extras.require(["jupyterlab", "ipywidgets"], "make lab")
    require_demo_clips(settings.resolve("outputs/demo/clips"))  # the notebooks' default
    os.environ["ACCIDENT_MODEL"] = given.text("MODEL")
    sys.stdout.flush()
    os.execv(sys.executable, [sys.executable, "-m", "jupyterlab", str(notebook_folder())])


def serve(given: Invocation) -> None:
    preset = given.text("PRESET", "vlm")
    out = given.out(preset)
    served = [step for step in plan(preset, given.overrides(), out) if step.is_served]
    if not served:
        raise RunError(f"The preset '{preset}' uses no server. Try PRESET=vlm or PRESET=focus.")
    with vllm_server(served[0], out / SERVER_LOG, private=False) as variables:
        command = f"make lab ENDPOINT={variables['ENDPOINT']} MODEL={shlex.quote(served[0].parameters['model'])}"
        print(f"Serving until Ctrl-C. In another terminal: {command}", flush=True)
        threading.Event().wait()


def clean(given: Invocation) -> None:
    """Only the files that a run writes go."""
    top = given.out(given.text("PRESET"))
    runs = sorted(filter(is_run, (file.parent for file in top.rglob(RUN))), reverse=True)
    for run in runs:
        remove_run(run)
    print(f"Removed {len(runs)} runs from {top}. The cache and all other files stay.")
